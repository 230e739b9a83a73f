"""Faster stand-ins for two of the model's modules, swapped in for training only."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from engine.model import Transformer
from engine.model.transformer import MultiHeadAttention, ScaledDotProduct

_POOL = 1 << 22


class Dice:
    """Where one copy of the model draws its dropout from. Reseeded for every batch."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)


class PooledDropout(nn.Module):
    """Drawing random numbers is slow on a CPU, so masks are slices of one that was drawn once."""

    def __init__(self, rate: float, dice: Dice) -> None:
        super().__init__()
        self.p, self.dice = rate, dice

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        pool = _pool(self.p, x.dtype)
        sizes = [min(_POOL // 2, x.numel() - done) for done in range(0, x.numel(), _POOL // 2)]
        parts = [pool.narrow(0, int(self.dice.random.integers(_POOL - n)), n) for n in sizes]
        return x * (parts[0] if len(parts) == 1 else torch.cat(parts)).view(x.shape)


@cache
def _pool(rate: float, dtype: torch.dtype) -> Tensor:
    kept = np.random.default_rng(0).random(_POOL, np.float32) >= rate
    return torch.from_numpy(kept).to(dtype) / (1 - rate)


class FusedDotProduct(ScaledDotProduct):
    """One kernel that never stores the weights. On a GPU it is faster; on a CPU it is not."""

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        if not self.training:
            return super().forward(query, key, value, mask)
        # Padding may see nothing. The backward kernel recomputes its weights, and from scores
        # as large as the mask's, rounding alone could make them infinite.
        mask = mask.clamp(min=-1e4)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, mask, self.dropout.p)
        return mixed, mixed.new_empty(0)


def fuse_attention(model: Transformer) -> None:
    for module in list(model.modules()):
        if isinstance(module, MultiHeadAttention):
            module.attend = FusedDotProduct(model.config)


def pool_dropout(model: Transformer, dice: Dice) -> None:
    for module in list(model.modules()):
        dropout = getattr(module, "dropout", None)
        if isinstance(dropout, nn.Dropout) and dropout.p:
            module.add_module("dropout", PooledDropout(dropout.p, dice))
