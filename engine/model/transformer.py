"""The encoder-decoder Transformer, top down. Sections are those of Vaswani et al. 2017.

Shapes: B rows, S source length, T target length, D width, H heads, K head width, V vocabulary.
A mask is added to attention scores: 0 where a query may look, hugely negative where it may not.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from engine.config.schema import LONGEST_SENTENCE, ModelConfig
from engine.model.kv_cache import KVCache
from engine.model.tokens import Tokens, VocabularySizes, causal_mask, sentence_mask


class Transformer(nn.Module):
    """Reads a source sentence, and predicts each target token from those before it (3.1)."""

    can_pack = True  # a row may hold several sentences, and any amount of padding
    can_cache = True  # a new token leaves the keys and values of those before it unchanged

    def __init__(self, config: ModelConfig, sizes: VocabularySizes) -> None:
        super().__init__()
        self.config, self.sizes = config, sizes
        self.source_embedding = Embedding(config, sizes.source)
        self.target_embedding = (
            self.source_embedding if config.tie_embeddings else Embedding(config, sizes.target)
        )
        self.encoder = nn.ModuleList(
            EncoderLayer(config, self.new_attention, self.new_feed_forward)
            for _ in range(config.encoder_layers)
        )
        self.decoder = nn.ModuleList(
            DecoderLayer(config, self.new_attention, self.new_feed_forward)
            for _ in range(config.decoder_layers)
        )
        self.encoder_norm = Residual.last_norm(config)
        self.decoder_norm = Residual.last_norm(config)
        self.output = (
            None if config.tie_embeddings else nn.Linear(config.d_model, sizes.target, config.bias)
        )
        self.initialize()

    def forward(self, source: Tokens, target: Tokens) -> Tensor:
        """Teacher forcing: `target` is the true translation, behind a start mark."""
        return self.decode(target, self.encode(source), source)  # (B, T, D)

    def encode(self, source: Tokens) -> Tensor:
        x = self.source_embedding(source)  # (B, S, D)
        mask = sentence_mask(source, source, x.dtype)
        for layer in self.encoder:
            x = layer(x, mask)
        return self.encoder_norm(x)

    def decode(
        self, target: Tokens, memory: Tensor, source: Tokens, cache: KVCache | None = None
    ) -> Tensor:
        """With a cache, `target` holds only each row's newest token, which may see all before."""
        x = self.target_embedding(target)  # (B, T, D)
        self_mask = x.new_zeros(()) if cache else causal_mask(target, x.dtype)
        cross_mask = sentence_mask(target, source, x.dtype)
        for layer in self.decoder:
            x = layer(x, memory, self_mask, cross_mask, cache)
        return self.decoder_norm(x)

    def logits(self, x: Tensor) -> Tensor:
        """How well each token of the target vocabulary would come next (3.4)."""
        return nn.functional.linear(x, *self.output_map())  # (..., V)

    def output_map(self) -> tuple[Tensor, Tensor | None]:
        if self.output is None:
            return self.target_embedding.table.weight, None
        return self.output.weight, self.output.bias

    def new_attention(self) -> nn.Module:
        return MultiHeadAttention(self.config)

    def new_feed_forward(self) -> nn.Module:
        return FeedForward(self.config, self.config.d_model, self.config.d_ff)

    def initialize(self) -> None:
        # Embeddings start at length 1 or so; linear maps keep PyTorch's own initialisation.
        for embedding in (self.source_embedding, self.target_embedding):
            nn.init.normal_(embedding.table.weight, std=self.config.d_model**-0.5)
        if self.config.weight_init == "xavier":
            for parameter in self.parameters():
                if parameter.ndim == 2:
                    nn.init.xavier_uniform_(parameter)


Factory = Callable[[], nn.Module]


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, attention: Factory, feed_forward: Factory) -> None:
        super().__init__()
        self.self_attention = Residual(config, attention())
        self.feed_forward = Residual(config, feed_forward())

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.self_attention(x, mask)
        return self.feed_forward(x)


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, attention: Factory, feed_forward: Factory) -> None:
        super().__init__()
        self.self_attention = Residual(config, attention())
        self.cross_attention = Residual(config, attention())
        self.feed_forward = Residual(config, feed_forward())

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        self_mask: Tensor,
        cross_mask: Tensor,
        cache: KVCache | None,
    ) -> Tensor:
        x = self.self_attention(x, self_mask, cache=cache)
        x = self.cross_attention(x, cross_mask, memory, cache=cache)
        return self.feed_forward(x)


