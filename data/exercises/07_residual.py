"""The residual connection, in its two forms.

Every sublayer (attention, or the feed-forward) has a skip connection: its
output is added to x. It also has one layer norm, and the two forms differ
only in where that stands.

FG, the first generation, which others call Post-LN (Vaswani et al. 2017):
the sublayer reads x itself, and the sum is normalised.

PreLN (Xiong et al. 2020): the sublayer reads a normalised x, and its
output is added to x as it came. The sum is not normalised.

B sentences, T tokens, D channels. Both functions take

    x         (B, T, D)  floats
    sublayer  a function from one (B, T, D) tensor to another
    norm      a function from one (B, T, D) tensor to another

and return a tensor of shape (B, T, D). Any dropout is inside `sublayer`.

Use the functions that you are given, and nothing from attentui. Leave x
unchanged, and let gradients flow: stay in torch, without .item(),
.detach() or NumPy.
"""

from collections.abc import Callable

import torch

Layer = Callable[[torch.Tensor], torch.Tensor]


def fg_residual(
    x: torch.Tensor,
    sublayer: Layer,
    norm: Layer,
) -> torch.Tensor:
    raise NotImplementedError


def preln_residual(
    x: torch.Tensor,
    sublayer: Layer,
    norm: Layer,
) -> torch.Tensor:
    raise NotImplementedError
