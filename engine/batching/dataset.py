"""The training pairs as token ids."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.corpus import Pair
from engine.text.tokenizer import Tokenizer

Ints = NDArray[np.signedinteger]


@dataclass(frozen=True)
class Side:
    """The sentences of one language, end to end, each with its end mark."""

    ids: NDArray[np.integer]
    lengths: Ints
    # Given sizes and offsets, reads the file that `ids` maps. Through the map itself, a few
    # batches would bring all of a large file into this process's memory.
    read: Callable[[list[int], list[int]], bytes] | None = None

    @cached_property
    def starts(self) -> Ints:
        starts: Ints = self.lengths.astype(np.int32 if self.ids.nbytes < 2**31 else np.int64)
        starts.cumsum(out=starts)
        starts -= self.lengths
        return starts

    def __getitem__(self, index: int) -> list[int]:
        start, length = int(self.starts[index]), int(self.lengths[index])
        ids, size = self.ids[start : start + length], self.ids.itemsize
        if self.read:
            ids = np.frombuffer(self.read([length * size], [start * size]), ids.dtype)
        as_list: list[int] = ids.tolist()
        return as_list

    def gather(self, chosen: Ints) -> tuple[Ints, Ints]:
        """The tokens of the chosen sentences, end to end, and the position of each in its own."""
        lengths, ids, starts = self.lengths[chosen], self.ids, self.starts[chosen]
        if self.read:
            distinct, inverse = np.unique(chosen, return_inverse=True)
            sizes = self.lengths[distinct]
            in_bytes = np.stack([sizes, self.starts[distinct]]) * ids.itemsize
            ids = np.frombuffer(self.read(*in_bytes.tolist()), ids.dtype)
            starts = (sizes.cumsum() - sizes)[inverse]
        positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        return ids[np.repeat(starts, lengths) + positions].astype(np.int64), positions


@dataclass(frozen=True)
class Alignments:
    """What augmentation needs to know of a corpus."""

    spans: Ints  # (N, 5), as `shared_spans` gives them
    dictionary: dict[str, str]
    tokenizer: Tokenizer
    max_length: int


@dataclass(frozen=True)
class Dataset:
    source: Side
    target: Side
    alignments: Alignments | None = None  # if the pairs are to be augmented
    mixture: list[tuple[int, float]] | None = None  # each corpus's number of pairs, and its weight

    def __len__(self) -> int:
        return len(self.source.lengths)


class DevSet(NamedTuple):
    name: str
    pairs: list[Pair]
    decides: bool  # whether it counts towards the best weights, or is only watched
