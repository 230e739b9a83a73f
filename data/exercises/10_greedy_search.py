"""Greedy search: writing a translation, one token at a time.

Begin with the start token alone. Ask the model what may follow the tokens
so far, choose the token with the highest logit, add it to them, and ask
again. Stop as soon as you have chosen the end token, or have chosen
`max_length` tokens.

    next_logits  the model, which has already read the source sentence.
                 Give it a list of ints: the start token, and then all
                 the tokens chosen so far. It returns a tensor of shape
                 (V,), with a logit for each token of the vocabulary.
    start        an int: the start token
    end          an int: the end token
    max_length   an int, 1 or more

Return the tokens that you chose, as a list of ints. The start token was
not chosen, so it is left out and does not count towards `max_length`. The
end token, if it was chosen, is the last in the list and does count.

Use nothing from attentui.
"""

from collections.abc import Callable

import torch


def greedy_search(
    next_logits: Callable[[list[int]], torch.Tensor],
    start: int,
    end: int,
    max_length: int,
) -> list[int]:
    raise NotImplementedError
