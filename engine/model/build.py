"""From settings to a model."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from engine.config.schema import ModelConfig
from engine.errors import UserError
from engine.model.own_parts import mistakes_shown, own_parts, try_out
from engine.model.published import PublishedTransformer
from engine.model.sentence_wide import SentenceWideTransformer
from engine.model.tokens import VocabularySizes
from engine.model.transformer import Parts, Transformer
from engine.model.variants import RemaskedTransformer, chosen_parts


def build_model(config: ModelConfig, sizes: VocabularySizes, code: str = "") -> Transformer:
    """`code` is the text of the file that `config.parts` names."""
    if config.slots:
        return SentenceWideTransformer(config, sizes)
    kind, chosen = _kind(config), chosen_parts(config)
    if not config.parts:
        return kind(config, sizes, Parts(**chosen))
    with mistakes_shown(config.parts, anywhere=True):
        own = own_parts(config.parts, code)
        if both := own.keys() & chosen.keys():
            raise UserError(f"{config.parts} and a setting both replace {min(both)}. Drop one.")
        if "Transformer" in own:  # its methods come first, and then those that the settings need
            kind = type("Transformer", (own.pop("Transformer"), kind), {})
        model = kind(config, sizes, Parts(**chosen, **own))
        # A part may mix neighbouring positions or count them, so both shortcuts could be wrong.
        model.can_pack = model.can_cache = False
        try_out(model)
    return model.train()


def _kind(config: ModelConfig) -> type[Transformer]:
    if (config.tie_output, config.output_bias, config.start_token) != (None, None, "start"):
        return PublishedTransformer
    if config.positions == "relative" or not config.causal_mask:
        return RemaskedTransformer
    return Transformer


def count_parameters(config: ModelConfig, sizes: VocabularySizes, code: str = "") -> int:
    with torch.device("cpu" if config.parts else "meta"):
        model = build_model(config, sizes, code)
    return sum(parameter.numel() for parameter in model.parameters())


class SkippingInit(TorchFunctionMode):
    """Drawing weights that are about to be overwritten would double the time to open a model."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})
