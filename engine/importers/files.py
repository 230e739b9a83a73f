"""The files of a model in Hugging Face's format that are read. No others are downloaded."""

import fnmatch
from collections.abc import Collection
from pathlib import Path

from engine.errors import UserError

OWN_FILE = "attentui.json"  # in our exports: what the format has no place for
# Of each list, the first kind that a model has is used. Large weights come in several parts.
_TOKENIZERS = (("source.spm", "target.spm", "vocab.json"), ("tokenizer.json",), ("spiece.model",))
_WEIGHTS = (
    *("model.safetensors", "model-*-of-*.safetensors"),
    *("pytorch_model.bin", "pytorch_model-*-of-*.bin"),
)
TOKENIZER_FILES = (
    *("tokenizer_config.json", "special_tokens_map.json", "target_vocab.json"),
    *(name for kind in _TOKENIZERS for name in kind),
)
SMALL_FILES = ("config.json", "README.md", OWN_FILE, *TOKENIZER_FILES)


def names_in(folder: Path) -> list[str]:
    return [file.name for file in folder.glob("*") if file.is_file()]


def weight_files(names: Collection[str]) -> list[str]:
    return next(filter(None, (sorted(fnmatch.filter(names, kind)) for kind in _WEIGHTS)), [])


def needed_files(names: Collection[str]) -> list[str]:
    """The config comes first, and the weights last."""
    return [*(name for name in SMALL_FILES if name in names), *weight_files(names)]


def tokenizer_files(names: Collection[str]) -> tuple[str, ...]:
    return next((kind for kind in _TOKENIZERS if all(name in names for name in kind)), ())


def refuse_incomplete(names: Collection[str], model: str) -> None:
    if not weight_files(names):
        raise UserError(f"{model} has no weights: no model.safetensors or pytorch_model.bin.")
    if not tokenizer_files(names):
        raise UserError(
            f"{model} needs a tokenizer.json, a spiece.model, "
            "or source.spm, target.spm and vocab.json."
        )
