"""The output map and cross-entropy in one, without ever holding every token's logits at once."""

from typing import Any

import torch
from torch import Tensor, nn

_LOGITS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 28, "mps": 1 << 25}  # a CPU's cache holds them


def linear_cross_entropy(
    x: Tensor,  # (N, D)
    weight: Tensor,  # (V, D)
    bias: Tensor | None,
    labels: Tensor,  # (N,)
    counted: Tensor,  # (N,), False at padding
    smoothing: float,
    spread: Tensor | None = None,  # (V,), how the smoothing is shared out, if not evenly
) -> Tensor:
    """Its value is `cross_entropy(linear(x, weight, bias), labels, reduction="sum")`.

    Its gradient is that of the same with `label_smoothing=smoothing`.
    """
    return _Chunked.apply(x, weight, bias, labels, counted, smoothing, spread)


class _Chunked(torch.autograd.Function):
    """The logits' gradient is just softmax minus target. So each chunk's is worked out while the
    chunk is at hand, and the backward pass has only to scale the results.
    """

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        counted: Tensor,
        smoothing: float,
        spread: Tensor | None,
    ) -> Tensor:
        x_grad, weight_grad = torch.empty_like(x), torch.zeros_like(weight)
        bias_grad = x.new_zeros(len(weight)) if context.needs_input_grad[2] else None
        loss = x.new_zeros((), dtype=torch.float32)
        dtype = torch.float32 if x.dtype == torch.float16 else x.dtype  # small chances need range
        smoothed = smoothing / len(weight) if spread is None else (smoothing * spread).to(dtype)
        size = max(256, _LOGITS_AT_ONCE[x.device.type] // len(weight))
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            label, count = labels[rows, None], counted[rows, None].to(x.dtype)
            probs = nn.functional.linear(x[rows], weight, bias).softmax(-1, dtype)
            loss -= (probs.gather(1, label).float().clamp(min=1e-37).log() * count).sum()
            error = probs.sub_(smoothed)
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
        return (*scaled, None, None, None, None)
