"""A KV cache for large batches, where copying every hypothesis's row at each step is slow.

Most hypotheses can stay in the row that their parent had, and then nothing of theirs is copied.
Shapes are as in transformer.py; R rows and L places are reserved, of which N and T are in use.
"""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from engine.model.kv_cache import KeysAndValues, KVCache

_PLACES_AT_ONCE = 16


class InPlaceCache(KVCache):
    def __init__(self, sentences: int) -> None:
        super().__init__()
        self._sentences = list(range(sentences))  # which one each row translates
        self._written: dict[nn.Module, Tensor] = {}  # self-attention's, (2, R, H, L, K)
        self._read: dict[nn.Module, Tensor] = {}  # cross-attention's, (2, R, H, S, K)
        self._lengths: dict[nn.Module, int] = defaultdict(int)

    def extended(self, attention: nn.Module, key: Tensor, value: Tensor) -> KeysAndValues:
        count, heads, _, width = key.shape
        length, stored = self._lengths[attention], self._written.get(attention)
        if stored is None or stored.shape[3] == length:
            longer = key.new_empty(2, count, heads, length + _PLACES_AT_ONCE, width)
            if stored is not None:
                longer[:, :, :, :length] = stored[:, :count]
            stored = self._written[attention] = longer
        self.length = self._lengths[attention] = length + 1
        keys, values = stored[:, :count, :, : length + 1]
        keys[:, :, length:], values[:, :, length:] = key, value
        return keys, values

    def kept(self, attention: nn.Module, compute: Callable[[], KeysAndValues]) -> KeysAndValues:
        if attention not in self._read:
            self._read[attention] = torch.stack(compute())
        keys, values = self._read[attention][:, : len(self._sentences)]
        return keys, values

    def places(self, parents: list[int]) -> list[int]:
        """The row for each child of these rows: its parent's, or else one of its sentence's."""
        free: dict[int, set[int]] = defaultdict(set)
        for row, sentence in enumerate(self._sentences[: len(parents)]):
            free[sentence].add(row)
        places = [-1] * len(parents)
        for child, parent in enumerate(parents):
            if parent in (own := free[self._sentences[parent]]):
                own.remove(parent)
                places[child] = parent
        for child, parent in enumerate(parents):
            if places[child] < 0 and (own := free[self._sentences[parent]]):
                places[child] = own.pop()
        rest = iter(set(range(len(parents))) - set(places))
        return [next(rest) if place < 0 else place for place in places]

    def keep_rows(self, rows: Tensor) -> None:
        parents, before = rows.tolist(), self._sentences
        self._sentences = [before[parent] for parent in parents]
        moved = [row for row, parent in enumerate(parents) if row != parent]
        changed = [row for row in moved if before[row : row + 1] != [self._sentences[row]]]
        for entries, stale, end in (
            (self._written, moved, self.length),
            (self._read, changed, None),
        ):
            targets = torch.tensor(stale, dtype=torch.long)
            sources = rows[targets]
            for attention, stored in entries.items() if stale else ():
                if len(rows) > stored.shape[1]:  # with rows to spare, since beams widen by degrees
                    padded = nn.functional.pad(rows, (0, len(rows) // 4))
                    entries[attention] = stored.index_select(1, padded)
                else:
                    for used in stored[:, :, :, :end]:
                        used[targets] = used.index_select(0, sources)
