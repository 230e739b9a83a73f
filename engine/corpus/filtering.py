"""Sort a corpus's rows into pairs to keep and the rest, and keep count of all that is left out."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.corpus.cleaning import MAX_SENTENCE_CHARACTERS, clean, sentence_key
from engine.corpus.records import EXAMPLE_LINES, Dropped, Pair, Reading, Reason
from engine.corpus.store import collect, hashes_of, map_pairs, repeats, take
from engine.errors import UserError
from engine.progress import Progress


class Filtered(NamedTuple):
    usable: Sequence[Pair]  # every row that holds a pair, in order
    kept: Sequence[Pair]  # the same, without duplicates and held-out pairs
    line_numbers: NDArray[np.uint32]  # of the kept pairs
    dropped: list[Dropped]


def filter_readings(readings: Mapping[str, Reading], progress: Progress) -> dict[str, Filtered]:
    """The train file comes last, so that a fault in a small file is found at once."""
    files = {split: _Rows(readings[split]) for split in sorted(readings, key="train".__eq__)}
    everything, start = collect(chain.from_iterable(files.values())), 0
    filtered: dict[str, Filtered] = {}
    for split, rows in files.items():
        lines = np.frombuffer(rows.line_numbers, np.uint32)
        usable = kept = everything[start : (start := start + len(lines))]
        # Repeats stay in a given dev or test set, so that scores compare with other people's.
        if split == "train":
            held_out = _held_out(usable, everything[: start - len(lines)], progress)
            duplicates = is_duplicate(usable, progress) & ~held_out
            rows.drop(Reason.HELD_OUT, lines[held_out])
            rows.drop(Reason.DUPLICATE, lines[duplicates])
            if (unwanted := held_out | duplicates).any():
                kept, lines = take(usable, ~unwanted), lines[~unwanted]
            if not kept:
                raise UserError(
                    f"Every pair of {rows.name} is also in the dev or test file, so none is left "
                    "to train on. Give that file alone, and it is split for you."
                )
        filtered[split] = Filtered(usable, kept, lines, rows.dropped())
    return filtered


def is_duplicate(pairs: Sequence[Pair], progress: Progress) -> NDArray[np.bool_]:
    """Going by 64-bit hashes, two of which are alike in one of 15,000 corpora of 50 million."""
    found = np.zeros(len(pairs), bool)
    for _, later in repeats(map_pairs(_pair_hashes, pairs, "Finding duplicates", progress)):
        found[later] = True
    return found


class _Rows:
    """Gives a file's usable pairs, and notes on the way where they are and what else there is."""

    def __init__(self, reading: Reading) -> None:
        self.name, self._rows = reading.name, reading.rows
        self.line_numbers = array("I")
        self._counts: Counter[Reason] = Counter()
        self._examples: dict[Reason, list[int]] = defaultdict(list)

    def __iter__(self) -> Iterator[Pair]:
        for line, row in self._rows:
            if isinstance(row, tuple):
                source, target = clean(row[0]), clean(row[1])
                if not (source and target):
                    row = Reason.EMPTY
                elif len(source) > MAX_SENTENCE_CHARACTERS or len(target) > MAX_SENTENCE_CHARACTERS:
                    row = Reason.OVER_LONG
                else:
                    self.line_numbers.append(line)
                    yield source, target
                    continue
            self.drop(row, [line])
        if not self.line_numbers:
            counts = ", ".join(f"{drop.count:,} {drop.reason}" for drop in self.dropped())
            raise UserError(
                f"{self.name} has no usable sentence pairs (found {counts or 'no rows'}). Check it."
            )

    def drop(self, reason: Reason, lines: Sequence[int] | NDArray[np.uint32]) -> None:
        self._counts[reason] += len(lines)
        self._examples[reason] += map(int, lines[: EXAMPLE_LINES - len(self._examples[reason])])

    def dropped(self) -> list[Dropped]:
        return [
            Dropped(reason, self.name, self._counts[reason], tuple(self._examples[reason]))
            for reason in Reason
            if self._counts[reason]
        ]


def _held_out(pairs: Sequence[Pair], held: Sequence[Pair], progress: Progress) -> NDArray[np.bool_]:
    targets: dict[str, set[str]] = {}
    for source, target in held:
        targets.setdefault(sentence_key(source), set()).add(sentence_key(target))
    if not targets:
        return np.zeros(len(pairs), bool)
    return map_pairs(partial(_are_among, targets), pairs, "Finding dev and test pairs", progress)


def _are_among(targets: Mapping[str, set[str]], pairs: Sequence[Pair]) -> NDArray[np.bool_]:
    known = ((targets.get(sentence_key(source)), target) for source, target in pairs)
    return np.array([bool(keys and sentence_key(target) in keys) for keys, target in known], bool)


def _pair_hashes(pairs: Sequence[Pair]) -> NDArray[np.uint64]:
    return hashes_of(map("\n".join, pairs))
