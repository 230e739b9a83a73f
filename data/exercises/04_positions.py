"""Positional encoding (Vaswani et al. 2017, section 3.5).

Attention alone cannot tell the order of words. So a fixed vector for each
position is added to the embeddings. Its channels come in pairs, and each
pair is a wave that is slower than the one before. For i = 0, 1, 2, ...

    channel 2i      holds  sin(position / 10000^(2i / d_model))
    channel 2i + 1  holds  cos(position / 10000^(2i / d_model))

Positions and channels count from 0.

    length   an int, 1 or more: the number of positions
    d_model  an even int, 2 or more: the number of channels

Return a tensor of floats of shape (length, d_model), with a row for each
position.

Use nothing from attentui.
"""

import torch


def positional_encoding(length: int, d_model: int) -> torch.Tensor:
    raise NotImplementedError
