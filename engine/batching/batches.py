"""How a step's pairs become tensors: packed into rows, with little padding."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engine.batching.dataset import Dataset, Ints, Side
from engine.model import Tokens
from engine.text.special_tokens import END, PAD, UNKNOWN

# Wider rows waste less on padding, and more on attention between sentences that is masked out.
ROW_WIDTH = 56  # with what packing leaves over, just under 64


class PadMultiple(NamedTuple):
    """What a batch's sizes are rounded up to, because each new shape has kernels made for it."""

    width: int = 1
    scored: int = 1


UNPADDED = PadMultiple()


def pad_multiple(device: torch.device, dtype: torch.dtype) -> PadMultiple:
    if device.type != "cpu":  # each shape is a graph to be captured, so every place is scored
        return PadMultiple(8, 1 << 30)
    # oneDNN takes a millisecond to compile each bf16 product.
    return PadMultiple(8, 64) if dtype == torch.bfloat16 else UNPADDED


class Batch(NamedTuple):
    source: Tokens
    target: Tokens  # what the decoder is fed: the start token, then all but the last label
    scored: Tensor  # (N,), the places in the flattened target that the loss looks at
    labels: Tensor  # (N,), the token that should come next at each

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
        moved = [
            (t.pin_memory() if pin else t).to(device, non_blocking=pin) for t in self.tensors()
        ]
        return Batch(Tokens(*moved[:3]), Tokens(*moved[3:6]), *moved[6:])


def make_batch(
    dataset: Dataset, pairs: Ints, packed: bool = True, multiple: PadMultiple = UNPADDED
) -> Batch:
    source_lengths, target_lengths = dataset.source.lengths[pairs], dataset.target.lengths[pairs]
    rows = pack(source_lengths, target_lengths) if packed else np.arange(len(pairs))
    order = rows.argsort(kind="stable")
    pairs, rows = pairs[order], rows[order]
    source = _lay_out(dataset.source, pairs, rows, multiple.width)
    target = _lay_out(dataset.target, pairs, rows, multiple.width)
    labels = target.ids.numpy().ravel()
    count = math.ceil(np.count_nonzero(labels) / multiple.scored) * multiple.scored
    scored = np.argsort(labels == PAD, kind="stable")[:count]  # padding makes up the number
    return Batch(
        source, target.shifted_right(), torch.from_numpy(scored), torch.from_numpy(labels[scored])
    )


def pack(source_lengths: Ints, target_lengths: Ints) -> Ints:
    """A row for each pair, such that all rows end up about as long, on both sides."""
    lengths = np.stack([source_lengths, target_lengths], axis=1)  # (pairs, 2)
    count = max(1, lengths.sum(axis=0).max() // max(ROW_WIDTH, lengths.max()))
    shares = lengths / lengths.sum(axis=0)
    loads = np.zeros((count, 2))
    rows = np.empty(len(lengths), np.int64)
    for pair in np.argsort(-shares.sum(axis=1), kind="stable"):  # short ones fill the last gaps
        row = (loads @ shares[pair]).argmin()  # where it adds least to the loads' squares
        loads[row] += shares[pair]
        rows[pair] = row
    return rows


def _lay_out(side: Side, pairs: Ints, rows: Ints, multiple: int) -> Tokens:
    """One side of pairs that are sorted by row."""
    ids, positions = side.gather(pairs)
    lengths = side.lengths[pairs]
    numbers = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
    widths = np.bincount(rows, lengths).astype(np.int64)
    filled = np.arange(math.ceil(widths.max() / multiple) * multiple) < widths[:, None]
    grid = np.zeros((3, *filled.shape), np.int64)
    grid[:, filled] = ids, positions, np.repeat(numbers, lengths)
    return Tokens(*torch.from_numpy(grid))
