"""The encoder-decoder Transformer, top down. Sections are those of Vaswani et al. 2017.

Shapes: B rows, S source length, T target length, D width, H heads, K head width, V vocabulary.
A mask is added to attention scores: 0 where a query may look, hugely negative where it may not.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from engine.config.schema import LONGEST_SENTENCE, ModelConfig
from engine.model.kv_cache import KVCache
from engine.model.tokens import Tokens, VocabularySizes, causal_mask, sentence_mask


class Transformer(nn.Module):
    """Reads a source sentence, and predicts each target token from those before it (3.1)."""

    can_pack = True  # a row may hold several sentences, and any amount of padding
    can_cache = True  # a new token leaves the keys and values of those before it unchanged

    def __init__(
        self, config: ModelConfig, sizes: VocabularySizes, parts: "Parts | None" = None
    ) -> None:
        super().__init__()
        self.config, self.sizes = config, sizes
        parts = parts or Parts()
        self.source_embedding = Embedding(config, sizes.source, parts)
        self.target_embedding = (
            self.source_embedding
            if config.tie_embeddings
            else Embedding(config, sizes.target, parts)
        )
        self.encoder = nn.ModuleList(
            EncoderLayer(config, parts) for _ in range(config.encoder_layers)
        )
        self.decoder = nn.ModuleList(
            DecoderLayer(config, parts) for _ in range(config.decoder_layers)
        )
        # PreLN never normalises its running sum, so each of its stacks ends with one more norm.
        last_norm = parts.Norm if config.arch == "preln" else nn.Identity
        self.encoder_norm, self.decoder_norm = last_norm(config), last_norm(config)
        self.output = (
            None if config.tie_embeddings else nn.Linear(config.d_model, sizes.target, config.bias)
        )
        self.initialize()

    def forward(self, source: Tokens, target: Tokens) -> Tensor:
        """Teacher forcing: `target` is the true translation, behind a start token."""
        return self.decode(target, self.encode(source), source)  # (B, T, D)

    def encode(self, source: Tokens) -> Tensor:
        x = self.source_embedding(source)  # (B, S, D)
        mask = self.encoder_mask(source, x.dtype)
        for layer in self.encoder:
            x = layer(x, mask)
        return self.encoder_norm(x)

    def decode(
        self, target: Tokens, memory: Tensor, source: Tokens, cache: KVCache | None = None
    ) -> Tensor:
        """With a cache, `target` holds only each row's newest token."""
        x = self.target_embedding(target)  # (B, T, D)
        self_mask = self.decoder_mask(target, x.dtype, cache)
        cross_mask = sentence_mask(target, source, x.dtype)
        for layer in self.decoder:
            x = layer(x, memory, self_mask, cross_mask, cache)
        return self.decoder_norm(x)

    def encoder_mask(self, source: Tokens, dtype: torch.dtype) -> Tensor:
        return sentence_mask(source, source, dtype)

    def decoder_mask(self, target: Tokens, dtype: torch.dtype, cache: KVCache | None) -> Tensor:
        """The newest token may see all that are in the cache, so it has nothing to hide."""
        return target.ids.new_zeros((), dtype=dtype) if cache else causal_mask(target, dtype)

    def logits(self, x: Tensor) -> Tensor:
        """How well each token of the target vocabulary would come next (3.4)."""
        if self.output is not None:
            return self.output(x)
        return nn.functional.linear(x, *self.output_map())  # (..., V)

    def output_map(self) -> tuple[Tensor, Tensor | None]:
        if self.output is None:
            return self.target_embedding.table.weight, None
        return self.output.weight, self.output.bias

    def as_read(self, source: Tokens, target: Tokens) -> tuple[Tensor, Tensor, int]:
        """To label maps: the ids that each stack attends to, and the first place that predicts."""
        return source.ids, target.ids, 0

    def initialize(self) -> None:
        # Embeddings start at length 1 or so; linear maps keep PyTorch's own initialisation.
        for embedding in (self.source_embedding, self.target_embedding):
            nn.init.normal_(embedding.table.weight, std=self.config.d_model**-0.5)
        if self.config.weight_init == "xavier":
            for parameter in self.parameters():
                if parameter.ndim == 2:
                    nn.init.xavier_uniform_(parameter)


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, parts: "Parts") -> None:
        super().__init__()
        self.self_attention = parts.attention_block(config)
        self.feed_forward = parts.feed_forward_block(config)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.self_attention(x, mask)
        return self.feed_forward(x)


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig, parts: "Parts") -> None:
        super().__init__()
        self.self_attention = parts.attention_block(config)
        self.cross_attention = parts.attention_block(config)
        self.feed_forward = parts.feed_forward_block(config)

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

    def __init__(self, config: ModelConfig, sublayer: nn.Module, norm: nn.Module) -> None:
        super().__init__()
        self.norm_first = config.arch == "preln"
        self.sublayer, self.norm = sublayer, norm
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, *context: Tensor, **options: KVCache | None) -> Tensor:
        def f(x: Tensor) -> Tensor:
            return self.dropout(self.sublayer(x, *context, **options))

        if self.norm_first:
            return x + f(self.norm(x))  # PreLN: Xiong et al. 2020
        return self.norm(x + f(x))  # FG: Vaswani et al. 2017


