"""Hold out dev and test pairs, so that no sentence is on two sides of the split.

Pairs that share a sentence, directly or through others, form a group, and groups move whole.
Nothing here depends on which language is the source, or on a run's seed.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from engine.corpus.cleaning import only_letters
from engine.corpus.corpus import Corpus
from engine.corpus.records import Pair
from engine.corpus.seen import SeenSentences
from engine.corpus.store import hashes_of, map_pairs, repeats, take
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
) -> dict[str, Sequence[Pair]]:
    """Share the pairs between "train" and the `held_out` splits, keeping their order.

    No sentence in `seen` is held out. Adding the resulting training pairs to `seen` changes
    nothing, so a trained model is later given the split that it held out.
    """
    hashes = map_pairs(_sentence_hashes, pairs, "Splitting", progress)
    group_of, order = _groups(hashes), hashes.sum(axis=1)
    del hashes
    sizes = np.bincount(group_of, minlength=len(pairs)).astype(np.int32)  # at each first pair
    groups = np.count_nonzero(sizes)
    # Large groups stay in training, or a held-out set would be mostly variants of one sentence.
    largest = max(int(np.sort(sizes[sizes > 0])[(groups - 1) // 2]), min(len(pairs) // 200, 50))
    small = (sizes > 0) & (sizes <= largest)
    shuffled = order.argsort(kind="stable").astype(np.int32)
    shuffled = shuffled[small[shuffled]]
    candidates: Iterator[int] = iter(shuffled[: groups - 1])  # Training gets at least one.

    chosen: dict[int, str] = {}  # by each group's first pair
    for split in held_out:
        most, share = _QUOTAS[split]
        quota, taken = min(most, max(1, int(share * sizes[small].sum()))), 0
        for candidate in candidates:
            if not taken or taken + sizes[candidate] <= most:
                chosen[candidate] = split
                taken += int(sizes[candidate])
            if taken >= quota:
                break

    if seen is not None:
        is_seen = np.zeros(len(pairs), bool)
        is_seen[group_of[seen.in_pairs(pairs, progress)]] = True
        missing: Counter[str] = Counter()
        for group in [group for group in chosen if is_seen[group]]:
            missing[chosen.pop(group)] += int(sizes[group])
        for candidate in candidates:
            if not any(missing.values()):
                break
            split = _REPLACES[int(order[candidate]) % len(_REPLACES)]
            if not is_seen[candidate] and sizes[candidate] <= missing[split]:
                chosen[candidate] = split
                missing[split] -= int(sizes[candidate])

    names = "train", *held_out
    split_of = np.zeros(len(pairs), np.int8)
    split_of[list(chosen)] = list(map(names.index, chosen.values()))
    split_of = split_of[group_of]
    return {name: take(pairs, split_of == index) for index, name in enumerate(names)}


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


def _sentence_hashes(pairs: Sequence[Pair]) -> NDArray[np.uint64]:
    """A number for each side of each pair, equal where only case and punctuation differ."""
    folded = map(str.casefold, chain.from_iterable(pairs))
    letters = (only_letters(sentence, _NOT_LETTERS.sub) for sentence in folded)
    return hashes_of(letters, _SEED).reshape(-1, 2)


def _groups(hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
    """For each pair, the index of the first pair in its group (by union-find)."""
    parents = np.arange(len(hashes), dtype=np.int32)
    parent = parents.data  # quicker to index

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for sentences in repeats(hashes.ravel()):
        for one, other in zip(*(sentences // 2).tolist(), strict=True):
            first, second = sorted((root(one), root(other)))
            parent[second] = first
    while ((grandparents := parents[parents]) != parents).any():
        parents = grandparents
    return parents
