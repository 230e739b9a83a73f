"""How each family's config.json and tensor names correspond to ours.

OPUS-MT (Marian) is our FG, and NLLB (M2M-100) and Pegasus are our PreLN. T5 is PreLN with RMS
norms and relative positions.
"""

import math
import re
from pathlib import Path
from typing import Any, Protocol

from engine.config.schema import LONGEST_SENTENCE, ModelConfig, Settings
from engine.errors import UserError
from engine.system.files import read_json

Json = dict[str, Any]
TABLES = "source_embedding.table.weight", "target_embedding.table.weight", "output.weight"


class Family(Protocol):
    sines_first: bool  # its positions are all the sines, then all the cosines; ours alternate
    shared: str  # its name for the table that is tied

    def settings(self, config: Json) -> Settings:
        """The model's shape, apart from which tables are tied."""

    def config(self, model: ModelConfig, kind: str) -> Json:
        """The reverse of `settings`, for an export."""

    def scales(self, config: Json) -> tuple[float, float]:
        """What it multiplies the embeddings by, and the decoder's output."""

    def name(self, ours: str, config: Json) -> str:
        """Its name for one of our tensors."""


def read_config(folder: Path, name: str) -> Json:
    config = read_json(folder / "config.json", Json)
    if config is None:
        raise UserError(f"{name} has no config.json, so it is not a model that can be opened.")
    return config


def family_of(config: Json, name: str) -> Family:
    kind = config.get("model_type")
    if config.get("quantization_config"):
        raise UserError(f"{name} is quantised, which cannot be opened. Name the original model.")
    if kind in ("t5", "mt5"):
        return T5()
    if kind in ("marian", "m2m_100", "pegasus"):
        return Fairseq()
    raise UserError(
        f"{name} is of the architecture {kind!r}, which cannot be opened. "
        "OPUS-MT (marian), NLLB (m2m_100) and T5 (t5) can."
    )


class Fairseq:
    """Marian, M2M-100 and Pegasus, which all have fairseq's names."""

    sines_first, shared = True, "model.shared.weight"
    ACTIVATIONS = (("relu", "relu"), ("gelu", "gelu"), ("swish", "silu"), ("silu", "silu"))
    _NAMES = (
        (r"^(en|de)coder\.(\d+)", r"model.\1coder.layers.\2"),
        (r"^(en|de)coder_norm", r"model.\1coder.layer_norm"),
        (r"self_attention", "self_attn"),
        (r"cross_attention", "encoder_attn"),
        (r"attn\.norm", "attn_layer_norm"),
        (r"sublayer\.(q|k|v|out)(uery|ey|alue|put)", r"\1_proj"),
        (r"feed_forward\.sublayer\.expand", "fc1"),
        (r"feed_forward\.sublayer\.contract", "fc2"),
        (r"feed_forward\.norm", "final_layer_norm"),
        (r"^source_embedding\.table", "model.encoder.embed_tokens"),
        (r"^target_embedding\.table", "model.decoder.embed_tokens"),
        (r"^output\.weight", "lm_head.weight"),
        (r"^source_embedding\.positions", "model.encoder.embed_positions"),
        (r"^target_embedding\.positions", "model.decoder.embed_positions"),
        (r"^output\.bias", "final_logits_bias"),
    )

    def settings(self, config: Json) -> Settings:
        kind = config["model_type"]
        for size in ("attention_heads", "ffn_dim"):
            _require(config, f"decoder_{size}", config[f"encoder_{size}"])
        _require(config, "activation_function", *dict(self.ACTIVATIONS))
        return {
            "arch": "fg" if kind == "marian" else "preln",
            "d_model": config["d_model"],
            "d_ff": config["encoder_ffn_dim"],
            "heads": config["encoder_attention_heads"],
            "encoder_layers": config["encoder_layers"],
            "decoder_layers": config["decoder_layers"],
            "activation": dict(self.ACTIVATIONS)[config["activation_function"]],
            "positions": "fairseq" if kind == "m2m_100" else "sinusoidal",
            "bias": True,
            "output_bias": kind != "m2m_100",
            "max_length": config.get("max_position_embeddings", 512),
        }

    def config(self, model: ModelConfig, kind: str) -> Json:
        config = {
            "d_model": model.d_model,
            "encoder_layers": model.encoder_layers,
            "decoder_layers": model.decoder_layers,
            "activation_function": model.activation,
            "max_position_embeddings": LONGEST_SENTENCE,
            "tie_word_embeddings": model.tie_embeddings and model.output_is_tied,
        }
        for stack in ("encoder", "decoder"):
            config |= {f"{stack}_attention_heads": model.heads, f"{stack}_ffn_dim": model.d_ff}
        if kind == "marian":
            config["share_encoder_decoder_embeddings"] = model.tie_embeddings
        return config

    def scales(self, config: Json) -> tuple[float, float]:
        scaled = config.get("scale_embedding", config["model_type"] == "m2m_100")
        return math.sqrt(config["d_model"]) if scaled else 1.0, 1.0

    def name(self, ours: str, config: Json) -> str:
        return _renamed(ours, self._NAMES)


