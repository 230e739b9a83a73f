"""Tell a corpus's two languages apart by their byte trigrams: naive Bayes, learned by hard EM."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from engine.corpus.records import Pair

_UNITS_A_NAT = 16  # Weights are whole numbers, so that sums are the same on every machine.
MARGIN = 12 * _UNITS_A_NAT  # Log-odds that leave little doubt, given that trigrams overlap.

_HASH_BITS = 16
_LEARNED_CHARACTERS = 80  # of each sentence, so that long ones do not outweigh the rest
_FEWEST_PAIRS = 20
_MOST_ROUNDS = 10
_MOST_OVERLAP = 0.7  # of two languages' trigram distributions


class Trigrams:
    """The hashed trigrams of some pairs, in one array. No sentence may hold a line break."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        text = ("\n" + "\n".join(chain.from_iterable(pairs)) + "\n\0\0").encode().lower()
        breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        self.starts = breaks[:-1]
        self.lengths = (np.diff(breaks) - 1).reshape(-1, 2).T  # (2, pairs), in bytes
        windows = np.ndarray(breaks[-1], "<u4", text, strides=1)  # the four bytes at each offset
        # Multiplicative hashing. The factor's zero byte pushes the fourth byte out.
        self.ids = (windows * np.uint32(0x9E3779_00)) >> np.uint32(32 - _HASH_BITS)
        self.ids[breaks[1:] - 1] = 0  # These reach into the next sentence.

    def scores(self, weights: NDArray[np.int16]) -> NDArray[np.int32]:
        """The sum of the weights in each source and each target, as (2, pairs)."""
        sums = np.add.reduceat(weights.take(self.ids), self.starts, dtype=np.int32)
        return sums.reshape(-1, 2).T

    def counts(self, signs: NDArray[np.integer]) -> NDArray[np.int64]:
        """Of each trigram in each language. A sign of -1 turns its pair round, and 0 skips it."""
        language = np.stack([signs, -signs], axis=1).ravel() % 3
        offsets = np.repeat(language << _HASH_BITS, self.lengths.T.ravel() + 1)
        return np.bincount(offsets + self.ids, minlength=3 << _HASH_BITS).reshape(3, -1)[1:]


def learn_languages(sample: Sequence[Pair]) -> NDArray[np.int16] | None:
    """Each trigram's log-odds for one language against the other. None if there are not two.

    Any share of the pairs may be swapped, so either language may come out as the positive one.
    """
    if len(sample) < _FEWEST_PAIRS:
        return None
    pairs = [(a[:_LEARNED_CHARACTERS], b[:_LEARNED_CHARACTERS]) for a, b in sample]
    # Each half is judged by the other's counts, or every pair would vouch for itself.
    middle = len(pairs) // 2
    halves = [Trigrams(pairs[:middle]), Trigrams(pairs[middle:])]
    signs = np.ones(middle, int)
    for _ in range(_MOST_ROUNDS):
        second = halves[1].scores(_log_odds(halves[0].counts(signs)))
        first = halves[0].scores(_log_odds(halves[1].counts(np.sign(second[0] - second[1]))))
        before, signs = signs, np.sign(first[0] - first[1])
        if (signs != before).mean() < 0.005:
            break

    odds = first[0] - first[1], second[0] - second[1]
    counts = np.add(*map(Trigrams.counts, halves, map(np.sign, odds)))
    overlap = (counts / counts.sum(axis=1, keepdims=True).clip(1)).min(axis=0).sum()
    source, target = np.concatenate([first, second], axis=1) > 0
    # Within one language, the two sides of a pair are told apart half of the time at most.
    if overlap > _MOST_OVERLAP or (source != target).mean() < 0.6 + len(pairs) ** -0.5:
        return None
    sure = [np.sign(each) * (abs(each) > MARGIN / 4) for each in odds]
    return _log_odds(np.add(*map(Trigrams.counts, halves, sure)))


def _log_odds(counts: NDArray[np.int64]) -> NDArray[np.int16]:
    seen = np.flatnonzero(counts[0] + counts[1])
    smoothed = counts[:, seen] + 0.5
    one, other = smoothed / smoothed.sum(axis=1, keepdims=True)
    weights = np.zeros(counts.shape[1], np.int16)
    weights[seen] = np.rint(_UNITS_A_NAT * np.log(one / other))
    weights[0] = 0
    return weights
