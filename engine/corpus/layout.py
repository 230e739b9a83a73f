"""Which files make up a corpus, and the split and language of each, told from their names."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from engine.corpus.files import File, files_in
from engine.corpus.languages import (
    CODE,
    base_language,
    choose_languages,
    language_named,
    languages_in_name,
    usual_order,
)
from engine.corpus.records import Pair
from engine.errors import UserError

GRAMMAR_FILES = ("grammar.toml", "lexicon.toml")
_PAIR_SUFFIXES = {".tsv", ".tab", ".txt", ".csv", ".jsonl", ".ndjson", ".json", ".tmx"}
_NOT_LANGUAGES = {"bak", "bin", "bz", "doc", "ids", "idx", "ini", "jpg", "log", "md", "npy", "pdf"}
_NOT_LANGUAGES |= {"png", "py", "rst", "sh", "tar", "tgz", "tmp", "xls", "xml", "xz", "yml", "zip"}
_PAPERWORK = re.compile(r"[._~]|(readme|licen[cs]e|citation|dataset_info)", re.IGNORECASE)
_OPENNMT_SIDE = re.compile(r"(?P<side>src|tgt)[-_](?P<split>train|dev|val|valid|test)\.txt")
_SPLITS = {
    "train": re.compile(r"(?<![a-z])train(ing)?(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])(dev|val|valid|validation)(?![a-z])"),
    "test": re.compile(r"^test|(?<![a-z])(test|tst)(?![a-z])"),
}


@dataclass(frozen=True)
class Part:
    """One file of pairs, or files whose lines answer each other."""

    stem: str
    files: tuple[File, ...]
    languages: tuple[str, ...] = ()  # Of each file or of a lone file's columns, if names tell.

    @property
    def name(self) -> str:
        return " + ".join(file.name for file in self.files)


@dataclass(frozen=True)
class Layout:
    parts: dict[str, Part]  # By split. Line-aligned files come source first.
    unused: list[Part] = field(default_factory=list)


def find_layout(path: Path, wanted: Pair | None) -> Layout:
    """Make sense of a folder, a zip, a file, or the common prefix of line-aligned files."""
    if path.is_dir() or (path.suffix.lower() == ".zip" and path.exists()):
        files = files_in(path)
        parts = _group([file for file in files if not _PAPERWORK.match(file.name)])
        if path.is_dir() or len(parts) != 1:
            return _assign_splits(parts, wanted, path)
        return Layout({"train": _directed(parts[0], wanted)})
    file = File(path)
    stem, language = _stem_and_language(file)
    for part in aligned_files_beside(path) if language or not path.exists() else []:
        if file in part.files or (not path.exists() and is_prefix(path, part)):
            return Layout({"train": _directed(part, wanted, first=language)})
    return Layout({"train": _lone_file(stem, file)})


def aligned_files_beside(path: Path) -> list[Part]:
    return [part for part in _group(files_in(path.parent)) if len(part.files) > 1]


def is_prefix(path: Path, part: Part) -> bool:
    return part.stem == path.name.rstrip("._-")


def _stem_and_language(file: File) -> tuple[str, str | None]:
    """train.en.gz, train.en.txt and train_english.txt are all the English side of "train"."""
    name = re.sub(r"(?i)\.gz$", "", file.name)
    if side := _OPENNMT_SIDE.fullmatch(name):
        return side["split"], side["side"]
    if file.suffix == ".txt":
        *before, last = re.split(r"[._ -]", name[: -len(".txt")])
        two_languages = before and language_named(before[-1]) and f".{last}." not in name
        if language_named(last) and not two_languages:  # en-es.txt holds both sides.
            return name[: -len(f"{last}.txt")][:-1], last
    elif file.suffix not in _PAIR_SUFFIXES:
        stem, dot, tag = name.rpartition(".")
        is_code = dot and re.fullmatch(CODE, tag) and tag.lower() not in _NOT_LANGUAGES
        if is_code or language_named(tag):
            return stem, tag
    return name.rpartition(".")[0] or name, None


def _group(files: list[File]) -> list[Part]:
    sides: dict[tuple[str, str], dict[str, File]] = defaultdict(dict)
    for file in files:
        stem, language = _stem_and_language(file)
        if language:  # Of train.en and train.en.gz, the first stands for both.
            sides[(file.member or "").rpartition("/")[0], stem].setdefault(language, file)
    aligned = [Part(stem, tuple(side.values()), tuple(side)) for (_, stem), side in sides.items()]
    parts = [part for part in aligned if not _are_tables(part)]
    taken = {file for part in parts for file in part.files}
    return parts + [
        _lone_file(_stem_and_language(file)[0], file)
        for file in files
        if file not in taken and file.suffix in _PAIR_SUFFIXES
    ]


def _are_tables(part: Part) -> bool:
    """Whether these .txt only happen to be named for languages, as are manythings.org's."""
    manythings = not part.stem and all(len(tag) == 3 and tag != "eng" for tag in part.languages)
    return part.files[0].suffix == ".txt" and (len(part.files) == 1 or manythings)


