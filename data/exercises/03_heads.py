"""Splitting and joining heads (Vaswani et al. 2017, section 3.2.2).

Several heads attend side by side, each in its own share of the channels.
Of every token's D channels, head 0 gets the first K, head 1 the next K,
and so on, in their order. No number changes: they are only rearranged.

B sentences, T tokens, H heads, K channels in a head, D = H * K.

split_heads takes

    x        (B, T, D)  floats
    heads    an int, H, which divides D

and returns a tensor of shape (B, H, T, K).

join_heads undoes that. It takes

    x        (B, H, T, K)  floats

and returns a tensor of shape (B, T, D).

Use nothing from attentui. Leave the arguments unchanged, and let
gradients flow: stay in torch, without .item(), .detach() or NumPy.
"""

import torch


def split_heads(x: torch.Tensor, heads: int) -> torch.Tensor:
    raise NotImplementedError


def join_heads(x: torch.Tensor) -> torch.Tensor:
    raise NotImplementedError
