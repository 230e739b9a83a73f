"""Attention in fewer, larger operations, for training. The weights and their names do not change.

Shapes are as in transformer.py.
"""

import torch
from torch import Tensor, nn

from engine.model.kv_cache import KVCache
from engine.model.transformer import MultiHeadAttention, ScaledDotProduct, Transformer, split_heads
from engine.model.variants import RotaryAttention


def fuse_attention(model: Transformer) -> None:
    """Swap it in. A user's own attention stays."""
    on_card = next(model.parameters()).is_cuda
    if on_card:
        # From the H100 on, torch prefers cuDNN's kernel. That plans anew for every batch shape, and
        # can give NaN gradients under a mask (pytorch/pytorch 196678).
        torch.backends.cuda.enable_cudnn_sdp(False)
    for module in list(model.modules()):
        if type(module) not in _WITH_FUSED_PROJECTIONS:
            continue
        assert isinstance(module, MultiHeadAttention)
        if on_card and type(module.attend).__module__.startswith("engine."):
            module.attend = FusedDotProduct(module.attend)
        if not model.config.parts:  # which may have wrapped or hooked the three maps
            module.__class__ = _WITH_FUSED_PROJECTIONS[type(module)]


class FusedProjections(MultiHeadAttention):
    """Maps that read the same input are stacked into one matrix product."""

    def project(
        self, x: Tensor, memory: Tensor | None, cache: KVCache | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        if cache is not None or not self.training:
            return super().project(x, memory, cache)
        if memory is None:
            query, key, value = self._stacked(x, self.query, self.key, self.value)
        else:
            query = split_heads(self.query(x), self.heads)
            key, value = self._stacked(memory, self.key, self.value)
        return query, key, value

    def _stacked(self, x: Tensor, *maps: nn.Linear) -> list[Tensor]:
        weight = torch.cat([each.weight for each in maps])
        bias = None if maps[0].bias is None else torch.cat([each.bias for each in maps])
        y = nn.functional.linear(x, weight, bias).view(*x.shape[:2], len(maps), self.heads, -1)
        heads = [part.transpose(1, 2) for part in y.unbind(2)]  # (B, H, T, K)
        # A CPU's products would copy them anyway, and the keys the slow way, transposed.
        return [each.contiguous() for each in heads] if x.is_cpu else heads


class FusedRotaryProjections(RotaryAttention, FusedProjections):
    pass


_WITH_FUSED_PROJECTIONS: dict[type, type] = {
    MultiHeadAttention: FusedProjections,
    RotaryAttention: FusedRotaryProjections,
}


class FusedDotProduct(nn.Module):
    """One kernel, which never stores the weights. It pays on a GPU, not on a CPU."""

    def __init__(self, plain: nn.Module) -> None:
        super().__init__()
        assert isinstance(plain, ScaledDotProduct)
        self.plain, self.scale = plain, plain.scale

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        if not self.training:
            return self.plain(query, key, value, mask)
        mixed = nn.functional.scaled_dot_product_attention(
            query, key, value, mask if mask.ndim else None, self.plain.dropout.p, scale=self.scale
        )
        return mixed, mixed.new_empty(0)
