"""Two ways to run the decoder one token further for W hypotheses of each of B sentences."""

import torch
from torch import Tensor

from engine.model import Tokens, Transformer
from engine.model.cache import Cache
from engine.model.tokens import as_mask


class Stepper:
    """The plain way: run the decoder again on everything written so far."""

    def __init__(self, model: Transformer, source: Tokens) -> None:
        self.model, self.source, self.memory = model, source, model.encode(source)

    def logits(self, written: Tensor, parents: Tensor) -> Tensor:
        """What may follow `written` (B, W, T), which grew from the last step's `parents` (B, W)."""
        count, width, length = written.shape
        rows = torch.arange(count, device=written.device).repeat_interleave(width)
        ids = written.flatten(0, 1)
        positions = torch.arange(length, device=ids.device).expand_as(ids)
        target = Tokens(ids, positions, torch.ones_like(ids))
        x = self.model.decode(target, self.memory[rows], self.source.rows(rows))
        return self.model.logits(x[:, -1]).view(count, width, -1)  # (B, W, V)

    def keep_rows(self, rows: Tensor) -> None:
        self.source, self.memory = self.source.rows(rows), self.memory.index_select(0, rows)


class CachedStepper(Stepper):
    """Feeds the decoder only the newest tokens.

    A sentence's hypotheses share one row and one cache, and a mask shows each its own ancestors.
    So the source's keys are kept once, and nothing is copied when the beam is reshuffled.
    """

    def __init__(self, model: Transformer, source: Tokens) -> None:
        super().__init__(model, source)
        self.cache = Cache()
        self.ancestors = source.ids.new_zeros(len(source.ids), 1, 0, dtype=torch.bool)

    def logits(self, written: Tensor, parents: Tensor) -> Tensor:
        count, width, length = written.shape
        itself = torch.eye(width, dtype=torch.bool, device=written.device).expand(count, -1, -1)
        inherited = self.ancestors.take_along_dim(parents[..., None], dim=1)
        self.ancestors = torch.cat([inherited, itself], dim=2)  # (B, W, tokens in the cache)
        self.cache.mask = as_mask(self.ancestors, self.memory.dtype)
        newest = written[..., -1]
        target = Tokens(newest, torch.full_like(newest, length - 1), torch.ones_like(newest))
        return self.model.logits(self.model.decode(target, self.memory, self.source, self.cache))

    def keep_rows(self, rows: Tensor) -> None:
        super().keep_rows(rows)
        self.cache.keep_rows(rows)
        self.ancestors = self.ancestors[rows]
