"""Hold out dev and test pairs, so that no sentence is on two sides of the split.

Pairs that share a sentence, directly or through others, form a group, and groups move whole.
Nothing here depends on which language is the source, or on a run's seed.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from engine.corpus.corpus import Corpus
from engine.corpus.records import Pair
from engine.corpus.seen import SeenSentences
from engine.progress import Progress

_SEED = b"attentui split"  # Changing it would put old runs' training pairs in their test sets.
_QUOTAS = {"dev": (1000, 0.05), "test": (2000, 0.10)}  # At most so many pairs, and such a share.
# A group's hash picks the split in which it may replace a group that the model has seen. Half can
# replace none, so that the few new pairs of a mostly seen corpus are not all held out.
_REPLACES = ("dev", "test", "test", "train", "train", "train")
# Coarser than `sentence_key`, as it drops vowel signs too. That only makes some groups larger.
_NOT_LETTERS = re.compile(r"[\W_]+")


def seeded_split(
    pairs: Sequence[Pair],
    held_out: Sequence[str],
    progress: Progress,
    seen: SeenSentences | None = None,
) -> dict[str, list[Pair]]:
    """Share the pairs between "train" and the `held_out` splits, keeping their order.

    No sentence in `seen` is held out. Adding the resulting training pairs to `seen` changes
    nothing, so a trained model is later given the split that it held out.
    """
    hashes = _sentence_hashes(pairs, progress)
    group_of = _groups(hashes)
    groups, sizes = np.unique(group_of, return_counts=True)
    # Large groups stay in training, or a held-out set would be mostly variants of one sentence.
    largest = max(np.sort(sizes)[(len(sizes) - 1) // 2], min(len(pairs) // 200, 50))
    small = np.flatnonzero(sizes <= largest)
    order = hashes[groups].sum(axis=1)
    shuffled = small[np.argsort(order[small], kind="stable")]
    candidates: Iterator[int] = iter(shuffled[: len(groups) - 1])  # Training gets at least one.

    chosen: dict[int, str] = {}  # by index into `groups`
    for split in held_out:
        most, share = _QUOTAS[split]
        quota, taken = min(most, max(1, int(share * sizes[small].sum()))), 0
        for candidate in candidates:
            if not taken or taken + sizes[candidate] <= most:
                chosen[candidate] = split
                taken += sizes[candidate]
            if taken >= quota:
                break

    if seen is not None:
        pair_is_seen = seen.contains(chain.from_iterable(pairs)).reshape(-1, 2).any(axis=1)
        is_seen = np.isin(groups, group_of[pair_is_seen])
        missing: Counter[str] = Counter()
        for group in [group for group in chosen if is_seen[group]]:
            missing[chosen.pop(group)] += sizes[group]
        for candidate in candidates:
            split = _REPLACES[int(order[candidate]) % len(_REPLACES)]
            if not is_seen[candidate] and sizes[candidate] <= missing[split]:
                chosen[candidate] = split
                missing[split] -= sizes[candidate]

    split_of = {int(groups[group]): split for group, split in chosen.items()}
    splits: dict[str, list[Pair]] = defaultdict(list)
    for pair, first in zip(pairs, group_of, strict=True):
        splits[split_of.get(first, "train")].append(pair)
    return splits


def holding_out_unseen(corpus: Corpus, seen: SeenSentences, progress: Progress) -> Corpus:
    """The corpus with no seen sentence in the splits that were drawn. Given splits stay whole."""
    drawn = corpus.report.seeded_splits
    held_out = [pair for split in drawn for pair in getattr(corpus, split)]
    if not seen.contains(chain.from_iterable(held_out)).any():
        return corpus
    train_file = corpus.pairs[: len(corpus.train) + len(held_out)]
    splits = seeded_split(train_file, drawn, progress, seen)
    test = splits["test"] if "test" in drawn else corpus.test
    return replace(corpus, train=splits["train"], dev=splits["dev"], test=test)


def _sentence_hashes(pairs: Sequence[Pair], progress: Progress) -> NDArray[np.uint64]:
    """A number for each side of each pair, equal where only case and punctuation differ."""
    digests = bytearray()
    for index, pair in enumerate(pairs):
        if index % 10_000 == 9_999:
            progress("Splitting", index, len(pairs))
        for sentence in pair:
            letters = _NOT_LETTERS.sub("", sentence.casefold())
            digests += blake2b(letters.encode(), digest_size=8, salt=_SEED).digest()
    return np.frombuffer(digests, dtype="<u8").reshape(-1, 2)


def _groups(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    """For each pair, the index of the first pair in its group (by union-find)."""
    parent = array("q", range(len(hashes)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    order = np.argsort(hashes, axis=None)
    in_order = hashes.ravel()[order]
    repeats = np.flatnonzero(in_order[1:] == in_order[:-1])
    for one, other in zip(order[repeats] // 2, order[repeats + 1] // 2, strict=True):
        first, second = sorted((root(one), root(other)))
        parent[second] = first
    return np.fromiter(map(root, range(len(parent))), dtype=np.int64, count=len(parent))
