"""From a folder in Hugging Face's format to a model file of ours."""

import json
import pickle
import re
from contextlib import suppress
from pathlib import Path

import sentencepiece
import tokenizers
import torch
from msgspec import Struct
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from engine.config.schema import LONGEST_SENTENCE, Config, Settings
from engine.corpus.facts import CorpusFacts
from engine.corpus.languages import UNKNOWN
from engine.errors import UserError
from engine.importers import files
from engine.importers.directions import directed, usual_direction
from engine.importers.families import TABLES, Family, Json, family_of, read_config
from engine.importers.weight_map import WeightMap
from engine.model import VocabularySizes, build_model
from engine.model.file import Metadata, ModelFile, Origin, named_weights
from engine.model.transformer import positional_encoding
from engine.system.files import read_json
from engine.text.published import PublishedVocabulary
from engine.text.tokenizer import Tokenizer

_POSITIONS = "source_embedding.positions.weight", "target_embedding.positions.weight"


class OwnNotes(Struct):
    """What an export of ours adds, so that importing it gives the same model."""

    languages: tuple[str, str]
    max_length: int
    tokens: str
    tokenizer: Tokenizer | None  # unless it is a published one


def convert(folder: Path, name: str) -> ModelFile:
    config = _without_paths(read_config(folder, name))
    family = family_of(config, name)
    files.refuse_incomplete(files.names_in(folder), name)
    try:
        return _converted(folder, name, family, config)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or name}: {error.strerror}.") from error
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} is incomplete or damaged ({error!r}). Fetch it again.") from error


def _converted(folder: Path, name: str, family: Family, config: Json) -> ModelFile:
    settings, tensors = family.settings(config), _read_tensors(folder)
    settings["max_length"] = min(settings["max_length"], LONGEST_SENTENCE)
    options = _without_paths(read_json(folder / "tokenizer_config.json", Json) or {})
    if options.get("legacy_behaviour"):
        raise UserError(f"{name} has legacy_behaviour: language tags that come last cannot be fed.")
    source, target, output = _tables(family, config, tensors)

    own = read_json(folder / files.OWN_FILE, OwnNotes)
    if own:
        settings |= {"max_length": own.max_length, "tokens": own.tokens}
    if own and own.tokenizer:
        tokenizer, ids = own.tokenizer, _read_ids(folder / "tokenizer.json")
        source_ids = [ids[piece] for piece in tokenizer.source.pieces]
        target_ids = [ids[piece] for piece in tokenizer.target.pieces]
        kept = {}
    else:
        sides = _vocabularies(folder, config, options, len(source), len(target))
        tokenizer = Tokenizer(sides[0], None if sides[0] == sides[1] else sides[1])
        source_ids, target_ids = (side.original_ids for side in sides)
        kept = _other_tokenizer_files(folder, options)

    starts = {target_ids[0]: "pad", target_ids[2]: "end"}
    settings["start_token"] = starts.get(_special_ids(config)[1], "start")
    settings["tie_embeddings"] = source_ids == target_ids and source.equal(target)
    settings["tie_output"] = output.equal(target)
    settings |= _stored_positions(family, config, tensors)
    ours = Config.of(settings | {"preset": "auto", "data": "", "vocab_size": 32_000})

    with torch.device("meta"):
        wanted = named_weights(build_model(ours.model, VocabularySizes(*tokenizer.sizes)))
    tensors.setdefault(family.name("output.bias", config), torch.zeros(len(output)))
    weight_map, weights = WeightMap(family, config, ours.model, source_ids, target_ids), {}
    for key, like in wanted.items():
        theirs = family.name(key, config)
        with suppress(KeyError, IndexError):
            weights[key] = weight_map.to_ours(key, tensors.pop(theirs))
        if key not in weights or weights[key].shape != like.shape:
            raise UserError(
                f"{name} has no {theirs} of the shape that its config.json says. Fetch it again."
            )

    facts = CorpusFacts(
        name=name,
        fingerprint="",
        source_language=UNKNOWN[0],
        target_language=UNKNOWN[1],
        synthetic=False,
        train_pairs=0,
        target_bytes=0,
    )
    origin = Origin(name, _licence(folder), config, kept)
    metadata = Metadata(config=ours, corpus=facts, tokenizer=tokenizer, step=0, origin=origin)
    if languages := usual_direction(origin) or (own and own.languages):
        with suppress(UserError):  # such as a group of languages, of which the user must pick one
            metadata = directed(metadata, languages, learning=True)
    return ModelFile(metadata, weights)


def _read_tensors(folder: Path) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for path in map(folder.joinpath, files.weight_files(files.names_in(folder))):
        try:
            if path.suffix == ".bin":
                tensors |= torch.load(path, map_location="cpu", weights_only=True)
            else:
                tensors |= load_file(path)
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise UserError(
                f"{path} is unreadable, cut short, or holds more than tensors.\n"
                "Delete it and fetch it again; a Git clone needs `git lfs pull`."
            ) from error
    return tensors


