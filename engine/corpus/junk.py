"""Find pairs that are no translations: untranslated copies, swapped sides, wild length ratios.

What the two languages look like is learned from a sample of the corpus itself, so any languages
will do. A `JunkFilter` then judges each pair alone, and can be given a corpus a chunk at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, starmap
from operator import eq

import numpy as np
import regex
from numpy.typing import NDArray

from engine.corpus.cleaning import sentence_key
from engine.corpus.languages import UNKNOWN, base_language, is_common, is_in_language
from engine.corpus.records import Pair, Reason
from engine.corpus.trigrams import MARGIN, Trigrams, learn_languages

KINDS = (Reason.UNTRANSLATED, Reason.SWAPPED, Reason.LENGTH_RATIO)

_SAMPLE_PAIRS = 3000
_PAIRS_AT_ONCE = 1024  # Their arrays stay in the processor's cache.
_FIRST_LINES = 30
_PADDING = 6  # bytes added to each length, since "no" against "en absoluto" is nothing odd
_LEAST_WILD_RATIO = 2.3
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+")
# Two lower-case words running, after another word; or eight letters of a script without case.
_SENTENCE = regex.compile(r"\p{L},? \p{Ll}[\p{Ll}'’]*,? \p{Ll}\p{Ll}|(?:\p{Lo}\p{M}* ?){8}")


@dataclass(frozen=True)
class JunkFilter:
    """With its defaults, it finds nothing."""

    is_untranslated: Callable[[str], object] | None = None  # asked of a text that is on both sides
    weights: NDArray[np.int16] | None = None  # of trigrams; positive for the source's language
    swap_margin: float = np.inf
    usual_ratio: float = 1.0  # bytes of target to a byte of source
    wild_ratio: float = np.inf  # how many times more or less than usual is junk
    notes: tuple[str, ...] = ()

    def kinds(self, pairs: Sequence[Pair]) -> NDArray[np.int8]:
        """For each pair, its index in KINDS, or -1 if it is good."""
        kinds = np.full(len(pairs), -1, np.int8)
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            chunk = slice(start, start + _PAIRS_AT_ONCE)
            self._mark(pairs[chunk], kinds[chunk])
        return kinds

    def _mark(self, pairs: Sequence[Pair], kinds: NDArray[np.int8]) -> None:
        trigrams = Trigrams(pairs)
        is_copy = np.fromiter(starmap(eq, pairs), bool, len(pairs))
        is_wild = abs(_log_ratios(trigrams.lengths, self.usual_ratio)) > np.log(self.wild_ratio)
        kinds[is_wild & ~is_copy] = KINDS.index(Reason.LENGTH_RATIO)
        if self.weights is not None:
            source, target = trigrams.scores(self.weights)
            kinds[target - source > self.swap_margin] = KINDS.index(Reason.SWAPPED)
            # Two sides in one language may be a copy but for case or punctuation.
            for i in np.flatnonzero(((source > 0) == (target > 0)) & ~is_copy & ~is_wild).tolist():
                is_copy[i] = eq(*map(sentence_key, pairs[i]))
        if self.is_untranslated:
            copies = compress(pairs, is_copy.tolist())
            is_copy[is_copy] = [bool(self.is_untranslated(source)) for source, _ in copies]
            kinds[is_copy] = KINDS.index(Reason.UNTRANSLATED)


def sample_of(pairs: Sequence[Pair]) -> list[Pair]:
    """Steps of the golden ratio cover every stretch of a file, and follow no period in it."""
    positions = np.arange(min(_SAMPLE_PAIRS, 3 * len(pairs))) * (5**0.5 - 1) / 2 % 1
    return [pairs[i] for i in dict.fromkeys((positions * len(pairs)).astype(int).tolist())]


def learn_junk_filter(
    name: str, languages: Pair, sample: Sequence[Pair], first: Sequence[Pair], dev: Sequence[Pair]
) -> JunkFilter:
    """`first` are the corpus's first pairs, and `dev` those of its dev file, if it has one."""
    differing = [pair for pair in sample if pair[0].casefold() != pair[1].casefold()]
    if 10 * len(differing) <= len(sample):  # Copying is the task.
        return JunkFilter()
    weights = learn_languages(differing)
    named = set(map(base_language, filter(is_common, languages))) - {*UNKNOWN}
    if weights is None and len(named) < 2:  # In spelling correction, say, a copy is a good pair.
        return JunkFilter()

    found = JunkFilter(is_untranslated=_copy_test(sample, differing))
    if weights is not None:
        odds = _odds(differing, weights)
        differing = [p[::-1] if odd < 0 else p for p, odd in zip(differing, odds, strict=True)]
        forward, backward = int((odds > MARGIN).sum()), int((odds < -MARGIN).sum())
        share = forward / max(1, forward + backward)
        sign, why = _direction(share, weights, languages, differing, first[:_FIRST_LINES], dev)
        mixed = f"About {min(share, 1 - share):.0%} of the pairs in {name} go the other way round"
        if not sign:
            note = (
                f"{mixed}. Which way is right is ambiguous, so both were kept. "
                "Give --langs, or a dev file that goes the right way."
            )
            # The same ratio must then serve both ways.
            return _with_ratios(replace(found, notes=(note,)), [*differing, *_turned(differing)])
        differing = differing if sign > 0 else _turned(differing)
        # Where swaps are common, less evidence makes one more likely than not.
        margin = MARGIN / 4 if 0.1 < share < 0.9 else MARGIN
        notes = (f"{mixed}. The right way was taken from {why}.",) if why else ()
        found = replace(found, weights=sign * weights, swap_margin=margin, notes=notes)
    return _with_ratios(found, differing)


