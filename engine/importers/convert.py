"""From a folder in Hugging Face's format to a model file of ours."""

import pickle
import re
from contextlib import suppress
from pathlib import Path

import torch
from msgspec import Struct
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from engine.config.schema import LONGEST_SENTENCE, Config, Settings
from engine.corpus.facts import CorpusFacts
from engine.corpus.languages import UNKNOWN
from engine.errors import UserError
from engine.importers.directions import directed, usual_direction
from engine.importers.families import Family, Json, family_of, read_config
from engine.importers.files import OWN_FILE, TOKENIZER_FILES, weight_files
from engine.importers.weight_map import WeightMap
from engine.model import VocabularySizes, build_model
from engine.model.file import Metadata, ModelFile, Origin, named_weights
from engine.system.files import read_json
from engine.text.published import PublishedVocabulary
from engine.text.special_tokens import START
from engine.text.tokenizer import Tokenizer


class OwnNotes(Struct):
    """What an export of ours adds, so that importing it gives the same model."""

    languages: tuple[str, str]
    max_length: int
    tokenizer: Tokenizer | None  # unless it is a published one


def convert(folder: Path, name: str) -> ModelFile:
    config = read_config(folder, name)
    family = family_of(config, name)
    try:
        return _converted(folder, name, family, config)
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} is incomplete or damaged ({error!r}). Fetch it again.") from error


def _converted(folder: Path, name: str, family: Family, config: Json) -> ModelFile:
    settings, tensors = family.settings(config), _read_tensors(folder, name)
    settings |= _tying(family, config, tensors)
    tables = [
        tensors[family.name(f"{s}_embedding.table.weight", config)] for s in ("source", "target")
    ]
    source, target = _vocabularies(folder, name, config, *map(len, tables))
    if target.special_ids.count(target.special_ids[START]) > 1:
        settings["start_token"] = "pad" if target.special_ids[0] == target.special_ids[1] else "end"
    tokenizer = Tokenizer(source, None if source == target else target)
    settings["max_length"] = min(settings["max_length"], LONGEST_SENTENCE)
    if own := read_json(folder / OWN_FILE, OwnNotes):
        tokenizer, settings["max_length"] = own.tokenizer or tokenizer, own.max_length

    ours = Config.of(settings | {"preset": "auto", "data": "", "vocab_size": 32_000})
    with torch.device("meta"):
        wanted = named_weights(build_model(ours.model, VocabularySizes(*tokenizer.sizes)))
    weights, converted = (
        WeightMap(family, config, ours.model, source.original_ids, target.original_ids),
        {},
    )
    for key, like in wanted.items():
        theirs = weights.their_name(key)
        if key == "output.bias":
            tensors.setdefault(theirs, torch.zeros(len(tables[1])))
        if theirs not in tensors or tensors[theirs].shape[-like.ndim :][1:] != like.shape[1:]:
            raise UserError(f"{name} has no {theirs} of the shape that its config.json says.")
        converted[key] = weights.to_ours(key, tensors[theirs])

    kept = [n for n in TOKENIZER_FILES if (folder / n).is_file()]
    files = {n: (folder / n).read_bytes() for n in kept}
    files = {
        n: content for n, content in files.items() if content not in (source.model, target.model)
    }
    origin = Origin(name, _licence(folder), config, files)
    facts = CorpusFacts(
        name=name,
        fingerprint="",
        source_language=UNKNOWN[0],
        target_language=UNKNOWN[1],
        synthetic=False,
        train_pairs=0,
        target_bytes=0,
    )
    metadata = Metadata(config=ours, corpus=facts, tokenizer=tokenizer, step=0, origin=origin)
    if languages := own.languages if own else usual_direction(origin):
        with suppress(UserError):  # such as a group of languages, of which the user must pick one
            metadata = directed(metadata, languages, learning=True)
    return ModelFile(metadata, converted)


def _read_tensors(folder: Path, name: str) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    if not (paths := weight_files(folder)):
        raise UserError(f"{name} has no weights: no model.safetensors or pytorch_model.bin.")
    for path in paths:
        try:
            if path.suffix == ".bin":
                tensors |= torch.load(path, map_location="cpu", weights_only=True)
            else:
                tensors |= load_file(path)
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
            raise UserError(
                f"{path} is cut short, or holds more than tensors. Delete it and fetch it again."
            ) from error
    return tensors


def _tying(family: Family, config: Json, tensors: dict[str, Tensor]) -> Settings:
    """Told from the tensors, since configs have been wrong. Fills in those that were left out."""
    source, target, output = (
        family.name(name, config)
        for name in (
            "source_embedding.table.weight",
            "target_embedding.table.weight",
            "output.weight",
        )
    )
    shared = ("model.shared.weight", "shared.weight", source, target, output)
    table = next((tensors[name] for name in shared if name in tensors), None)
    if table is None:
        raise KeyError(source)
    shares = config.get("share_encoder_decoder_embeddings", True)
    tensors.setdefault(source, table)
    tensors.setdefault(target, table if shares else tensors.get(output, table))
    tensors.setdefault(output, tensors[target])
    return {
        "tie_embeddings": tensors[source].equal(tensors[target]),
        "tie_output": tensors[output].equal(tensors[target]),
    }


def _vocabularies(
    folder: Path, name: str, config: Json, *sizes: int
) -> tuple[PublishedVocabulary, PublishedVocabulary]:
    options = read_json(folder / "tokenizer_config.json", Json) or {}

    def vocabulary(model: bytes, ids: dict[str, int], size: int) -> PublishedVocabulary:
        pieces = [f"<unused_{index}>" for index in range(size)]
        for piece, index in ids.items():
            pieces[index] = piece
        start: int = config.get("decoder_start_token_id") or 0
        special = config["pad_token_id"], start, config["eos_token_id"], ids["<unk>"]
        removes_spaces = bool(options.get("clean_up_tokenization_spaces"))
        found = PublishedVocabulary(model, pieces, special, removes_spaces)
        found.encode(["a"])  # a damaged file fails now, and is never cached
        return found

    if all((folder / each).is_file() for each in ("source.spm", "target.spm", "vocab.json")):
        ids = read_json(folder / "vocab.json", dict[str, int]) or {}
        separate = options.get("separate_vocabs") and read_json(folder / "target_vocab.json", Json)
        return (
            vocabulary((folder / "source.spm").read_bytes(), ids, sizes[0]),
            vocabulary((folder / "target.spm").read_bytes(), separate or ids, sizes[1]),
        )
    if not (folder / "tokenizer.json").is_file():
        raise UserError(f"{name} needs a tokenizer.json, or source.spm, target.spm and vocab.json.")
    import tokenizers

    model = (folder / "tokenizer.json").read_bytes().lstrip()
    both = vocabulary(model, tokenizers.Tokenizer.from_buffer(model).get_vocab(), sizes[0])
    return both, both


def _licence(folder: Path) -> str | None:
    card = folder / "README.md"
    text = card.read_text("utf-8", errors="replace") if card.is_file() else ""
    found = re.search(r"^license:[\s-]*([\w.-]+)", text, re.MULTILINE)
    return found and found[1]
