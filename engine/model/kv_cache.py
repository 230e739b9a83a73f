"""Keys and values kept between decoding steps, so that each token's are computed once."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

type KeysAndValues = tuple[Tensor, Tensor]  # each (B, H, S, K)


class KVCache:
    def __init__(self) -> None:
        self._entries: dict[nn.Module, KeysAndValues] = {}
        self.length = 0  # tokens so far

    def extended(self, attention: nn.Module, key: Tensor, value: Tensor) -> KeysAndValues:
        """Self-attention: the newest tokens join those before."""
        if attention in self._entries:
            old_key, old_value = self._entries[attention]
            key, value = torch.cat([old_key, key], dim=2), torch.cat([old_value, value], dim=2)
        self._entries[attention], self.length = (key, value), key.shape[2]
        return key, value

    def kept(self, attention: nn.Module, compute: Callable[[], KeysAndValues]) -> KeysAndValues:
        """Cross-attention: the source never changes."""
        if attention not in self._entries:
            key, value = compute()
            self._entries[attention] = key.contiguous(), value.contiguous()
        return self._entries[attention]

    def keep_rows(self, rows: Tensor) -> None:
        self._entries = {
            attention: (key.index_select(0, rows), value.index_select(0, rows))
            for attention, (key, value) in self._entries.items()
        }