def _tables(family: Family, config: Json, tensors: dict[str, Tensor]) -> list[Tensor]:
    """The source's, the target's and the output's. Fills in those that were saved only once.

    Which are tied is told from the tensors, since configs have been wrong.
    """
    source, target, output = names = [family.name(name, config) for name in TABLES]
    shared = tensors[next((n for n in (family.shared, *names) if n in tensors), source)]
    shares = config.get("share_encoder_decoder_embeddings", True)
    tensors.setdefault(source, shared)
    tensors.setdefault(target, shared if shares else tensors.get(output, shared))
    tensors.setdefault(output, tensors[target])
    return [tensors[name] for name in names]


def _stored_positions(family: Family, config: Json, tensors: dict[str, Tensor]) -> Settings:
    """A table of positions in the file counts as learned, unless it holds the usual sinusoids."""
    names = [family.name(name, config) for name in _POSITIONS]
    if config["model_type"] == "m2m_100" or not tensors.keys() & names:
        return {}
    signal = positional_encoding(LONGEST_SENTENCE, config["d_model"])
    usual = torch.cat([signal[:, 0::2], signal[:, 1::2]], dim=1)
    for name in names:
        stored = tensors.get(name, usual)[:LONGEST_SENTENCE].float()
        tensors[name] = torch.cat([stored, usual[len(stored) :]])
    if all(tensors[name].allclose(usual, atol=5e-3) for name in names):  # they may be rounded
        return {}
    same = tensors[names[0]].equal(tensors[names[1]])  # our tied embeddings share their positions
    return {"positions": "learned"} | ({} if same else {"tie_embeddings": False})


def _vocabularies(
    folder: Path, config: Json, options: Json, source_size: int, target_size: int
) -> tuple[PublishedVocabulary, PublishedVocabulary]:
    def vocabulary(
        model: str, ids: dict[str, int], size: int, special: tuple[int, int, int]
    ) -> PublishedVocabulary:
        named = {index: piece for piece, index in ids.items()}  # there may be more, or fewer
        pieces = [named.get(index, "") for index in range(size)]
        removes_spaces = bool(options.get("clean_up_tokenization_spaces"))
        content = (folder / model).read_bytes()
        content = content.lstrip() if model.endswith(".json") else content
        found = PublishedVocabulary(content, pieces, (*special, ids["<unk>"]), removes_spaces)
        found.encode(["a"])  # a damaged file fails now, and is never cached
        return found

    names = files.tokenizer_files(files.names_in(folder))
    ids = _read_ids(folder / names[-1])
    special = _special_ids(config)
    if len(names) == 1:
        both = vocabulary(names[0], ids, source_size, special)
        return both, both
    target_ids, source_special = ids, special
    if options.get("separate_vocabs"):
        target_ids, pad = _read_ids(folder / "target_vocab.json"), ids.get("<pad>", source_size - 1)
        source_special = pad, pad, ids["</s>"]
    return (
        vocabulary("source.spm", ids, source_size, source_special),
        vocabulary("target.spm", target_ids, target_size, special),
    )


def _special_ids(config: Json) -> tuple[int, int, int]:
    """Those of padding, the decoder's first input and the end. The defaults are T5's."""
    pad, start = config.get("pad_token_id") or 0, config.get("decoder_start_token_id")
    return pad, pad if start is None else start, config.get("eos_token_id", 1)


def _read_ids(path: Path) -> dict[str, int]:
    if path.name == "tokenizer.json":
        return dict(tokenizers.Tokenizer.from_buffer(path.read_bytes()).get_vocab())
    if path.name == "spiece.model":
        model = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())
        return {model.id_to_piece(index): index for index in range(len(model))}
    return dict(json.loads(path.read_bytes()))


def _other_tokenizer_files(folder: Path, options: Json) -> dict[str, bytes]:
    """What an export needs besides the models that the vocabularies hold."""
    names = files.names_in(folder)
    held = set(files.tokenizer_files(names)) - {"vocab.json"}
    kept = [name for name in files.TOKENIZER_FILES if name in names and name not in held]
    found = {name: (folder / name).read_bytes() for name in kept}
    return found | {"tokenizer_config.json": json.dumps(options).encode()}


def _without_paths(settings: Json) -> Json:
    """`transformers` notes where the files lay, and an export must not pass that on."""
    paths = ("_path", "_file", "_spm", "auto_map")
    return {k: v for k, v in settings.items() if not k.endswith(paths) and k != "vocab"}


def _licence(folder: Path) -> str | None:
    card = folder / "README.md"
    text = card.read_text("utf-8", errors="replace") if card.is_file() else ""
    found = re.search(r"""^license:[\s"'-]*([\w.-]+)""", text, re.MULTILINE)
    return found and found[1]
