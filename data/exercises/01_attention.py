"""Scaled dot-product attention (Vaswani et al. 2017, section 3.2.1).

Each query looks at the keys, and takes a mixture of their values. For
each sentence and head:

1. A query's score for a key is their dot product, divided by the square
   root of K.
2. A softmax over the keys that the query may look at turns its scores
   into weights, which sum to 1. Any other key gets the weight 0.
3. The query's result is the sum of the values, each times its weight.

B sentences, H heads, T queries, S keys, K channels in a head.

    query    (B, H, T, K)  floats
    key      (B, H, S, K)  floats
    value    (B, H, S, K)  floats
    mask     (B, H, T, S)  bools: True where a query may look at a key.
                           Every query may look at one key at least.

Return two tensors, in this order:

    result   (B, H, T, K)
    weights  (B, H, T, S)

Scores may be hundreds above or below 0, too much for a bare exp. You may
use torch's softmax, but not its ready-made attention, and nothing from
attentui. Leave the arguments unchanged, and let gradients flow: stay in
torch, without .item(), .detach() or NumPy.
"""

import torch


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    raise NotImplementedError
