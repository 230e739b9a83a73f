"""The causal mask (Vaswani et al. 2017, section 3.2.3).

In training the decoder is fed the whole translation at once. It must not
read the words that it has yet to predict, so each position may look at
itself and at the positions before it, and at no others.

    length   an int, 1 or more: the number of positions

Return a tensor of bools (torch.bool) of shape (length, length). Its
entry [i, j] is True if the query at position i may look at the key at
position j, and False if it may not.

Do not use the ready-made mask of torch.nn.Transformer, or anything from
attentui.
"""

import torch


def causal_mask(length: int) -> torch.Tensor:
    raise NotImplementedError
