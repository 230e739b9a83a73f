"""Drawing random numbers is slow on a CPU, so dropout's masks are slices of one drawn once."""

import threading
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

_POOL = 1 << 22


class DropoutRng(threading.local):
    """Chooses the slices. Each thread has its own, so their order cannot change a result."""

    generator = np.random.default_rng(0)


def pool_dropout(model: nn.Module) -> DropoutRng:
    """Swap in the pooled kind, if the model is on the CPU."""
    rng = DropoutRng()
    for module in list(model.modules()) if next(model.parameters()).is_cpu else ():
        dropout = getattr(module, "dropout", None)
        if type(dropout) is nn.Dropout and dropout.p:
            module.add_module("dropout", PooledDropout(dropout.p, rng))
    return rng


class PooledDropout(nn.Module):
    def __init__(self, p: float, rng: DropoutRng) -> None:
        super().__init__()
        self.p, self.rng = p, rng

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        pool, random = _pool(self.p, x.dtype), self.rng.generator
        sizes = [min(_POOL // 2, x.numel() - done) for done in range(0, x.numel(), _POOL // 2)]
        parts = [pool.narrow(0, int(random.integers(_POOL - n)), n) for n in sizes]
        return x * (parts[0] if len(parts) == 1 else torch.cat(parts)).view(x.shape)


@cache
def _pool(p: float, dtype: torch.dtype) -> Tensor:
    kept = np.random.default_rng(0).random(_POOL, np.float32) >= p
    return torch.from_numpy(kept).to(dtype) / (1 - p)
