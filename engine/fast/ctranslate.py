"""Our model as CTranslate2 describes one, for int8 translation and for export."""

from typing import Any

import numpy as np
import torch
from ctranslate2.specs import (
    Activation,
    TransformerDecoderSpec,
    TransformerEncoderSpec,
    TransformerSpec,
)
from torch import Tensor, nn

from engine.config.schema import LONGEST_SENTENCE, ModelConfig
from engine.errors import UserError
from engine.model import Transformer
from engine.model.published import START_IDS

_ACTIVATIONS = {
    "relu": Activation.RELU,
    "gelu": Activation.GELU,
    "silu": Activation.SWISH,
    "swiglu": Activation.SWISH,
    "geglu": Activation.GELUTanh,
}
_INEXPRESSIBLE = ("norm=none", "residuals=", "causal_mask=", "parts=")

type Spec = Any  # CTranslate2's nested descriptions of layers, which have no types


def require_expressible(config: ModelConfig, remedy: str) -> None:
    obstacles = [setting for setting in config.departures() if setting.startswith(_INEXPRESSIBLE)]
    if config.slots:
        obstacles.append("the sentence-wide layers of the dlstudio presets")
    if obstacles:
        raise UserError(f"CTranslate2 cannot express {' or '.join(obstacles)}. {remedy}")


def convert(
    model: Transformer, source: list[str], target: list[str], quantization: str | None = None
) -> Spec:
    """`source` and `target` name the tokens of each vocabulary. The result is ready to `save`."""
    spec = _spec(model.requires_grad_(False))
    spec.register_source_vocabulary(source)
    spec.register_target_vocabulary(target)
    spec.config.decoder_start_token = target[START_IDS[model.config.start_token]]
    spec.validate()
    spec.optimize(quantization)  # also stores tied embeddings once
    return spec


def prevent_overflow(spec: Spec) -> None:
    """Give up a bit of each int8 weight, if this CPU needs that.

    An x86 CPU without VNNI adds pairs of products in 16 bits, and clips what does not fit. That
    loses three times as much as the bit does. PyTorch calls this remedy `reduce_range`.
    """
    cpu = torch.cpu.get_capabilities()
    if not cpu.get("avx2") or cpu.get("avx_vnni") or cpu.get("avx512_vnni"):
        return
    factor, variables = np.float32(63 / 127), spec.variables()
    for name, weight in variables.items():
        # A tied weight's second use is only a name.
        if name.endswith("/weight") and not isinstance(weight, str) and weight.dtype == "int8":
            weight.array = np.rint(weight.array * factor).astype(np.int8)
            variables[f"{name}_scale"].array *= factor


def _spec(model: Transformer) -> Spec:
    config = model.config
    pre_norm, relative = config.arch == "preln", config.positions == "relative"
    options = {
        "num_heads": config.heads,
        "pre_norm": pre_norm,
        "activation": _ACTIVATIONS[config.activation],
        "ffn_glu": config.activation.endswith("glu"),
        "rms_norm": config.norm == "rms",
        "relative_attention_bias": relative,
        "rotary_dim": 0 if config.positions == "rotary" else None,  # 0 turns every channel
        "rotary_interleave": False,
    }
    spec = TransformerSpec(
        TransformerEncoderSpec(config.encoder_layers, **options),
        TransformerDecoderSpec(config.decoder_layers, **options),
    )
    spec.config.layer_norm_epsilon = 1e-6 if config.norm == "rms" else 1e-5  # as in the model

    spec.encoder.embeddings[0].weight = model.source_embedding.table.weight
    spec.decoder.embeddings.weight = model.target_embedding.table.weight
    for stack, embedding, name in (
        (spec.encoder, model.source_embedding, "encoder_bias"),
        (spec.decoder, model.target_embedding, "decoder_bias"),
    ):
        # CTranslate2's own signal puts all the sines before the cosines; ours alternates them.
        if hasattr(stack, "position_encodings"):
            signal = embedding.positions(torch.arange(LONGEST_SENTENCE))
            stack.position_encodings.encodings = (
                torch.zeros(LONGEST_SENTENCE, config.d_model) + signal
            )
        for layer in stack.layer if relative else []:
            bias = getattr(model, name)
            layer.self_attention.relative_attention_bias = bias.table.weight
            layer.self_attention.relative_attention_max_distance = np.int32(bias.FARTHEST)
    _set_weights(spec.decoder.projection, *model.output_map())
    if pre_norm:
        _set_norm(spec.encoder.layer_norm, model.encoder_norm)
        _set_norm(spec.decoder.layer_norm, model.decoder_norm)

    for theirs, ours in zip(spec.encoder.layer, model.encoder, strict=True):
        _set_layer(theirs, ours)
    for theirs, ours in zip(spec.decoder.layer, model.decoder, strict=True):
        _set_layer(theirs, ours)
        _set_attention(theirs.attention, ours.cross_attention, "query", "key value", "output")
    return spec


def _set_layer(spec: Spec, layer: Any) -> None:
    _set_attention(spec.self_attention, layer.self_attention, "query key value", "output")
    _set_norm(spec.ffn.layer_norm, layer.feed_forward.norm)
    feed_forward = layer.feed_forward.sublayer
    _set_linear(spec.ffn.linear_0, [getattr(feed_forward, "gate", feed_forward.expand)])
    if hasattr(feed_forward, "gate"):
        _set_linear(spec.ffn.linear_0_noact, [feed_forward.expand])
    _set_linear(spec.ffn.linear_1, [feed_forward.contract])


def _set_attention(spec: Spec, residual: Any, *groups: str) -> None:
    """Each of `groups` names maps that read the same input, which CTranslate2 joins into one."""
    _set_norm(spec.layer_norm, residual.norm)
    spec.queries_scale = np.float32(residual.sublayer.attend.scale)
    for joined, names in zip(spec.linear, groups, strict=True):
        _set_linear(joined, [getattr(residual.sublayer, name) for name in names.split()])


def _set_linear(spec: Spec, maps: list[nn.Linear]) -> None:
    biases = [each.bias for each in maps if each.bias is not None]
    weight = torch.cat([each.weight for each in maps])
    _set_weights(spec, weight, torch.cat([*biases]) if biases else None)


def _set_weights(spec: Spec, weight: Tensor, bias: Tensor | None) -> None:
    spec.weight = weight
    if bias is not None:
        spec.bias = bias


def _set_norm(spec: Spec, norm: nn.Module) -> None:
    spec.gamma = norm.weight
    if isinstance(norm, nn.LayerNorm):
        spec.beta = norm.bias
