"""DLStudio's Transformer, whose linear maps see a whole sentence at once.

A sentence fills L slots: a start token, its words, then end tokens. Layers, residuals and attention
itself are those of transformer.py. Shapes are as there; P counts the prefixes in a batch.
"""

from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from engine.config.schema import ModelConfig
from engine.model.kv_cache import KVCache
from engine.model.tokens import Tokens, VocabularySizes
from engine.model.transformer import (
    FeedForward,
    Parts,
    Transformer,
    join_heads,
    split_heads,
)
from engine.text.special_tokens import END, PAD, START


class SentenceWideTransformer(Transformer):
    """Takes one sentence a row, and has no use for a cache: a new word changes every slot."""

    can_pack = can_cache = False

    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        parts = Parts(MultiHeadAttention=SentenceWideAttention, FeedForward=SentenceWideFeedForward)
        super().__init__(config, sizes, parts)

    def encode(self, source: Tokens) -> Tensor:
        x = self.source_embedding(self._source_in_slots(source))
        for layer in self.encoder:
            x = layer(x, x.new_zeros(()))
        return self.encoder_norm(x)  # (B, L, D)

    def decode(
        self, target: Tokens, memory: Tensor, source: Tokens, cache: KVCache | None = None
    ) -> Tensor:
        """The maps mix positions, so no mask can hide the future: it has to be absent.

        To predict slot t, the slots from t on are zeroed, the decoder runs, and slot t is read.
        Every such prefix of every sentence is a row of one batch.
        """
        rows, last_known = target.segment_ids.nonzero(as_tuple=True)  # (P,)
        slots = self._in_slots(target.ids)
        known = slots.positions[rows] <= last_known[:, None]  # (P, L)
        x = self.target_embedding(slots)[rows] * known[..., None]  # (P, L, D)
        no_mask = x.new_zeros(())
        for layer in self.decoder:
            x = layer(x, SharedMemory(memory, rows), no_mask, no_mask, None)
        predicted = self.decoder_norm(x[torch.arange(len(x)), last_known + 1])  # (P, D)
        output = x.new_zeros(*target.ids.shape, x.shape[-1])
        return output.index_put((rows, last_known), predicted)  # (B, T, D)

    def as_read(self, source: Tokens, target: Tokens) -> tuple[Tensor, Tensor, int]:
        return self._source_in_slots(source).ids, self._in_slots(target.ids).ids, 1

    def _source_in_slots(self, source: Tokens) -> Tokens:
        return self._in_slots(nn.functional.pad(source.ids, (1, 0), value=START))

    def _in_slots(self, ids: Tensor) -> Tokens:
        spare = slot_count(self.config) - ids.shape[1]
        ids = nn.functional.pad(ids.masked_fill(ids == PAD, END), (0, spare), value=END)
        positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        return Tokens(ids, positions, torch.ones_like(ids))


class SharedMemory(NamedTuple):
    sentences: Tensor  # (B, L, D), the encoder's output
    rows: Tensor  # (P,), which of them each prefix translates


class SentenceWideAttention(nn.Module):
    """Each head maps its own K channels of all L slots; heads are joined with no output map."""

    def __init__(self, config: ModelConfig, attend: nn.Module) -> None:
        super().__init__()
        self.query = PerHeadMap(config)
        self.key = PerHeadMap(config)
        self.value = PerHeadMap(config)
        self.attend = attend

    def forward(
        self, x: Tensor, mask: Tensor, memory: SharedMemory | None = None, cache: None = None
    ) -> Tensor:
        if memory is None:
            key, value = self.key(x), self.value(x)
        else:
            key = self.key(memory.sentences).index_select(0, memory.rows)
            value = self.value(memory.sentences).index_select(0, memory.rows)
        mixed, _weights = self.attend(self.query(x), key, value, mask)
        return join_heads(mixed)


class PerHeadMap(nn.ModuleList):
    def __init__(self, config: ModelConfig) -> None:
        width = slot_count(config) * config.d_model // config.heads
        super().__init__(nn.Linear(width, width, config.bias) for _ in range(config.heads))

    def forward(self, x: Tensor) -> Tensor:
        shares = split_heads(x, len(self)).unbind(dim=1)  # H of (B, L, K)
        mapped = [
            linear(share.flatten(1)).view(share.shape)
            for linear, share in zip(self, shares, strict=True)
        ]
        return torch.stack(mapped, dim=1)  # (B, H, L, K)


class SentenceWideFeedForward(FeedForward):
    def __init__(self, config: ModelConfig) -> None:
        slots = slot_count(config)
        super().__init__(replace(config, d_model=slots * config.d_model, d_ff=slots * config.d_ff))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(1)).view_as(x)


def slot_count(config: ModelConfig) -> int:
    assert config.slots is not None
    return config.slots
