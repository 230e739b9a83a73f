"""The two ends of the decoder as published models have them: its first input, and its output."""

import torch
from torch import Tensor, nn

from engine.config.schema import ModelConfig
from engine.model.kv_cache import KVCache
from engine.model.tokens import Tokens, VocabularySizes
from engine.model.transformer import Parts
from engine.model.variants import RemaskedTransformer
from engine.text.special_tokens import END, PAD, START

START_IDS = {"start": START, "pad": PAD, "end": END}


class PublishedTransformer(RemaskedTransformer):
    unused: Tensor

    def __init__(self, config: ModelConfig, sizes: VocabularySizes, parts: Parts) -> None:
        super().__init__(config, sizes, parts)
        usual_bias = config.bias and not config.tie_embeddings
        bias = usual_bias if config.output_bias is None else config.output_bias
        self.output = nn.Linear(config.d_model, sizes.target, bias)
        if config.output_is_tied:
            self.output.weight = self.target_embedding.table.weight
        # Where another token starts the decoder, START's row is a spare, and gets no probability.
        unused = torch.zeros(sizes.target)
        unused[START] = 0 if config.start_token == "start" else -1e4
        self.register_buffer("unused", unused, persistent=False)

    def decode(
        self, target: Tokens, memory: Tensor, source: Tokens, cache: KVCache | None = None
    ) -> Tensor:
        ids = target.ids.masked_fill(target.ids == START, START_IDS[self.config.start_token])
        return super().decode(target._replace(ids=ids), memory, source, cache)

    def logits(self, x: Tensor) -> Tensor:
        logits = super().logits(x)
        logits[..., START] += self.unused[START]
        return logits

    def output_map(self) -> tuple[Tensor, Tensor]:
        weight, bias = super().output_map()
        return weight, self.unused if bias is None else bias + self.unused
