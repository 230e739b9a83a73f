"""Puts several pairs in each row, so that a batch has little padding and one of a few shapes.

Kernels are compiled, and CUDA graphs captured, for each shape anew.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.batching.dataset import Ints

_USUAL_WIDTH = 64  # less only if a batch cannot fill one such row
_WIDTHS_TRIED = 3
_FULLEST = 0.985  # tighter packing takes long to find
_ATTENTION_DOUBLES_COST_AT = 500  # tokens a row, roughly: most of a wide row's scores are masked
_MOST_ROUNDS = 20
_MOST_PARTNERS = 8


class Shape(NamedTuple):
    rows: int
    source_width: int
    target_width: int

    def cost(self) -> float:
        return sum(self.rows * w * (1 + w / _ATTENTION_DOUBLES_COST_AT) for w in self[1:])


class Shapes(NamedTuple):
    """The shapes that a run's batches may take."""

    target_to_source: float = 1.0  # the ratio of their tokens, which a row's widths follow
    width_multiple: int = 32  # of the wider side. A CPU's softmax takes twice as long at others
    rows_per_doubling: int = 32  # how many numbers of rows there are from n to 2n

    def holding(self, lengths: Ints, parts: int) -> Iterator[Shape]:
        """Those with room for pairs of these (2, N) lengths in `parts` batches, cheapest first."""
        shares = np.clip([1 / self.target_to_source, self.target_to_source], 1 / 3, 1)
        narrow = range(8 * math.ceil(lengths.sum(axis=1).max() / parts / 8), _USUAL_WIDTH, 8)
        ladder = (
            8 * np.ceil(shares * wider / 8 - 0.5).clip(1).astype(np.int64)
            for wider in chain(narrow, count(_USUAL_WIDTH, self.width_multiple))
        )
        wide_enough = (widths for widths in ladder if (widths >= lengths.max(axis=1)).all())

        def with_more_and_more_rows(widths: Ints) -> Iterator[Shape]:
            rows = math.ceil((lengths.sum(axis=1) / widths).max() / _FULLEST / parts)
            while True:
                rows += -rows % max(1, (1 << rows.bit_length()) // (2 * self.rows_per_doubling))
                yield Shape(rows, *widths.tolist())
                rows += 1 + rows // 32

        each = map(with_more_and_more_rows, islice(wide_enough, _WIDTHS_TRIED))
        return heapq.merge(*each, key=Shape.cost)


def pack(lengths: Ints, parts: int, shapes: Shapes) -> tuple[Ints, Shape]:
    """A row for each pair, counted through all `parts` batches, and the shape of each batch."""
    for shape in shapes.holding(lengths, parts):
        widths = np.array(shape[1:])[:, None]
        grid = _dealt(lengths / widths, shape.rows * parts)
        if _swap_until_all_fit(grid, lengths, widths):
            rows = np.empty(lengths.shape[1] + 1, np.int64)
            rows[grid] = np.arange(len(grid))[:, None]
            return rows[:-1], shape
    raise AssertionError("With a row each, all pairs fit.")


def _dealt(shares: NDArray[np.float64], rows: int) -> Ints:
    """The pairs of each row, with -1 in free slots, such that all rows are about equally full.

    Each row gets one of the longest pairs, and of the others as many as it has room left for.
    """
    sizes = shares.max(axis=0)
    order = np.argsort(-sizes, kind="stable")
    longest, others = order[:rows], np.sort(order[rows:])
    rooms, filled = (1.001 - sizes[longest]).cumsum(), sizes[others].cumsum()
    row = np.searchsorted(rooms / rooms[-1], (filled - sizes[others] / 2) / sizes[others].sum())
    slot = 1 + np.arange(len(row)) - np.searchsorted(row, row)
    grid = np.full((rows, slot.max(initial=0) + 2), -1)
    grid[: len(longest), 0], grid[row, slot] = longest, others
    return grid


def _swap_until_all_fit(grid: Ints, lengths: Ints, widths: Ints) -> bool:
    """In each round, every overfull row tries all swaps with a few others, and makes the best."""
    sizes = np.append(lengths, [[0], [0]], axis=1).astype(np.float32)  # a free slot has no length
    random = np.random.default_rng(0)

    for _ in range(_MOST_ROUNDS):
        held = sizes.take(grid, axis=1)  # (2, rows, slots)
        excess = held.sum(axis=2) - widths.astype(np.float32)
        overfull = excess.max(axis=0) > 0
        movers = min(int(overfull.sum()), len(grid) // 2)
        if not movers:
            return not overfull.any()
        order = np.argsort(random.random(len(grid)) - overfull)
        each = min(len(grid) // movers - 1, _MOST_PARTNERS)
        full, partners = order[:movers], order[movers:][: movers * each].reshape(movers, each)
        moved = held.take(full, 1)[:, :, None, :, None] - held.take(partners, 1)[:, :, :, None]
        over = np.maximum(excess.take(full, 1)[..., None, None, None] - moved, 0) ** 2
        over += np.maximum(excess.take(partners, 1)[..., None, None] + moved, 0) ** 2
        after = over.sum(axis=0)  # (movers, each, slots, slots)
        best, given, taken = np.unravel_index(after.reshape(movers, -1).argmin(1), after.shape[1:])
        partner = partners[np.arange(movers), best]
        grid[full, given], grid[partner, taken] = grid[partner, taken], grid[full, given]
    return False