class T5:
    sines_first, shared = False, "shared.weight"
    ACTIVATIONS = (
        *(("relu", "relu"), ("gelu", "gelu"), ("silu", "silu")),
        *(("gated-gelu", "geglu"), ("gated-silu", "swiglu")),
    )
    _NAMES = (
        (r"^encoder\.(\d+)\.feed_forward", r"encoder.block.\1.layer.1.DenseReluDense"),
        (r"^decoder\.(\d+)\.feed_forward", r"decoder.block.\1.layer.2.DenseReluDense"),
        (r"\.(\d+)\.self_attention", r".block.\1.layer.0.SelfAttention"),
        (r"\.(\d+)\.cross_attention", r".block.\1.layer.1.EncDecAttention"),
        (r"\.\w+\.norm", ".layer_norm"),
        (r"sublayer\.([qkvo])(uery|ey|alue|utput)", r"\1"),
        (r"sublayer\.gate", "wi_0"),
        (r"sublayer\.expand", "wi"),
        (r"sublayer\.contract", "wo"),
        (r"coder_norm", "coder.final_layer_norm"),
        (r"coder_bias\.table", "coder.block.0.layer.0.SelfAttention.relative_attention_bias"),
        (r"^source_embedding\.table", "encoder.embed_tokens"),
        (r"^target_embedding\.table", "decoder.embed_tokens"),
        (r"^output\.weight", "lm_head.weight"),
    )

    def settings(self, config: Json) -> Settings:
        _require(config, "relative_attention_num_buckets", 32)
        _require(config, "relative_attention_max_distance", 128)
        _require(config, "layer_norm_epsilon", 1e-6)
        _require(config, "feed_forward_proj", *dict(self.ACTIVATIONS))
        return {
            "arch": "preln",
            "d_model": config["d_model"],
            "d_ff": config["d_ff"],
            "d_head": config["d_kv"],
            "heads": config["num_heads"],
            "encoder_layers": config["num_layers"],
            "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
            "activation": dict(self.ACTIVATIONS)[config.get("feed_forward_proj", "relu")],
            "positions": "relative",
            "norm": "rms",
            "attention_scaling": False,
            "output_bias": False,
            "max_length": config.get("n_positions", 512),
        }

    def config(self, model: ModelConfig, kind: str) -> Json:
        tied = model.tie_embeddings and model.output_is_tied
        return {
            "d_model": model.d_model,
            "d_ff": model.d_ff,
            "d_kv": model.head_width,
            "num_heads": model.heads,
            "num_layers": model.encoder_layers,
            "num_decoder_layers": model.decoder_layers,
            "feed_forward_proj": {b: a for a, b in self.ACTIVATIONS}[model.activation],
            "relative_attention_num_buckets": 32,
            "tie_word_embeddings": tied,
            "scale_decoder_outputs": tied,
        }

    def scales(self, config: Json) -> tuple[float, float]:
        scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        scaled = scaled and config["model_type"] == "t5"  # mT5 never does
        return 1.0, config["d_model"] ** -0.5 if scaled else 1.0

    def name(self, ours: str, config: Json) -> str:
        gated = config.get("feed_forward_proj", "").startswith("gated")
        return _renamed(ours, self._NAMES).replace(".wi.", ".wi_1." if gated else ".wi.")


def _renamed(name: str, rules: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def _require(config: Json, key: str, *allowed: object) -> None:
    if key in config and config[key] not in allowed:
        choices = " or ".join(map(str, allowed))
        raise UserError(f"The model has {key}={config[key]}, but only {choices} can be opened.")
