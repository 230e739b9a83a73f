"""Layer normalisation (Ba et al. 2016).

It keeps the size of each token's vector steady from layer to layer. For
each token alone, over its D channels:

1. Subtract their mean.
2. Divide by sqrt(variance + eps). The variance is the mean of the squared
   differences from the mean: their sum over D, not over D - 1.
3. Multiply each channel by its gain, and then add its bias.

B sentences, T tokens, D channels.

    x        (B, T, D)  floats
    gain     (D,)       floats
    bias     (D,)       floats
    eps      a float above 0

Return a tensor of shape (B, T, D).

You may use torch's mean and variance, but not its ready-made layer,
group, instance or batch norm, and nothing from attentui. Leave the
arguments unchanged, and let gradients flow: stay in torch, without
.item(), .detach() or NumPy.
"""

import torch


def layer_norm(
    x: torch.Tensor,
    gain: torch.Tensor,
    bias: torch.Tensor,
    eps: float,
) -> torch.Tensor:
    raise NotImplementedError