def _copy_test(sample: Sequence[Pair], differing: Sequence[Pair]) -> Callable[[str], object]:
    """Short copies, such as "hotel", are junk only in a corpus where many sentences are copied."""
    copied = [source == target for source, target in sample if _SENTENCE.search(source)]
    if sum(copied) <= max(2 + 0.05 * len(copied), 0.005 * len(sample)):
        return partial(_is_text, set(), False)
    translated = set[str]().union(*(_words(one) ^ _words(other) for one, other in differing))
    is_list = 5 * len(copied) < len(sample)  # It has each word once, so only names stand out.
    return partial(_is_text, translated, is_list)


def _is_text(translated: set[str], is_list: bool, text: str) -> object:
    return _SENTENCE.search(text) or _words(text) & translated or (is_list and text.islower())


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _direction(
    share: float,
    weights: NDArray[np.int16],
    languages: Pair,
    aligned: Sequence[Pair],
    first: Sequence[Pair],
    dev: Sequence[Pair],
) -> tuple[int, str | None]:
    """1 if the weights favour the source, -1 if the target, 0 if unclear; and how that is known.

    `share` of the pairs go the way of the weights, and `aligned` have all been turned that way.
    """

    def way_of(pairs: Sequence[Pair]) -> int:
        odds = _odds(pairs, weights) if pairs else np.zeros(1)
        votes = np.sign(odds[np.abs(odds) > MARGIN / 4])
        return int(np.sign(votes.sum())) if abs(votes.sum()) > 0.8 * np.abs(votes).sum() else 0

    majority = 1 if share > 0.5 else -1
    if not 0.25 < share < 0.75:
        return majority, None
    if sign := way_of(sample_of(dev)):
        return sign, "the dev file"
    sides = [" ".join(side) for side in zip(*aligned[:200], strict=True)]
    forward = sum(map(is_in_language, sides, languages))
    if sign := int(np.sign(forward - sum(map(is_in_language, sides[::-1], languages)))):
        return sign, f"its languages, {'-'.join(languages)}"
    if not 0.4 < share < 0.6:
        return majority, "the majority"
    return way_of(first), "the first lines"


def _with_ratios(found: JunkFilter, pairs: Sequence[Pair]) -> JunkFilter:
    """Half of the pairs may be junk, so it learns from those near a ratio that languages have."""
    lengths = Trigrams(pairs).lengths
    characters = np.fromiter(map(len, chain.from_iterable(pairs)), int).reshape(-1, 2).T
    # Chinese is about as long as English in bytes, and Thai in characters.
    near = abs(_log_ratios(lengths) + _log_ratios(characters)) / 2 < np.log(2)
    for _ in range(3):
        if near.mean() < 0.25:  # Summaries, perhaps.
            return found
        usual = float(np.median(lengths[1, near] / lengths[0, near]))
        deviations = abs(_log_ratios(lengths, usual))
        near = deviations < np.log(2)
    spread = np.exp(6 * np.median(deviations[near])) if near.sum() >= 20 else 4
    return replace(found, usual_ratio=usual, wild_ratio=max(_LEAST_WILD_RATIO, float(spread)))


def _log_ratios(lengths: NDArray[np.int64], usual: float = 1.0) -> NDArray[np.float64]:
    source, target = lengths[0] * usual**0.5, lengths[1] / usual**0.5
    return np.log((target + _PADDING) / (source + _PADDING))


def _odds(pairs: Sequence[Pair], weights: NDArray[np.int16]) -> NDArray[np.int32]:
    """The log-odds that each pair goes the way of the weights."""
    source, target = Trigrams(pairs).scores(weights)
    return source - target


def _turned(pairs: Sequence[Pair]) -> list[Pair]:
    return [(target, source) for source, target in pairs]
