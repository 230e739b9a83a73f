"""A folder that `transformers` opens, as whichever of its own architectures is our model."""

import json
import shutil
import tempfile
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from engine.config.schema import ModelConfig
from engine.decoding.results import DEFAULT_BEAM
from engine.errors import UserError
from engine.export.tokenizer_json import described
from engine.importers.cache import HUB
from engine.importers.convert import OwnNotes
from engine.importers.directions import direction_settings, typed_prefix
from engine.importers.families import T5, TABLES, Json, family_of
from engine.importers.files import OWN_FILE, TOKENIZER_FILES
from engine.importers.weight_map import WeightMap
from engine.model.file import Metadata, ModelFile, named_weights
from engine.model.published import START_IDS
from engine.text.published import PublishedVocabulary
from engine.text.special_tokens import END, PAD, SPECIAL_TOKENS, START
from engine.text.tokenizer import Tokenizer

_CLASSES = {
    "marian": "MarianMTModel",
    "pegasus": "PegasusForConditionalGeneration",
    "m2m_100": "M2M100ForConditionalGeneration",
    "t5": "T5ForConditionalGeneration",
    "mt5": "MT5ForConditionalGeneration",
}
# Older configs repeat the depth, and hold search settings that now have a file of their own.
_OUTDATED = (
    *("num_hidden_layers", "max_length", "num_beams", "bad_words_ids"),
    *("torch_dtype", "transformers_version"),
)
_CARD = """\
---
{header}pipeline_tag: translation
library_name: transformers
---

A translation model, {direction}, exported by attentui.{origin}

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = AutoModelForSeq2SeqLM.from_pretrained(".")
ids = model.generate(**tokenizer({example}, return_tensors="pt"))
print(tokenizer.decode(ids[0], skip_special_tokens=True))
```
"""


def write(file: ModelFile, out: Path) -> None:
    metadata, tokenizer = file.metadata, file.metadata.tokenizer
    config = _config(metadata)
    files, source_ids, target_ids = _tokenizer_files(metadata)
    sizes = max(source_ids) + 1, max(target_ids) + 1
    if not tokenizer.is_published:  # its two sides now share their ids
        sizes = max(sizes), max(sizes)
    special = {
        "pad_token_id": target_ids[PAD],
        "eos_token_id": target_ids[END],
        "decoder_start_token_id": target_ids[START_IDS[metadata.config.model.start_token]],
        "forced_eos_token_id": None,
    }
    config |= special | {"vocab_size": sizes[0]}
    if config["model_type"] == "marian":
        config["decoder_vocab_size"] = sizes[1]
    tag, data = [target_ids[each] for each in tokenizer.target_prefix], metadata.config.data
    generation = (
        special
        | {
            "num_beams": DEFAULT_BEAM,
            "min_length": 2 + len(tag),  # as in our search, no translation is empty
            "max_length": 1 + data.max_length,
            "forced_bos_token_id": tag[0] if tag else None,
            "suppress_tokens": sorted(set(range(sizes[1])) - set(target_ids[END:])),
        }
    )
    languages = metadata.corpus.source_language, metadata.corpus.target_language
    own = None if tokenizer.is_published else tokenizer
    files |= {
        OWN_FILE: _json(OwnNotes(languages, data.max_length, data.tokens, own)),
        "config.json": _json(config),
        "generation_config.json": _json(generation),
        "README.md": _card(metadata).encode(),
    }
    _save(files, _weights(file, config, source_ids, target_ids, sizes), out)


def wrote(out: Path) -> bool:
    return (out / OWN_FILE).is_file()


def _config(metadata: Metadata) -> Json:
    model, origin = metadata.config.model, metadata.origin
    usual = "marian" if model.arch == "fg" else "t5" if model.norm == "rms" else "pegasus"
    config: Json = {"model_type": usual, "scale_embedding": True}
    if origin:
        config = dict(origin.config)
    kind, family = config["model_type"], family_of(config, "The model")
    if obstacles := _obstacles(model, isinstance(family, T5)):
        raise UserError(
            f"`transformers` has no architecture for arch={model.arch} with "
            f"{' and '.join(obstacles)}. Use --format model."
        )
    config = {key: value for key, value in config.items() if key not in _OUTDATED}
    config |= family.config(model, kind) | direction_settings(metadata)[0]
    return config | {"architectures": [_CLASSES[kind]], "dtype": "float32"}


def _obstacles(model: ModelConfig, t5: bool) -> list[str]:
    """Absent biases and positions can be zeros, and a scale can be folded into the weights."""
    found = ["the sentence-wide layers of the dlstudio presets"] if model.slots else []
    never = ["norm=none", "residuals=", "causal_mask=", "parts=", "positions=rotary"]
    if not t5:
        never += ["norm=rms", "positions=relative", "activation=swiglu", "activation=geglu"]
        if model.heads * model.head_width != model.d_model:
            never.append("d_head=")
    found += [setting for setting in model.departures() if setting.startswith(tuple(never))]
    if t5:
        if model.positions not in ("relative", "none", "rotary"):
            found.append(f"positions={model.positions}")
        if model.bias or model.output_bias:
            found.append("bias=true" if model.bias else "output_bias=true")
        return ["norm=rms", *found] if found else []
    return found


