"""Cross-entropy with label smoothing, without ever holding every token's logits at once."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from engine.batching.batches import Batch
from engine.batching.dataset import Ints, Side
from engine.model import Transformer
from engine.text.special_tokens import PAD

_LOGITS_AT_ONCE = {
    "cpu": 1 << 20,
    "cuda": 1 << 28,
    "mps": 1 << 25,
}  # on a CPU, what its cache holds
_SHORTLIST_GRAIN = 64  # see batches.Grain


class Shortlist(NamedTuple):
    """The part of the vocabulary that one step's softmax runs over (Jean et al. 2015)."""

    ids: Tensor  # sorted
    correction: Tensor  # added to their logits: a token drawn 1 time in 10 stands for 10


class Shortlister:
    """Lists a batch's own tokens, and a draw of the others that favours the frequent."""

    def __init__(self, target: Side, vocabulary_size: int, negatives: int) -> None:
        self._target = target
        weights = np.sqrt(np.bincount(target.ids[: 1 << 24], minlength=vocabulary_size) + 1)
        self._chances = np.minimum(negatives * weights / weights.sum(), 1)

    def draw(self, pairs: Ints, random: np.random.Generator) -> Shortlist:
        """By priority sampling (Duffield et al. 2007), so that its length is a round number."""
        chances = self._chances.copy()
        chances[self._target.gather(pairs)[0]] = 1
        count = math.ceil(chances.sum() / _SHORTLIST_GRAIN) * _SHORTLIST_GRAIN
        if count >= len(chances):
            return Shortlist(torch.arange(len(chances)), torch.zeros(len(chances)))
        ranks = np.where(chances < 1, random.random(len(chances)) / chances, 0)
        order = ranks.argpartition(count)
        ids, cut = np.sort(order[:count]), ranks[order[count]]
        listed = np.where(chances[ids] < 1, np.minimum(chances[ids] * cut, 1), 1)
        return Shortlist(torch.from_numpy(ids), torch.from_numpy(-np.log(listed)))


class Objective(nn.Module):
    """A model with its loss, as one module: what DistributedDataParallel wraps."""

    def __init__(self, model: Transformer, smoothing: float) -> None:
        super().__init__()
        self.model, self.smoothing = model, smoothing

    def forward(self, batch: Batch, shortlist: Shortlist | None = None) -> Tensor:
        x = self.model(batch.source, batch.target).flatten(0, 1).index_select(0, batch.scored)
        weight, bias = self.model.output_map()
        labels, counted = batch.labels, batch.labels != PAD
        if shortlist is not None:
            ids, correction = shortlist.ids.to(x.device), shortlist.correction.to(x)
            weight, labels = weight.index_select(0, ids), torch.searchsorted(ids, labels)
            bias = correction if bias is None else bias[ids] + correction
        return SlicedCrossEntropy.apply(x, weight, bias, labels, counted, self.smoothing)  # type: ignore[no-untyped-call]


class SlicedCrossEntropy(torch.autograd.Function):
    """Its value is the plain summed loss, for people; its gradient is the smoothed loss's.

    That gradient, for the logits, is just softmax minus target. So each slice's is worked out while
    the slice is at hand, and the backward pass has only to scale the results.
    """

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,  # (N, D)
        weight: Tensor,  # (V, D)
        bias: Tensor | None,
        labels: Tensor,  # (N,)
        counted: Tensor,  # (N,), False at padding
        smoothing: float,
    ) -> Tensor:
        x_grad, weight_grad = torch.empty_like(x), torch.zeros_like(weight)
        bias_grad = x.new_zeros(len(weight)) if context.needs_input_grad[2] else None
        loss = x.new_zeros((), dtype=torch.float32)
        dtype = torch.float32 if x.dtype == torch.float16 else x.dtype  # small chances need range
        size = max(256, _LOGITS_AT_ONCE[x.device.type] // len(weight))
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            label, count = labels[rows, None], counted[rows, None].to(x.dtype)
            probs = nn.functional.linear(x[rows], weight, bias).softmax(-1, dtype)
            loss -= (probs.gather(1, label).float().clamp(min=1e-37).log() * count).sum()
            error = probs.sub_(smoothing / len(weight))
            error = error.scatter_add_(1, label, torch.full_like(error[:, :1], smoothing - 1))
            error = error.to(x.dtype)
            torch.mul(error @ weight, count, out=x_grad[rows])
            weight_grad.addmm_(error.T, x[rows] * count)
            if bias_grad is not None:
                bias_grad.addmv_(error.T, count[:, 0])
        context.gradients = x_grad, weight_grad, bias_grad
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        scaled = [None if g is None else g.mul_(scale) for g in context.gradients]
        return (*scaled, None, None, None)
