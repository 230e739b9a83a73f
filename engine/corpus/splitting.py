"""Hold out dev and test pairs, so that no sentence is on two sides of the split.

Pairs that share a sentence, directly or through others, form a group, and groups move whole.
Nothing here depends on which language is the source, or on a run's seed.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from engine.corpus.records import Pair
from engine.progress import Progress

_SEED = b"attentui split"  # Changing it would put old runs' training pairs in their test sets.
_QUOTAS = {"dev": (1000, 0.05), "test": (2000, 0.10)}  # At most so many pairs, and such a share.
_NOT_LETTERS = re.compile(r"[\W_]+")


def seeded_split(
    pairs: Sequence[Pair], held_out: Sequence[str], progress: Progress
) -> dict[str, list[Pair]]:
    """Share the pairs between "train" and the `held_out` splits, keeping their order."""
    hashes = _sentence_hashes(pairs, progress)
    group_of = _groups(hashes)
    groups, sizes = np.unique(group_of, return_counts=True)
    # A sprawling group would make a held-out set all about one sentence, so it stays in training.
    largest = max(np.sort(sizes)[(len(sizes) - 1) // 2], min(len(pairs) // 200, 50))
    small = np.flatnonzero(sizes <= largest)
    shuffled = small[np.argsort(hashes[groups[small]].sum(axis=1), kind="stable")]
    candidates: Iterator[int] = iter(shuffled[: len(groups) - 1])  # Training gets at least one.

    split_of: dict[int, str] = {}
    for split in held_out:
        most, share = _QUOTAS[split]
        quota, taken = min(most, max(1, int(share * sizes[small].sum()))), 0
        for candidate in candidates:
            if not taken or taken + sizes[candidate] <= most:
                split_of[int(groups[candidate])] = split
                taken += sizes[candidate]
            if taken >= quota:
                break

    splits: dict[str, list[Pair]] = defaultdict(list)
    for pair, group in zip(pairs, group_of, strict=True):
        splits[split_of.get(group, "train")].append(pair)
    return splits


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
