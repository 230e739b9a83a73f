"""Attention in one kernel, which never stores the weights. It pays on a GPU, not on a CPU."""

import torch
from torch import Tensor, nn

from engine.model.transformer import MultiHeadAttention, ScaledDotProduct


def fuse_attention(model: nn.Module) -> None:
    """Swap it in for training, if the model is on a CUDA card. A user's own attention stays."""
    if not next(model.parameters()).is_cuda:
        return
    # From the H100 on, torch prefers cuDNN's kernel. That plans anew for every batch shape, and
    # can give NaN gradients under a mask (pytorch/pytorch 196678).
    torch.backends.cuda.enable_cudnn_sdp(False)
    for module in list(model.modules()):
        if isinstance(module, MultiHeadAttention) and not _is_own(module, module.attend):
            module.attend = FusedDotProduct(module.attend)


def _is_own(*modules: nn.Module) -> bool:
    return not all(type(module).__module__.startswith("engine.") for module in modules)


class FusedDotProduct(nn.Module):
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
            query, key, value, mask, self.plain.dropout.p, scale=self.scale
        )
        return mixed, mixed.new_empty(0)
