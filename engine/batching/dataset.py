"""The training pairs as token ids."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.corpus import Pair
from engine.text.tokenizer import Tokenizer

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Side:
    """The sentences of one language, end to end, each with its end mark."""

    ids: NDArray[np.int32]
    lengths: Ints

    @cached_property
    def starts(self) -> Ints:
        return self.lengths.cumsum() - self.lengths

    def __getitem__(self, index: int) -> list[int]:
        start = self.starts[index]
        ids: list[int] = self.ids[start : start + self.lengths[index]].tolist()
        return ids

    def gather(self, chosen: Ints) -> tuple[Ints, Ints]:
        """The tokens of the chosen sentences, end to end, and the position of each in its own."""
        lengths = self.lengths[chosen]
        positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        ids = self.ids[np.repeat(self.starts[chosen], lengths) + positions]
        return ids.astype(np.int64), positions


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
