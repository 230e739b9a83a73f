"""How a step's pairs become tensors: packed into rows, with little padding."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.batching.dataset import Dataset, Ints, Side
from engine.batching.packing import Shape, Shapes, pack
from engine.model import Tokens
from engine.text.special_tokens import END, PAD, UNKNOWN


class Rounding(NamedTuple):
    """What a run's batches are padded to."""

    shapes: Shapes = Shapes()  # of packed ones
    scored: int = 1  # the loss looks at a multiple of this many places

    @classmethod
    def of(cls, dataset: Dataset, device: torch.device, dtype: torch.dtype) -> "Rounding":
        ratio = float(dataset.target.lengths.sum() / dataset.source.lengths.sum())
        if device.type != "cpu":  # each shape is a graph to be captured, so every place is scored
            return cls(Shapes(ratio, width_multiple=64, rows_per_doubling=16), scored=1 << 30)
        # oneDNN takes a millisecond to compile each bf16 product.
        return cls(Shapes(ratio), scored=64 if dtype == torch.bfloat16 else 1)


class Batch(NamedTuple):
    source: Tokens
    target: Tokens  # what the decoder is fed: the start token, then all but the last label
    scored: Tensor  # (N,), the places in the flattened target that the loss looks at
    labels: Tensor  # (N,), the token that should come next at each

    @classmethod
    def of(cls, *tensors: Tensor) -> "Batch":
        return cls(Tokens(*tensors[:3]), Tokens(*tensors[3:6]), *tensors[6:])

    def tensors(self) -> list[Tensor]:
        return [*self.source, *self.target, self.scored, self.labels]

    def with_word_dropout(self, rate: float, random: np.random.Generator) -> "Batch":
        """A sentence with gaps cannot be learned by heart (Sennrich et al. 2016)."""

        def hide(tokens: Tokens) -> Tokens:
            chosen = torch.from_numpy(random.random(tokens.ids.shape) < rate) & (tokens.ids > END)
            return tokens._replace(ids=tokens.ids.masked_fill(chosen, UNKNOWN))

        return self._replace(source=hide(self.source), target=hide(self.target)) if rate else self

    def to(self, device: torch.device) -> "Batch":
        """From pinned memory, so that the host can go on to the next batch during the copy."""
        if device.type == "cpu":
            return self
        pin = device.type == "cuda"
        staged = [tensor.pin_memory() if pin else tensor for tensor in self.tensors()]
        return Batch.of(*(tensor.to(device, non_blocking=pin) for tensor in staged))


def make_batch(dataset: Dataset, pairs: Ints, packed: bool = True) -> Batch:
    return make_batches(dataset, pairs, 1, Rounding() if packed else None)[0]


def make_batches(
    dataset: Dataset, pairs: Ints, parts: int, rounding: Rounding | None
) -> list[Batch]:
    """Up to `parts` batches of one shape. With no `rounding`, each pair has a row to itself."""
    if not len(pairs):
        return []
    lengths = np.stack([dataset.source.lengths[pairs], dataset.target.lengths[pairs]])
    rows: Ints = np.arange(len(pairs))
    shape = None
    if rounding:
        rows, shape = pack(lengths, parts, rounding.shapes)
    order, batches = rows.argsort(kind="stable"), []
    for part in np.unique(rows % parts):
        own = order[rows[order] % parts == part]
        height, source_width, target_width = shape or Shape(len(own), *lengths[:, own].max(axis=1))
        source = _lay_out(dataset.source, pairs[own], rows[own] // parts, (height, source_width))
        target = _lay_out(dataset.target, pairs[own], rows[own] // parts, (height, target_width))
        labels, multiple = target.ids.numpy().ravel(), rounding.scored if rounding else 1
        count = math.ceil(np.count_nonzero(labels) / multiple) * multiple
        scored = np.argsort(labels == PAD, kind="stable")[:count]  # padding makes up the number
        wanted = torch.from_numpy(scored), torch.from_numpy(labels[scored])
        batches.append(Batch(source, target.shifted_right(), *wanted))
    return batches


def _lay_out(side: Side, pairs: Ints, rows: Ints, shape: tuple[int, int]) -> Tokens:
    """One side of pairs that are sorted by row."""
    ids, positions = side.gather(pairs)
    lengths = side.lengths[pairs]
    numbers = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
    filled = np.arange(shape[1]) < np.bincount(rows, lengths, minlength=shape[0])[:, None]
    grid = np.zeros((3, *shape), np.int64)
    for plane, values in zip(grid, (ids, positions, np.repeat(numbers, lengths)), strict=True):
        plane[filled] = values
    return Tokens(*torch.from_numpy(grid))
