"""Two ways to run the decoder one token further for N hypotheses, a row each."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.model import Tokens, Transformer
from engine.model.kv_cache import KVCache

Ints = NDArray[np.int64]

_ENCODED_AT_ONCE = {"cpu": 48}  # sentences; other devices are better off with all of them


class Stepper:
    """The plain way: run the decoder again on everything written so far."""

    def __init__(self, model: Transformer, source: Tokens) -> None:
        self.model, self.source, self.memory = model, source, _encoded(model, source)

    def logits(self, written: Ints, parents: Ints) -> Tensor:
        """What may follow `written` (N, T), whose rows grew from the last step's `parents`."""
        rows, ids = self._tensor(parents), self._tensor(written)
        self.source, self.memory = self.source.rows(rows), self.memory[rows]
        positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        target = Tokens(ids, positions, torch.ones_like(ids))
        return self.model.logits(self.model.decode(target, self.memory, self.source)[:, -1])

    def _tensor(self, array: Ints) -> Tensor:
        return torch.as_tensor(array, device=self.memory.device)


class CachedStepper(Stepper):
    """Feeds the decoder only the newest tokens. The keys and values of the rest are kept."""

    def __init__(self, model: Transformer, source: Tokens) -> None:
        super().__init__(model, source)
        self.cache = KVCache()

    def logits(self, written: Ints, parents: Ints) -> Tensor:
        if not np.array_equal(parents, np.arange(len(self.source.ids))):
            rows = self._tensor(parents)
            self.source = self.source.rows(rows)
            self.cache.keep_rows(rows)
        newest = self._tensor(written[:, -1:])
        target = Tokens(
            newest, torch.full_like(newest, written.shape[1] - 1), torch.ones_like(newest)
        )
        # The memory is read at the first step only, when there is one row for each sentence.
        return self.model.logits(
            self.model.decode(target, self.memory, self.source, self.cache)[:, 0]
        )


def _encoded(model: Transformer, source: Tokens) -> Tensor:
    """A few rows at a time: they come sorted by length, so each group needs little padding."""
    count, width = source.ids.shape
    size = _ENCODED_AT_ONCE.get(source.ids.device.type, count)
    if count <= size or not model.can_pack:
        return model.encode(source)
    parts = []
    for start in range(0, count, size):
        rows = source.rows(slice(start, start + size))
        longest = int(rows.segment_ids.any(dim=0).sum())
        memory = model.encode(Tokens(*(each[:, :longest] for each in rows)))
        parts.append(torch.nn.functional.pad(memory, (0, 0, 0, width - longest)))
    return torch.cat(parts)
