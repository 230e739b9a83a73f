"""What the settings can put in place of the paper's parts. Shapes are as in transformer.py."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from engine.config.schema import LONGEST_SENTENCE, ModelConfig
from engine.model.kv_cache import KVCache
from engine.model.tokens import Tokens, VocabularySizes, sentence_mask
from engine.model.transformer import (
    FeedForward,
    MultiHeadAttention,
    Parts,
    Positions,
    Residual,
    ScaledDotProduct,
    Transformer,
    positional_encoding,
)

_LONGEST_ROW = 4 * LONGEST_SENTENCE  # packed rows hold several sentences
_GELU = nn.functional.gelu
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": _GELU,
    "silu": nn.functional.silu,
    "swiglu": nn.functional.silu,
    "geglu": partial(_GELU, approximate="tanh"),  # as T5 has it
}


def chosen_parts(config: ModelConfig) -> dict[str, Callable[..., nn.Module]]:
    """The fields of `Parts` that these settings change."""
    parts: dict[str, Callable[..., nn.Module]] = {}
    if config.positions != "sinusoidal":
        parts["Positions"] = {"learned": LearnedPositions, "fairseq": FairseqPositions}.get(
            config.positions, NoPositions
        )
    if config.positions == "rotary":
        parts["MultiHeadAttention"] = RotaryAttention
    if config.norm != "layer":
        parts["Norm"] = RMSNorm if config.norm == "rms" else nn.Identity
    if config.activation != "relu":
        gated = config.activation.endswith("glu")
        parts["FeedForward"] = GatedFeedForward if gated else SmoothFeedForward
    if not config.residuals:
        parts["Residual"] = NoResidual
    if not config.attention_scaling:
        parts["ScaledDotProduct"] = UnscaledDotProduct
    return parts


class RemaskedTransformer(Transformer):
    """For the two settings that act through the masks: relative positions, and no causal mask."""

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, parts: Parts) -> None:
        super().__init__(config, sizes, parts)
        self.can_cache = config.causal_mask
        self.encoder_bias = self.decoder_bias = None
        if config.positions == "relative":
            self.encoder_bias = RelativeBias(config, both_ways=True)
            self.decoder_bias = RelativeBias(config, both_ways=not config.causal_mask)

    def encoder_mask(self, source: Tokens, dtype: torch.dtype) -> Tensor:
        mask, length = super().encoder_mask(source, dtype), source.ids.shape[1]
        return mask + self.encoder_bias(length, length) if self.encoder_bias else mask

    def decoder_mask(self, target: Tokens, dtype: torch.dtype, cache: KVCache | None) -> Tensor:
        if self.config.causal_mask:
            mask = super().decoder_mask(target, dtype, cache)
        else:  # in training, each position can now read its answer from the next one
            mask = sentence_mask(target, target, dtype)
        queries = target.ids.shape[1]
        keys = queries + (cache.length if cache else 0)
        return mask + self.decoder_bias(queries, keys) if self.decoder_bias else mask


class RelativeBias(nn.Module):
    """A learned score for each head and distance, shared by a stack (T5: Raffel et al. 2020)."""

    BUCKETS, FARTHEST = 32, 128
    buckets: Tensor

    def __init__(self, config: ModelConfig, both_ways: bool) -> None:
        super().__init__()
        self.table = nn.Embedding(self.BUCKETS, config.heads)
        # Near distances have a bucket each. Far ones share them, on a logarithmic scale.
        offset = torch.arange(-self.FARTHEST, self.FARTHEST + 1)  # of the key from the query
        count = self.BUCKETS // 2 if both_ways else self.BUCKETS
        distance, near = offset.abs() if both_ways else (-offset).clamp(min=0), count // 2
        far = near + ((distance / near).log() / math.log(self.FARTHEST / near) * near).long()
        buckets = torch.where(distance < near, distance, far.clamp(max=count - 1))
        self.register_buffer("buckets", buckets + count * both_ways * (offset > 0), False)

        # Each head starts out looking at a neighbour, which a short run would be slow to learn.
        heads = torch.arange(config.heads)
        neighbour = torch.tensor([-1, 1, -2, 2] if both_ways else [-1, -2, -1, -3])[heads % 4]
        sharpness = torch.tensor([3.0, 3.0, 1.2, 1.2])[heads % 4]
        away = (offset if both_ways else offset.clamp(max=0))[:, None] - neighbour
        scores = -sharpness * away.abs().log1p()  # (offsets, H)
        with torch.no_grad():
            of_bucket = self.buckets[:, None].expand_as(scores)
            self.table.weight.scatter_reduce_(0, of_bucket, scores, "amax", include_self=False)

    def forward(self, queries: int, keys: int) -> Tensor:
        """The queries are the last of the keys. A sentence is in one piece, so packing is safe."""
        columns = torch.arange(keys, device=self.buckets.device)
        offset = (columns - columns[keys - queries :, None]).clamp(-self.FARTHEST, self.FARTHEST)
        bias = self.table(self.buckets[offset + self.FARTHEST])  # (T, S, H)
        return bias.permute(2, 0, 1).contiguous()[None]  # (1, H, T, S)


class RotaryAttention(MultiHeadAttention):
    """Turns queries and keys by their positions, so that a score depends on the distance between
    the two (Su et al. 2021). Cross-attention has no such distance, and is left alone.
    """

    waves: Tensor

    def __init__(self, config: ModelConfig, attend: nn.Module) -> None:
        super().__init__(config, attend)
        signal = positional_encoding(_LONGEST_ROW, config.head_width)
        sin, cos = signal[:, 0::2], signal[:, 1::2]
        waves = torch.stack([torch.cat([cos, cos], dim=1), torch.cat([-sin, sin], dim=1)])
        self.register_buffer("waves", waves, persistent=False)  # (2, length, K)

    def project(
        self, x: Tensor, memory: Tensor | None, cache: KVCache | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = super().project(x, memory, cache)
        if memory is not None:
            return query, key, value
        return self.rotated(query, key.shape[2]), self.rotated(key, key.shape[2]), value

    def rotated(self, x: Tensor, end: int) -> Tensor:
        """Channels i and i + K/2 are one point in a plane. The last token is at `end` - 1."""
        cos, sin = self.waves[:, end - x.shape[2] : end]
        return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, dims=-1), sin)


class LearnedPositions(nn.Embedding):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(LONGEST_SENTENCE, config.d_model)
        nn.init.normal_(self.weight, std=0.5)  # about as loud as the sinusoids


class FairseqPositions(Positions):
    """NLLB's sinusoids count from 2, and their slowest wave is exactly 10000 times the fastest."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        half = config.d_model // 2
        rates = (torch.arange(half) * -(math.log(10_000) / (half - 1))).exp()
        angles = torch.arange(2, 2 + LONGEST_SENTENCE)[:, None] * rates
        self.signal = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class NoPositions(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, positions: Tensor) -> int:
        return 0


class RMSNorm(nn.RMSNorm):
    """LayerNorm without the mean and the bias (Zhang and Sennrich 2019)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.d_model, eps=1e-6)


class SmoothFeedForward(FeedForward):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.activation = _ACTIVATIONS[config.activation]


class GatedFeedForward(SmoothFeedForward):
    """A third map decides how much of each inner channel passes (Shazeer 2020)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.gate = nn.Linear(config.d_model, config.d_ff, config.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.dropout(self.activation(self.gate(x)) * self.expand(x)))


class NoResidual(Residual):
    def forward(self, x: Tensor, *context: Tensor, **options: KVCache | None) -> Tensor:
        x = self.norm(x) if self.norm_first else x
        x = self.dropout(self.sublayer(x, *context, **options))
        return x if self.norm_first else self.norm(x)


class UnscaledDotProduct(ScaledDotProduct):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.scale = 1.0
