"""The feed-forward network (Vaswani et al. 2017, section 3.3).

Attention moves information between tokens. The feed-forward then works on
each token alone:

1. A linear map, with the matrix w1 and the bias b1, widens the token's
   vector from D channels to F.
2. A ReLU turns every negative number into 0.
3. A second linear map, with w2 and b2, narrows it to D channels again.

B sentences, T tokens, D channels, F inner channels. As in the paper, a
matrix has a row for each input channel and a column for each output.

    x        (B, T, D)  floats
    w1       (D, F)     floats
    b1       (F,)       floats
    w2       (F, D)     floats
    b2       (D,)       floats

Return a tensor of shape (B, T, D). There is no dropout, and the skip
connection is left to the next exercise.

You may use torch's relu and linear, but nothing from attentui. Leave the
arguments unchanged, and let gradients flow: stay in torch, without
.item(), .detach() or NumPy.
"""

import torch


def feed_forward(
    x: torch.Tensor,
    w1: torch.Tensor,
    b1: torch.Tensor,
    w2: torch.Tensor,
    b2: torch.Tensor,
) -> torch.Tensor:
    raise NotImplementedError
