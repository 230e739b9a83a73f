"""A KV cache in which a sentence's hypotheses share its cross-attention keys and values.

The plain one copies them for every hypothesis at every step. Shapes are as in transformer.py, with
N hypotheses of B sentences, and at most W of any one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from engine.model.kv_cache import KeysAndValues, KVCache
from engine.model.transformer import ScaledDotProduct


def can_share(model: nn.Module) -> bool:
    """Attention that someone has put in may do more with keys and values than multiply by them."""
    attends = [module for name, module in model.named_modules() if name.endswith(".attend")]
    return all(type(module).forward is ScaledDotProduct.forward for module in attends)


class SharedCache(KVCache):
    """Each sentence's hypotheses must be in neighbouring rows, and the sentences stay in order."""

    def __init__(self, sentences: int) -> None:
        super().__init__()
        self._shared: dict[nn.Module, list[Tensor]] = {}
        self._stored = sentences
        self._sentences = torch.arange(sentences)  # (N,), which one each hypothesis translates
        self._places, self._width = torch.zeros_like(self._sentences), 1  # in its sentence's beam

    def kept(self, attention: nn.Module, compute: Callable[[], KeysAndValues]) -> Any:
        if attention not in self._shared:
            self._shared[attention] = [each.contiguous() for each in compute()]
        where = self._sentences, self._places, self._width
        return [_SharedRows(each, *where) for each in self._shared[attention]]

    def keep_rows(self, rows: Tensor) -> None:
        super().keep_rows(rows)
        self._sentences = self._sentences[rows]
        left, renumbered = self._sentences.unique(return_inverse=True)
        if len(left) < 0.7 * self._stored:  # finished sentences are dropped, many at a time
            for stored in self._shared.values():
                stored[:] = [each.index_select(0, left) for each in stored]
            self._sentences, self._stored = renumbered, len(left)
        self._places = torch.arange(len(rows)) - torch.searchsorted(renumbered, renumbered)
        self._width = int(self._places.max()) + 1


@dataclass(frozen=True)
class _SharedRows:
    """Acts as `stored[sentences]` does on the right of a matrix product, without making it."""

    stored: Tensor  # (B, H, S, K)
    sentences: Tensor
    places: Tensor
    width: int

    @property
    def mT(self) -> "_SharedRows":
        return replace(self, stored=self.stored.mT)

    def __getattr__(self, name: str) -> Any:
        """For a hook that looks at it."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.stored[self.sentences], name)

    def __rmatmul__(self, x: Tensor) -> Tensor:
        beams = x.new_zeros(*self.stored.shape[:2], self.width, x.shape[3])  # (B, H, W, K)
        beams[self.sentences, :, self.places] = x[:, :, 0]
        return (beams @ self.stored)[self.sentences, :, self.places, None]  # (N, H, 1, S)