class Residual(nn.Module):
    """A sublayer with its skip connection and norm: the one place where FG and PreLN differ."""

    def __init__(self, config: ModelConfig, sublayer: nn.Module) -> None:
        super().__init__()
        self.norm_first = config.arch == "preln"
        self.sublayer = sublayer
        self.norm = nn.LayerNorm(config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, *context: Tensor, **options: KVCache | None) -> Tensor:
        def f(x: Tensor) -> Tensor:
            return self.dropout(self.sublayer(x, *context, **options))

        if self.norm_first:
            return x + f(self.norm(x))  # PreLN: Xiong et al. 2020
        return self.norm(x + f(x))  # FG: Vaswani et al. 2017

    @staticmethod
    def last_norm(config: ModelConfig) -> nn.Module:
        """PreLN never normalises its running sum, so each of its stacks ends with one more norm."""
        return nn.LayerNorm(config.d_model) if config.arch == "preln" else nn.Identity()


class MultiHeadAttention(nn.Module):
    """Several heads attend side by side, each in its own K channels (3.2.2)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = nn.Linear(config.d_model, config.d_model, config.bias)
        self.key = nn.Linear(config.d_model, config.d_model, config.bias)
        self.value = nn.Linear(config.d_model, config.d_model, config.bias)
        self.attend: nn.Module = ScaledDotProduct(config)
        self.output = nn.Linear(config.d_model, config.d_model, config.bias)

    def forward(
        self, x: Tensor, mask: Tensor, memory: Tensor | None = None, cache: KVCache | None = None
    ) -> Tensor:
        """`x` looks at `memory` (cross-attention) or, without one, at itself."""
        query = split_heads(self.query(x), self.heads)  # (B, H, T, K)
        if cache is None:
            key, value = self.keys_and_values(x if memory is None else memory)  # (B, H, S, K)
        elif memory is None:
            key, value = cache.extended(self, *self.keys_and_values(x))
        else:
            key, value = cache.kept(self, lambda: self.keys_and_values(memory))
        mixed, _weights = self.attend(query, key, value, mask)
        return self.output(join_heads(mixed))  # (B, T, D)

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads)


class ScaledDotProduct(nn.Module):
    """Attention itself (3.2.1). A module of its own, so that a hook can watch every head."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.inner_dropout)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        products = query @ key.mT  # (B, H, T, S)
        # Sums of K products spread like sqrt(K); unscaled, they would saturate the softmax.
        scores = mask.add(products, alpha=1 / math.sqrt(key.shape[-1]))
        weights = scores.softmax(dim=-1)  # each row sums to 1
        return self.dropout(weights) @ value, weights  # (B, H, T, K)


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.view(*x.shape[:2], heads, -1).transpose(1, 2)  # (B, T, D) -> (B, H, T, K)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)  # (B, H, T, K) -> (B, T, D)


class FeedForward(nn.Module):
    """Two linear maps with a ReLU between, applied to each position alone (3.3)."""

    def __init__(self, config: ModelConfig, width: int, inner_width: int) -> None:
        super().__init__()
        self.expand = nn.Linear(width, inner_width, config.bias)
        self.dropout = nn.Dropout(config.inner_dropout)
        self.contract = nn.Linear(inner_width, width, config.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(self.expand(x).relu()))


class Embedding(nn.Module):
    """A token's learned vector, plus a fixed signal of its position (3.4, 3.5)."""

    positions: Tensor

    def __init__(self, config: ModelConfig, size: int) -> None:
        super().__init__()
        self.table = nn.Embedding(size, config.d_model)
        self.scale = math.sqrt(config.d_model)
        self.dropout = nn.Dropout(config.dropout)
        signal = positional_encoding(LONGEST_SENTENCE, config.d_model)
        self.register_buffer("positions", signal, persistent=False)

    def forward(self, tokens: Tokens) -> Tensor:
        x = self.table(tokens.ids) * self.scale
        return self.dropout(x + nn.functional.embedding(tokens.positions, self.positions))


def positional_encoding(length: int, d_model: int) -> Tensor:
    """Channels 2i and 2i+1 hold the sine and cosine of position / 10000^(2i/D)."""
    angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, d_model, 2) / d_model)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)  # (length, D)
