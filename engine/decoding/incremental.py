"""Runs the decoder one token further for N hypotheses, a row each."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.fast.inference import encode_in_groups, fast_linear
from engine.fast.shared_cache import SharedCache, can_share
from engine.model import Tokens, Transformer
from engine.model.kv_cache import KVCache

_LARGE_BATCH = 1 << 17  # numbers in the encoder's output


class IncrementalDecoder:
    """With a cache, the decoder is fed only the newest tokens; without, all that is written."""

    def __init__(
        self, model: Transformer, sources: Sequence[Sequence[int]], cached: bool, beam: int
    ) -> None:
        self.model, self.device = model, next(model.parameters()).device
        self.source = Tokens.padded(sources, self.device)
        self.memory = encode_in_groups(model, self.source)
        self.cache = KVCache() if cached else None
        large = beam > 1 and self.memory.is_cpu and self.memory.numel() >= _LARGE_BATCH
        if cached and large and can_share(model):
            self.cache = SharedCache(len(sources))

    def log_probs(self, written: NDArray[np.int64], parents: NDArray[np.int64]) -> Tensor:
        """What may follow `written` (N, T), whose rows grew from the last call's `parents`."""
        if not np.array_equal(parents, np.arange(len(self.source.ids))):
            self._keep_rows(torch.as_tensor(parents, device=self.device))
        length = written.shape[1]
        first = 0 if self.cache is None else length - 1
        ids = torch.as_tensor(written[:, first:], device=self.device)
        positions = torch.arange(first, length, device=self.device).expand_as(ids)
        target = Tokens(ids, positions, torch.ones_like(ids))
        with fast_linear(ids, self.model.config.d_model**2):
            x = self.model.decode(target, self.memory, self.source, self.cache)[:, -1]  # (N, D)
        with fast_linear(x, self.model.sizes.target):
            log_probs = self.model.logits(x).float().log_softmax(dim=-1)  # (N, V)
        # Even a model that overflows must leave each sentence a hypothesis.
        return log_probs.nan_to_num_(nan=-1e9, neginf=-1e9)

    def _keep_rows(self, rows: Tensor) -> None:
        self.source = self.source.rows(rows)
        if self.cache is None:
            self.memory = self.memory[rows]
        else:  # it holds all that is needed of the memory
            self.cache.keep_rows(rows)
