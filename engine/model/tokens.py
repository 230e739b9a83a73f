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
    return as_mask(queries.segment_ids[:, :, None] == keys.segment_ids[:, None, :], dtype)


def causal_mask(target: Tokens, dtype: torch.dtype) -> Tensor:
    """The same, and never ahead: the lower triangle."""
    same_sentence = target.segment_ids[:, :, None] == target.segment_ids[:, None, :]
    return as_mask(same_sentence.tril(), dtype)


def as_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    # Not minus infinity: padding may have nothing to look at, and its softmax must not be NaN.
    hidden = torch.finfo(dtype).min / 2
    return torch.where(visible, 0.0, hidden).to(dtype)[:, None]  # (B, 1, T, S)
