"""The files of a model in Hugging Face's format that are read. No others are downloaded."""

from pathlib import Path

OWN_FILE = "attentui.json"  # in our exports: what the format has no place for
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "spiece.model"),
    *("source.spm", "target.spm", "vocab.json", "target_vocab.json"),
)
SMALL_FILES = ("config.json", "generation_config.json", "README.md", OWN_FILE, *TOKENIZER_FILES)
# The first kind that a model has is used. A large model's weights come in several parts.
WEIGHT_FILES = (
    ("model.safetensors", "model-*-of-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model-*-of-*.bin"),
)


def weight_files(folder: Path) -> list[Path]:
    found = (sorted(folder.glob(pattern)) for kind in WEIGHT_FILES for pattern in kind)
    return next(filter(None, found), [])
