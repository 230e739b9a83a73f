"""A folder that CTranslate2 runs, with the SentencePiece model beside the weights."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from ctranslate2.specs import TransformerSpec
from torch import Tensor, nn

from engine.errors import UserError
from engine.model import Transformer
from engine.model.file import ModelFile
from engine.system.files import read_json
from engine.text.subwords import Subwords

_SUBWORDS = "sentencepiece.model"
_MARK = "exported_by", "attentui"
# Which of these an export has depends on its model, so an earlier one's may be left over.
_VOCABULARIES = (_SUBWORDS, *(f"{of}_vocabulary.json" for of in ("shared", "source", "target")))

Spec = Any  # CTranslate2's nested descriptions of layers, which have no types


def write(file: ModelFile, out: Path) -> None:
    if file.metadata.config.model.slots:
        raise UserError(
            "CTranslate2 cannot express the sentence-wide layers of the dlstudio presets. "
            "Use --format model."
        )
    tokenizer = file.metadata.tokenizer
    spec = _spec(file.model().requires_grad_(False))
    spec.register_source_vocabulary(tokenizer.source.pieces)
    spec.register_target_vocabulary(tokenizer.target.pieces)
    spec.config.add_source_eos = True
    spec.config.add_attribute(*_MARK)
    spec.validate()
    spec.optimize()  # stores tied embeddings once
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        spec.save(scratch)
        if isinstance(tokenizer.source, Subwords):
            Path(scratch, _SUBWORDS).write_bytes(tokenizer.source.model)
        out.mkdir(exist_ok=True)
        for name in _VOCABULARIES:
            (out / name).unlink(missing_ok=True)
        for written in Path(scratch).iterdir():
            written.replace(out / written.name)


def wrote(out: Path) -> bool:
    try:
        return out.is_dir() and _MARK in (read_json(out / "config.json", dict) or {}).items()
    except UserError:
        return False


def _spec(model: Transformer) -> Spec:
    config = model.config
    layers, pre_norm = (config.encoder_layers, config.decoder_layers), config.arch == "preln"
    spec = TransformerSpec.from_config(layers, config.heads, pre_norm=pre_norm)
    spec.config.layer_norm_epsilon = 1e-5  # torch's

    spec.encoder.embeddings[0].weight = model.source_embedding.table.weight
    spec.decoder.embeddings.weight = model.target_embedding.table.weight
    # CTranslate2's own signal puts all the sines before the cosines; ours alternates them.
    spec.encoder.position_encodings.encodings = model.source_embedding.positions
    spec.decoder.position_encodings.encodings = model.target_embedding.positions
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
    _set_linear(spec.ffn.linear_0, [layer.feed_forward.sublayer.expand])
    _set_linear(spec.ffn.linear_1, [layer.feed_forward.sublayer.contract])


def _set_attention(spec: Spec, residual: Any, *groups: str) -> None:
    """Each of `groups` names maps that read the same input, which CTranslate2 joins into one."""
    _set_norm(spec.layer_norm, residual.norm)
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
    spec.gamma, spec.beta = norm.weight, norm.bias
