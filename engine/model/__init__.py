"""The models. Start with transformer.py."""

import torch

from engine.config.schema import ModelConfig
from engine.model.sentence_wide import SentenceWideTransformer
from engine.model.tokens import Tokens, VocabularySizes
from engine.model.transformer import Transformer

__all__ = ["Tokens", "Transformer", "VocabularySizes", "build_model", "count_parameters"]


def build_model(config: ModelConfig, sizes: VocabularySizes) -> Transformer:
    return (SentenceWideTransformer if config.slots else Transformer)(config, sizes)


def count_parameters(config: ModelConfig, sizes: VocabularySizes) -> int:
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build_model(config, sizes).parameters())