def _tokenizer_files(metadata: Metadata) -> tuple[dict[str, bytes], list[int], list[int]]:
    """With the exported id for each of our source and target ids."""
    source, target = metadata.tokenizer.source, metadata.tokenizer.target
    if not isinstance(source, PublishedVocabulary) or not isinstance(target, PublishedVocabulary):
        return _own_tokenizer_files(metadata.tokenizer, metadata.config.data.max_length)
    assert metadata.origin
    files = dict(metadata.origin.files)
    if source.is_json:
        files["tokenizer.json"] = source.model
    elif "vocab.json" in files:
        files |= {"source.spm": source.model, "target.spm": target.model}
    else:
        files["spiece.model"] = source.model
    options = json.loads(files.get("tokenizer_config.json", b"{}"))
    files["tokenizer_config.json"] = _json(options | direction_settings(metadata)[1])
    return files, source.original_ids, target.original_ids


def _own_tokenizer_files(
    tokenizer: Tokenizer, max_length: int
) -> tuple[dict[str, bytes], list[int], list[int]]:
    found = described(tokenizer)
    options = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": max_length,
        "pad_token": SPECIAL_TOKENS[PAD],
        "bos_token": SPECIAL_TOKENS[START],
        "eos_token": SPECIAL_TOKENS[END],
        "split_special_tokens": True,  # typing "</s>" cannot end a sentence
        "clean_up_tokenization_spaces": False,
    }
    files = {"tokenizer.json": found.to_str().encode(), "tokenizer_config.json": _json(options)}
    ids, sides = found.get_vocab(), (tokenizer.source, tokenizer.target)
    source_ids, target_ids = ([ids[piece] for piece in side.pieces] for side in sides)
    return files, source_ids, target_ids


def _weights(
    file: ModelFile,
    config: Json,
    source_ids: list[int],
    target_ids: list[int],
    sizes: tuple[int, int],
) -> dict[str, Tensor]:
    model, kind = file.model().requires_grad_(False), config["model_type"]
    shape, family = model.config, family_of(config, "The model")
    ours = named_weights(model)
    if isinstance(family, T5):
        for stack in ("encoder", "decoder"):
            zeros = torch.zeros(config["relative_attention_num_buckets"], shape.heads)
            ours.setdefault(f"{stack}_bias.table.weight", zeros)
    else:
        for name in [name for name in ours if "sublayer" in name and name.endswith("weight")]:
            ours.setdefault(name.removesuffix("weight") + "bias", torch.zeros(len(ours[name])))
    if kind in ("marian", "pegasus"):
        ours.setdefault("output.bias", torch.zeros(len(target_ids)))
    if kind == "pegasus" or (kind == "marian" and shape.positions != "sinusoidal"):
        places = torch.arange(config["max_position_embeddings"])
        for side in ("source_embedding", "target_embedding"):
            signal = getattr(model, side).positions(places)
            ours[f"{side}.positions.weight"] = torch.zeros(len(places), shape.d_model) + signal

    weight_map = WeightMap(family, config, shape, source_ids, target_ids)
    theirs = {}
    for name, tensor in ours.items():
        tensor = weight_map.to_theirs(name, tensor, sizes[0 if name.startswith("source") else 1])
        theirs[family.name(name, config)] = tensor
    source, target, output = (family.name(name, config) for name in TABLES)
    if shape.tie_embeddings and (shape.output_is_tied or isinstance(family, T5)):
        theirs[family.shared] = theirs.pop(source)
        return theirs
    # These architectures tie all three tables or none.
    for name, like in ((target, source), (output, target), (family.shared, source)):
        theirs.setdefault(name, theirs[like].clone())
    if config.get("share_encoder_decoder_embeddings") is False:
        del theirs[family.shared]
    return theirs


def _card(metadata: Metadata) -> str:
    facts, header, note = metadata.corpus, "", ""
    if origin := metadata.origin:
        name = origin.name.removeprefix(HUB)
        header += f"license: {origin.licence}\n" if origin.licence else ""
        header += f"base_model: {name}\n" if origin.name.startswith(HUB) else ""
        note = f"\nIt is {'fine-tuned from ' if facts.train_pairs else ''}{name}"
        note += f", whose licence is {origin.licence or 'not stated'}."
    return _CARD.format(
        header=header,
        direction=f"{facts.source_language} to {facts.target_language}",
        origin=note,
        example=json.dumps(typed_prefix(metadata) + "One sentence."),
    )


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _save(files: dict[str, bytes], weights: dict[str, Tensor], out: Path) -> None:
    """Nothing at `out` changes until all is written. Files that the user put there stay."""
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as scratch:
        for name, content in files.items():
            Path(scratch, name).write_bytes(content)
        try:
            save_file(weights, Path(scratch, "model.safetensors"), {"format": "pt"})
        except SafetensorError as error:
            raise UserError(f"Cannot write {out} ({error}). Choose another --out.") from error
        shutil.copymode(Path(scratch, OWN_FILE), Path(scratch, "model.safetensors"))
        out.mkdir(exist_ok=True)
        for name in TOKENIZER_FILES:  # an earlier export may have had others
            (out / name).unlink(missing_ok=True)
        for written in sorted(Path(scratch).iterdir(), key=lambda path: path.name != OWN_FILE):
            written.replace(out / written.name)