def _lone_file(stem: str, file: File) -> Part:
    # manythings.org puts English first in spa.txt, although it calls the zip spa-eng.
    code = re.fullmatch(r"([a-z]{3})\.txt(\.gz)?", file.name)
    if code and (language_named(code[1]) or f"{code[1]}-eng" in f"{file.path}/{file.member}"):
        return Part(stem, (file,), ("en", code[1]) if code[1] != "eng" else ())
    return Part(stem, (file,), languages_in_name(file.name) or ())


def _directed(part: Part, wanted: Pair | None, first: str | None = None) -> Part:
    """Of line-aligned files, keep the source and the target, in that order."""
    if len(part.files) == 1:
        if len(part.languages) == 1:
            raise UserError(
                f"{part.name} has no partner in another language. "
                f"Put the translations beside it as {part.stem}.<language>, line for line."
            )
        return part
    announced = languages_in_name(part.stem)
    tags = usual_order(part.languages, first or (announced[0] if announced else None))
    source, target, languages = choose_languages(tags, wanted, part.name)
    by_language = dict(zip(part.languages, part.files, strict=True))
    files = by_language[tags[source]], by_language[tags[target]]
    return replace(part, files=files, languages=languages)


def _assign_splits(parts: list[Part], wanted: Pair | None, path: Path) -> Layout:
    # Strays such as model.pt or notes.org look like one side of a pair, but claim no split.
    parts = [p for p in parts if len(p.languages) != 1 or _split_of(p)] or parts
    if not parts:
        raise UserError(
            f"Found no corpus in {path}. Expected files such as train.en and train.es, "
            "or a .tsv, .csv, .jsonl or .tmx file."
        )
    claims: dict[str | None, list[Part]] = defaultdict(list)
    for part in parts:
        claims[_split_of(part)].append(part)
    # A .txt or .json beside a more obvious corpus is somebody's notes.
    obvious = [p for p in claims[None] if p.languages or p.files[0].suffix not in (".txt", ".json")]
    claims["train"] = claims["train"] or obvious or claims[None]
    chosen = {}
    for split in _SPLITS:
        rivals = [part for part in claims[split] if _could_give(part, wanted)] or claims[split]
        if split == "train" and len(rivals) > 1:
            raise UserError(
                f"{path} holds several corpora ({'; '.join(part.name for part in rivals[:5])}). "
                "Name one of those files or, if they are two sides, call them like train.en and "
                "train.es."
            )
        if rivals:
            chosen[split] = min(rivals, key=lambda part: (part.stem != split, part.stem))
    unused = [part for part in parts if part not in chosen.values()]
    return Layout({split: _directed(part, wanted) for split, part in chosen.items()}, unused)


def _split_of(part: Part) -> str | None:
    return next((split for split, name in _SPLITS.items() if name.search(part.stem.lower())), None)


def _could_give(part: Part, wanted: Pair | None) -> bool:
    needed = set(map(base_language, wanted or ()))
    found = set(map(base_language, part.languages))
    return not found or (len(found) > 1 and needed <= found)