class Norm(nn.LayerNorm):
    """Gives each token's vector mean 0 and variance 1, then a learned gain and bias."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.d_model)


class MultiHeadAttention(nn.Module):
    """Several heads attend side by side, each in its own K channels (3.2.2)."""

    def __init__(self, config: ModelConfig, attend: nn.Module) -> None:
        super().__init__()
        self.heads = config.heads
        width = config.heads * config.head_width  # D, in the paper
        self.query = nn.Linear(config.d_model, width, config.bias)
        self.key = nn.Linear(config.d_model, width, config.bias)
        self.value = nn.Linear(config.d_model, width, config.bias)
        self.attend = attend
        self.output = nn.Linear(width, config.d_model, config.bias)

    def forward(
        self, x: Tensor, mask: Tensor, memory: Tensor | None = None, cache: KVCache | None = None
    ) -> Tensor:
        """`x` looks at `memory` (cross-attention) or, without one, at itself."""
        query, key, value = self.project(x, memory, cache)  # (B, H, T, K), and twice (B, H, S, K)
        mixed, _weights = self.attend(query, key, value, mask)
        return self.output(join_heads(mixed))  # (B, T, D)

    def project(
        self, x: Tensor, memory: Tensor | None, cache: KVCache | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        query = split_heads(self.query(x), self.heads)
        if cache is None:
            return query, *self.keys_and_values(x if memory is None else memory)
        if memory is None:
            return query, *cache.extended(self, *self.keys_and_values(x))
        return query, *cache.kept(self, lambda: self.keys_and_values(memory))

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads)


class ScaledDotProduct(nn.Module):
    """Attention itself (3.2.1). A module of its own, so that a hook can watch every head."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.scale = 1 / math.sqrt(config.head_width)
        self.dropout = nn.Dropout(config.inner_dropout)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        products = query @ key.mT  # (B, H, T, S)
        # Sums of K products spread like sqrt(K); unscaled, they would saturate the softmax.
        scores = mask.add(products, alpha=self.scale)  # mask + products / sqrt(K)
        weights = scores.softmax(dim=-1)  # each row sums to 1
        return self.dropout(weights) @ value, weights  # (B, H, T, K)


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.view(*x.shape[:2], heads, -1).transpose(1, 2)  # (B, T, D) -> (B, H, T, K)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)  # (B, H, T, K) -> (B, T, D)


class FeedForward(nn.Module):
    """Two linear maps with a ReLU between, applied to each position alone (3.3)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.expand = nn.Linear(config.d_model, config.d_ff, config.bias)
        self.activation: Callable[[Tensor], Tensor] = torch.relu
        self.dropout = nn.Dropout(config.inner_dropout)
        self.contract = nn.Linear(config.d_ff, config.d_model, config.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(self.activation(self.expand(x))))


class Embedding(nn.Module):
    """A token's learned vector, plus a signal of its position (3.4)."""

    def __init__(self, config: ModelConfig, size: int, parts: "Parts") -> None:
        super().__init__()
        self.table = nn.Embedding(size, config.d_model)
        self.scale = math.sqrt(config.d_model)
        self.positions = parts.Positions(config)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, tokens: Tokens) -> Tensor:
        x = self.table(tokens.ids) * self.scale
        return self.dropout(x + self.positions(tokens.positions))


class Positions(nn.Module):
    """A fixed vector for each position (3.5)."""

    signal: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        signal = positional_encoding(LONGEST_SENTENCE, config.d_model)
        self.register_buffer("signal", signal, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        return nn.functional.embedding(positions, self.signal)  # (B, T) -> (B, T, D)


def positional_encoding(length: int, d_model: int) -> Tensor:
    """Channels 2i and 2i+1 hold the sine and cosine of position / 10000^(2i/D)."""
    angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, d_model, 2) / d_model)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)  # (length, D)


class Parts(NamedTuple):
    """The classes that a model is built from: the paper's, unless others are given."""

    Positions: Callable[..., nn.Module] = Positions
    ScaledDotProduct: Callable[..., nn.Module] = ScaledDotProduct
    MultiHeadAttention: Callable[..., nn.Module] = MultiHeadAttention
    FeedForward: Callable[..., nn.Module] = FeedForward
    Norm: Callable[..., nn.Module] = Norm
    Residual: Callable[..., nn.Module] = Residual

    def attention_block(self, config: ModelConfig) -> nn.Module:
        attention = self.MultiHeadAttention(config, self.ScaledDotProduct(config))
        return self.Residual(config, attention, self.Norm(config))

    def feed_forward_block(self, config: ModelConfig) -> nn.Module:
        return self.Residual(config, self.FeedForward(config), self.Norm(config))
