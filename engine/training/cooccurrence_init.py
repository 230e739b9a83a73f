"""Start the embeddings so that tokens with the same translations already lie close together.

Counting which source and target tokens share a sentence pair takes a second, and yields a rough
dictionary that gradient descent would need much of a short run to find. Counting which tokens
stand side by side yields rough parts of speech.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from engine.batching.dataset import Dataset, Ints
from engine.model import Transformer

_MOST_MEETINGS = 10_000_000  # of a source token with a target token
_MOST_NEIGHBOURS = 1_000_000  # tokens of each side
_ROLE_RANK, _ROLE_WEIGHT = 32, 0.5
_FREQUENCY_WEIGHT = 0.11
_RANDOM_SHARE = 0.2  # keeps apart the tokens that the counts cannot tell apart


@torch.no_grad()
def cooccurrence_init(model: Transformer, dataset: Dataset) -> None:
    if not model.config.tie_embeddings:
        return
    table = model.source_embedding.table.weight
    size, width = table.shape
    meanings = _spread(_meanings(dataset, size, width), width)
    roles = _spread(_roles(dataset, size), width)
    vectors = nn.functional.normalize(meanings + _ROLE_WEIGHT * roles)
    table.copy_(nn.functional.normalize(vectors.lerp(table, _RANDOM_SHARE)))

    # There is no output bias, so one channel says how often each token is written.
    frequency = np.log1p(np.bincount(dataset.target.ids[:_MOST_NEIGHBOURS], minlength=size))
    table[:, -1] = _FREQUENCY_WEIGHT * torch.from_numpy(frequency - frequency.mean())


def _spread(vectors: Tensor, width: int) -> Tensor:
    """Centred, of length 1, and mixed evenly into `width` channels."""
    vectors = vectors @ nn.init.orthogonal_(torch.empty(vectors.shape[1], width))
    return nn.functional.normalize(vectors - vectors.mean(dim=0))


def _meanings(dataset: Dataset, size: int, width: int) -> Tensor:
    """Subspace iteration. Once through the matrix draws a token to its partners; twice, to the
    tokens that share them.
    """
    affinity, vectors = _affinity(dataset, size), torch.randn(size, width)
    for _ in range(4):
        once = affinity(vectors)
        vectors = torch.linalg.qr(once + affinity(once) / 50).Q
    return vectors


def _roles(dataset: Dataset, size: int) -> Tensor:
    """Alike for tokens that have the same tokens before and after them (Hellinger PCA)."""
    text = np.r_[dataset.source.ids[:_MOST_NEIGHBOURS], dataset.target.ids[:_MOST_NEIGHBOURS]]
    text = text.astype(np.min_scalar_type(size * size))
    cells, counts = np.unique(text[:-1] * size + text[1:], return_counts=True)
    first, second = np.divmod(cells.astype(np.int64), size)
    tokens, contexts = np.r_[first, second], np.r_[second, first + size]
    totals = np.r_[np.bincount(first, counts)[first], np.bincount(second, counts)[second]]
    values = np.sqrt(np.tile(counts, 2) / totals)
    to_contexts = _sparse(contexts, tokens, values, 2 * size)
    to_tokens = _sparse(tokens, contexts, values, size)
    vectors = torch.randn(size, _ROLE_RANK)
    for _ in range(3):
        vectors = torch.linalg.qr(to_tokens(to_contexts(vectors))).Q
    _, strengths, directions = torch.linalg.svd(to_contexts(vectors), full_matrices=False)
    return vectors @ directions.T * strengths.sqrt()


def _affinity(dataset: Dataset, size: int) -> Callable[[Tensor], Tensor]:
    """A symmetric (V, V) matrix: how far beyond chance each two tokens meet."""
    meetings = dataset.source.lengths * dataset.target.lengths
    pairs = np.random.default_rng(0).permutation(len(dataset))
    pairs = pairs[: 1 + np.searchsorted(meetings[pairs].cumsum(), _MOST_MEETINGS)]
    each = [_meetings(dataset, some, size) for some in np.array_split(pairs, 32)]
    cells, counts = np.unique(np.concatenate(each), return_counts=True)
    rows, columns = (each.astype(np.int32) for each in np.divmod(cells, size))
    margins = np.bincount(rows, counts)[rows] * np.bincount(columns, counts)[columns]
    strength = np.sqrt((counts - margins / counts.sum()).clip(min=0) / np.sqrt(margins))
    kept = strength > 0
    rows, columns, strength = rows[kept], columns[kept], strength[kept]
    del each, cells, counts, margins  # with a large vocabulary, they are a run's peak of memory
    return _sparse(np.r_[rows, columns], np.r_[columns, rows], np.tile(strength, 2), size)


def _sparse(
    rows: Ints, columns: Ints, values: NDArray[np.floating], height: int
) -> Callable[[Tensor], Tensor]:
    """Multiplies by the matrix that has these entries."""
    order = rows.argsort(kind="stable")
    entries, weights = torch.from_numpy(columns[order]), torch.from_numpy(values).float()[order]
    row_starts = torch.from_numpy(np.searchsorted(rows[order], np.arange(height))).to(entries)
    return lambda vectors: nn.functional.embedding_bag(
        entries, vectors.contiguous(), row_starts, mode="sum", per_sample_weights=weights
    )


def _meetings(dataset: Dataset, pairs: Ints, size: int) -> NDArray[np.unsignedinteger]:
    """The matrix cell of every source token with every target token of its pair."""
    source, _ = dataset.source.gather(pairs)
    each_source = np.repeat(pairs, dataset.source.lengths[pairs])
    target, _ = dataset.target.gather(each_source)
    cells = np.repeat(source * size, dataset.target.lengths[each_source]) + target
    return cells.astype(np.min_scalar_type(size * size))
