"""What the model is fed: rows of tokens, and the masks that say which may look at which."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from engine.text.special_tokens import PAD, START


class VocabularySizes(NamedTuple):
    source: int
    target: int


class Tokens(NamedTuple):
    """Rows of sentences. A row may hold several, end to end, so that little of it is padding."""

    ids: Tensor  # (B, T)
    positions: Tensor  # (B, T), from 0 in each sentence
    segment_ids: Tensor  # (B, T), numbers a row's sentences from 1; padding is 0

    @classmethod
    def padded(cls, sentences: Sequence[Sequence[int]], device: torch.device) -> "Tokens":
        """One sentence a row."""
        width = max(map(len, sentences))
        rows = [[*sentence, *[PAD] * (width - len(sentence))] for sentence in sentences]
        ids = torch.tensor(rows, device=device)
        return cls(ids, torch.arange(width, device=device).expand_as(ids), (ids != PAD).long())

    def shifted_right(self) -> "Tokens":
        """Teacher forcing: to predict each of these tokens, the decoder is fed the one before."""
        ids = self.ids.roll(1, dims=1).masked_fill(self.positions == 0, START)
        return self._replace(ids=ids.masked_fill(self.segment_ids == 0, PAD))

    def rows(self, chosen: Tensor | slice) -> "Tokens":
        return Tokens(self.ids[chosen], self.positions[chosen], self.segment_ids[chosen])


def sentence_mask(queries: Tokens, keys: Tokens, dtype: torch.dtype) -> Tensor:
    """A token may look at its own sentence, but not at padding or its neighbours in the row."""
    return as_mask(same_sentence(queries, keys), dtype)


def causal_mask(target: Tokens, dtype: torch.dtype) -> Tensor:
    """The same, and never ahead: the lower triangle."""
    return as_mask(same_sentence(target, target).tril(), dtype)


def same_sentence(queries: Tokens, keys: Tokens) -> Tensor:
    """Padding, whose output is never used, may look anywhere: a softmax over nothing is NaN."""
    asking = queries.segment_ids[:, :, None]
    return (asking == keys.segment_ids[:, None, :]) | (asking == 0)  # (B, T, S)


def as_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    hidden = torch.finfo(dtype).min / 2  # leaves room for the score that is added to it
    return torch.full_like(visible, hidden, dtype=dtype).masked_fill_(visible, 0)[
        :, None
    ]  # (B, 1, T, S)
