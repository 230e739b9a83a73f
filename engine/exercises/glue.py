"""A Transformer made of a student's functions. This text begins the `parts` file of their run.

The classes hold the weights, under the names that the stock classes give them, and leave the
arithmetic to the functions in `own`. Those get contiguous tensors, as they did when checked.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from engine.config.schema import ModelConfig, TrainingConfig
from engine.model import transformer
from engine.model.own_parts import run_source
from engine.model.tokens import Tokens, as_mask, same_sentence
from engine.text.special_tokens import END, PAD, START

own = SimpleNamespace()


def load(file: str, functions: list[str], lines: list[str]) -> None:
    """Each file has its own namespace, so that their helpers cannot clash."""
    module = run_source(file, "".join(lines))
    vars(module)["print"] = lambda *_, **__: None  # it would print in every layer of every step
    vars(own).update({name: getattr(module, name) for name in functions})


class ScaledDotProduct(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Any:
        visible = (mask == 0).expand(*query.shape[:3], key.shape[2])
        result, weights = own.attention(*(x.contiguous() for x in (query, key, value, visible)))
        return result.to(query), weights


class MultiHeadAttention(transformer.MultiHeadAttention):
    def forward(
        self, x: Tensor, mask: Tensor, memory: Tensor | None = None, cache: object = None
    ) -> Tensor:
        memory = x if memory is None else memory
        projected = self.query(x), self.key(memory), self.value(memory)
        mixed, _ = self.attend(*(own.split_heads(y, self.heads).to(x) for y in projected), mask)
        return self.output(own.join_heads(mixed.contiguous()).to(x))


class Positions(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.table = cache(lambda length: own.positional_encoding(length, config.d_model).float())

    def forward(self, positions: Tensor) -> Tensor:
        return self.table(positions.shape[1]).to(positions.device)[positions]


class Norm(transformer.Norm):
    def forward(self, input: Tensor) -> Tensor:
        return own.layer_norm(input.contiguous(), self.weight, self.bias, self.eps).to(input)


class FeedForward(transformer.FeedForward):
    def forward(self, x: Tensor) -> Tensor:
        weights = []
        for linear in (self.expand, self.contract):
            bias = x.new_zeros(linear.out_features) if linear.bias is None else linear.bias
            weights += [linear.weight.T.contiguous(), bias]
        return own.feed_forward(x.contiguous(), *weights).to(x)


class Residual(transformer.Residual):
    def forward(self, x: Tensor, *context: Tensor, **options: Any) -> Tensor:
        def sublayer(y: Tensor) -> Tensor:
            return self.dropout(self.sublayer(y.to(x), *context, **options))

        residual = own.preln_residual if self.norm_first else own.fg_residual
        return residual(x.contiguous(), sublayer, self.norm).to(x)


class Transformer(transformer.Transformer):
    def decoder_mask(self, target: Tokens, dtype: torch.dtype, cache: object) -> Tensor:
        not_ahead = own.causal_mask(target.ids.shape[1]).to(target.ids.device, torch.bool)
        return as_mask(same_sentence(target, target) & not_ahead, dtype)

    def training_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        return own.smoothed_loss(logits[None], labels[None], smoothing, PAD) * len(labels)

    def rate_factor(self, step: int, config: TrainingConfig) -> float:
        return float(own.learning_rate(step, max(1, config.warmup), config.lr)) / config.lr

    def greedy_search(self, next_logits: Callable[[list[int]], Tensor], limit: int) -> list[int]:
        return [int(token) for token in own.greedy_search(next_logits, START, END, limit)]
