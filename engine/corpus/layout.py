"""Which files make up a corpus, and the split and language of each, told from their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from engine.corpus.files import File, files_in
from engine.corpus.languages import (
    CODE,
    UNKNOWN,
    base_language,
    choose_languages,
    is_common,
    is_unmistakable,
    language_named,
    languages_in_name,
    usual_order,
)
from engine.corpus.records import Pair
from engine.errors import UserError

GRAMMAR_FILES = ("grammar.toml", "lexicon.toml")
_PAIR_SUFFIXES = {".tsv", ".tab", ".txt", ".csv", ".jsonl", ".ndjson", ".json", ".tmx"}
_CONVERT = "Convert it to TMX, or to a tab-separated file."
_OTHER_FORMATS = {
    (".xlsx", ".xls", ".ods", ".numbers"): ("a spreadsheet", "Save the sheet as CSV UTF-8."),
    (".parquet", ".arrow"): ("an Arrow or Parquet table", "Export it as JSON Lines."),
    (".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"): ("an archive", "Unpack it first."),
    (".po", ".pot", ".mo"): ("a gettext PO catalogue", _CONVERT),
    (".xliff", ".xlf", ".sdlxliff", ".mqxliff"): ("XLIFF", _CONVERT),
    (".sgm", ".sgml"): ("WMT or IWSLT XML", "Save each <seg> as a line of dev.en, dev.es or such."),
    (".srt", ".vtt"): ("subtitles", "Align them, and save the pairs as a tab-separated file."),
    (".docx", ".doc", ".odt", ".rtf", ".pdf"): ("a document", "Save the pairs as CSV UTF-8."),
    (".apkg",): ("an Anki deck", "Export it as notes in plain text."),
}
_OTHER_SUFFIXES = {suffix for suffixes in _OTHER_FORMATS for suffix in suffixes} | {".xml", ".zip"}
_NOT_LANGUAGES = {".bak", ".bin", ".bz", ".ids", ".idx", ".ini", ".jpg", ".log", ".md", ".npy"}
_NOT_LANGUAGES |= {".png", ".py", ".rst", ".sh", ".tmp", ".yml", *_OTHER_SUFFIXES}
_MOST_DEEP_FILES = 2000  # looked at, so that a folder with a whole project in it opens quickly
_PAPERWORK = re.compile(
    r"[._~]|(readme|licen[cs]es?|citation|dataset_infos?)(?![a-z])", re.IGNORECASE
)
_OPENNMT_SIDE = re.compile(r"(?P<side>src|tgt)[-_](?P<split>train|dev|val|valid|test)\.txt")
_SPLITS = {
    "train": re.compile(r"(?<![a-z])train(ing|set)?(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])((news)?dev(set|elopment)?|val|valid|validation)(?![a-z])"),
    "test": re.compile(r"^test|(?<![a-z])((news|dev)?test(set|ing)?|tst)(?![a-z])"),
}


@dataclass(frozen=True)
class Part:
    """One file of pairs, or files whose lines answer each other."""

    stem: str
    files: tuple[File, ...]
    languages: tuple[str, ...] = ()  # Of each file, or of a lone file's columns, as named.

    @property
    def name(self) -> str:
        return " + ".join(file.name for file in self.files)

    @property
    def one_sided_note(self) -> str:
        return f"{self.name} has no translations, so it was not read."


@dataclass(frozen=True)
class Layout:
    parts: dict[str, Part]  # By split. Line-aligned files come source first.
    notes: Sequence[str] = ()  # About the files that are not read.


def find_layout(path: Path, wanted: Pair | None) -> Layout:
    """Make sense of a folder, a zip, a file, or the common prefix of line-aligned files."""
    if path.is_dir() or (path.suffix.lower() == ".zip" and path.exists()):
        return _folder_layout(path, wanted)
    file = File(path)
    _, language = _stem_and_language(file)
    for part in aligned_files_beside(path) if language or not path.exists() else []:
        if file in part.files or (not path.exists() and is_prefix(path, part)):
            return Layout({"train": _directed(part, wanted, first=language)})
    return Layout({"train": _lone_file(file, wanted)})


def refuse_other_format(name: str, suffix: str) -> None:
    for suffixes, (kind, remedy) in _OTHER_FORMATS.items():
        if suffix in suffixes:
            raise UserError(f"{name} is {kind}, which cannot be read. {remedy}")


def aligned_files_beside(path: Path) -> list[Part]:
    return [part for part in _group(files_in(path.parent), None) if len(part.files) > 1]


def is_prefix(path: Path, part: Part) -> bool:
    return part.stem == path.name.rstrip("._-")


def _stem_and_language(file: File) -> tuple[str, str | None]:
    """train.en.gz, train.en.txt and train_english.txt are all the English side of "train"."""
    name = re.sub(r"(?i)\.gz$", "", file.name)
    if side := _OPENNMT_SIDE.fullmatch(name):
        return side["split"], side["side"]
    stem, dot, last = name.rpartition(".")
    if file.suffix == ".txt":
        side = re.search(r"(?:^|[._ -])([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}-[A-Z]{2}|[^._ -]+)$", stem)
        if side and language_named(side[1]) and not _split_named(side[1]):
            both_sides = languages_in_name(stem[-2 * len(side[0]) - 8 :], None)  # en-es.txt
            if not both_sides or side[0][0] == ".":
                return stem[: side.start()], side[1]
    elif _split_named(last) and re.fullmatch(CODE, stem):  # FLORES has eng_Latn.devtest.
        return last, stem
    elif file.suffix not in _PAIR_SUFFIXES | _NOT_LANGUAGES and (
        (dot and re.fullmatch(CODE, last))
        or is_common(last)
        or (last.istitle() and language_named(last))
    ):
        return stem, last
    return stem or name, None


def _group(files: list[File], wanted: Pair | None) -> list[Part]:
    sides: dict[tuple[object, str], dict[str, File]] = defaultdict(dict)
    for file in files:
        stem, language = _stem_and_language(file)
        if language:  # Of train.en and train.en.gz, the first stands for both.
            sides[file.folder, stem].setdefault(language, file)
    parts = []
    for (_, stem), side in sides.items():
        is_txt = all(file.suffix == ".txt" for file in side.values())
        if tags := _true_languages(stem, list(side)) if is_txt else list(side):
            parts.append(Part(stem, tuple(side[tag] for tag in tags), tuple(tags)))
    taken = {file for part in parts for file in part.files}
    tables = [file for file in files if file not in taken and file.suffix in _PAIR_SUFFIXES]
    return parts + [_lone_file(file, wanted) for file in tables]


def _true_languages(stem: str, tags: list[str]) -> list[str]:
    """Of the last words in the names of some .txt files, those that mark the sides of a corpus.

    part_one.txt and part_two.txt end in ISO 639-3 codes, and manythings.org's spa.txt is a table.
    """
    if not stem and all(len(tag) == 3 and tag != "eng" for tag in tags):
        return []
    sure = [tag for tag in tags if is_unmistakable(tag) or len(base_language(tag)) == 2]
    sure += [tag for tag in tags if tag not in sure and base_language(tag) in UNKNOWN]
    return sure if len(sure) > 1 else tags if sure and len(tags) == 2 else []


def _lone_file(file: File, wanted: Pair | None) -> Part:
    name = re.sub(r"(?i)\.gz$", "", file.name)
    stem = name.rpartition(".")[0] or name
    # manythings.org puts English first in spa.txt, although it calls the zip spa-eng.
    if code := re.fullmatch(r"([a-z]{3})(-eng)?\.txt", name):
        asked = [base_language(tag) for tag in wanted or ()]
        language = base_language(code[1])
        known = language in asked if asked else len(language) == 2
        in_zip = f"{code[1]}-eng" in f"{file.path}/{file.member}"
        is_manythings = (known or in_zip or is_unmistakable(code[1])) and not code[2]
        return Part(stem, (file,), ("en", code[1]) if is_manythings and language != "en" else ())
    return Part(stem, (file,), languages_in_name(stem, wanted) or ())


def _directed(part: Part, wanted: Pair | None, first: str | None = None) -> Part:
    """Of line-aligned files, keep the source and the target, in that order."""
    if len(part.files) == 1:
        if len(part.languages) == 1:
            raise UserError(
                f"{part.name} has no partner in another language. "
                f"Put the translations beside it as {part.stem}.<language>, line for line."
            )
        return part
    announced = languages_in_name(part.stem, None)
    tags = usual_order(part.languages, first or (announced[0] if announced else None))
    source, target, _ = choose_languages(tags, wanted, part.name)
    by_language = dict(zip(part.languages, part.files, strict=True))
    files = by_language[tags[source]], by_language[tags[target]]
    return replace(part, files=files, languages=(tags[source], tags[target]))


def _folder_layout(path: Path, wanted: Pair | None) -> Layout:
    files = [file for file in files_in(path) if not _PAPERWORK.match(file.name)]
    below = [
        File(child) for child in sorted(path.glob("[!._]*/*")) if not _PAPERWORK.match(child.name)
    ]
    in_splits = [file for file in below if _split_named(file.folder.name)]
    if not (parts := _group(files, wanted) or _group(in_splits, wanted)):
        for file in files:
            refuse_other_format(file.name, file.suffix)
        raise UserError(
            f"Found no corpus in {path}. Expected files such as train.en and train.es, "
            "or a .tsv, .csv, .jsonl or .tmx file."
        )
    alone_in_zip = len(parts) == 1 and not path.is_dir()
    chosen = {"train": parts[0]} if alone_in_zip else _assign_splits(parts, wanted, path)
    # manythings.org's spa-eng has English first, so that kind of name gives no direction.
    hint = None if re.match("[a-z]{3}-eng", path.name) else languages_in_name(path.name, wanted)
    sides = {tag for part in chosen.values() if len(part.files) > 1 for tag in part.languages}
    directed: dict[str, Part] = {}
    notes = []
    for split, part in chosen.items():
        one_side = len(part.files) == 1 and _stem_and_language(part.files[0])[1] in sides
        if (one_side or len(part.languages) == 1) and split != "train" and directed:
            notes.append(part.one_sided_note)
        else:
            directed[split] = _directed(
                replace(part, languages=part.languages or hint or ()), wanted
            )
    seen = {file for part in chosen.values() for file in part.files}
    deeper = map(File, sorted(islice(path.glob("[!._]*/[!._]*/**/[!._]*"), _MOST_DEEP_FILES)))
    unread = [
        file for file in (*files, *below, *deeper) if file not in seen and _may_hold_text(file)
    ]
    if names := [file.member or str(file.path.relative_to(path)) for file in unread]:
        more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
        notes.append(
            f"Not read from {path.name}: {', '.join(names[:6])}{more}. "
            "Each split is read from one file, or one pair of files."
        )
    return Layout(directed, notes)


def _may_hold_text(file: File) -> bool:
    _, language = _stem_and_language(file)
    return file.suffix in _PAIR_SUFFIXES | _OTHER_SUFFIXES or language is not None


def _assign_splits(parts: list[Part], wanted: Pair | None, path: Path) -> dict[str, Part]:
    # Strays such as model.pt or notes.org look like one side of a pair, but claim no split.
    parts = [p for p in parts if len(p.languages) != 1 or _split_of(p, path)] or parts
    claims: dict[str | None, list[Part]] = defaultdict(list)
    for part in parts:
        claims[_split_of(part, path)].append(part)
    # A .txt or .json beside a more obvious corpus is probably not one.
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
        if rivals:  # "test" comes first, then "test2016", then "newstest2016" or "devtest".
            chosen[split] = min(rivals, key=lambda part: _preference(part.stem, split))
    return chosen


def _preference(stem: str, split: str) -> tuple[bool, bool, str]:
    return stem != split, bool(re.search("news(dev|test)|devtest", stem)), stem


def _split_of(part: Part, top: Path) -> str | None:
    stem = part.stem.lower()
    in_stem = next((split for split, name in _SPLITS.items() if name.search(stem)), None)
    folder = part.files[0].folder
    return in_stem or (None if str(folder) == str(top) else _split_named(folder.name))


def _split_named(word: str) -> str | None:
    return next((split for split, name in _SPLITS.items() if name.fullmatch(word.lower())), None)


def _could_give(part: Part, wanted: Pair | None) -> bool:
    needed = set(map(base_language, wanted or ()))
    found = set(map(base_language, part.languages))
    return not found or (len(found) > 1 and needed <= found)
