"""What a file's name says: its format, its language, its split and which shard it is."""

import re
from typing import NamedTuple

from engine.corpus.files import File
from engine.corpus.languages import CODE, is_common, language_named, languages_in_name
from engine.errors import UserError

PLAIN_SUFFIXES = {".tsv", ".tab", ".txt", ".csv", ".jsonl", ".ndjson", ".json", ".tmx"}
SHEET_SUFFIXES = {".xlsx", ".xlsm"}
CATALOG_SUFFIXES = {".po", ".pot", ".mo"}
SEGMENT_SUFFIXES = {".xml", ".sgm", ".sgml"}  # WMT and IWSLT have a file for each side.
XML_SUFFIXES = {".tmx", ".xliff", ".xlf", ".sdlxliff", ".mqxliff", *SEGMENT_SUFFIXES}
PAIR_SUFFIXES = {".parquet", *PLAIN_SUFFIXES, *SHEET_SUFFIXES, *CATALOG_SUFFIXES, *XML_SUFFIXES}
_OTHER_FORMATS = {
    (".xls", ".ods", ".numbers"): ("a spreadsheet", "Save the sheet as .xlsx or as CSV UTF-8."),
    (".arrow",): ("an Arrow table", "Export it as Parquet or as JSON Lines."),
    (".zst", ".7z", ".rar"): ("an archive", "Unpack it first."),
    (".srt", ".vtt"): ("subtitles", "Align them, and save the pairs as a tab-separated file."),
    (".docx", ".doc", ".odt", ".rtf", ".pdf"): ("a document", "Save the pairs as CSV UTF-8."),
    (".apkg",): ("an Anki deck", "Export it as notes in plain text."),
}
_TEXT_SUFFIXES = {".zip", ".tar", ".tgz", ".txz", ".tbz"}.union(PAIR_SUFFIXES, *_OTHER_FORMATS)
_NOT_LANGUAGES = {".bak", ".bin", ".bz", ".ids", ".idx", ".ini", ".jpg", ".log", ".md", ".npy"}
_NOT_LANGUAGES |= {".png", ".py", ".rst", ".sh", ".tmp", ".yml", *_TEXT_SUFFIXES}
PAPERWORK = re.compile(
    r"[._~]|(readme|licen[cs]es?|citation|dataset_infos?)(?![a-z])", re.IGNORECASE
)
_OPENNMT_SIDE = re.compile(r"(?P<side>src|tgt)[-_](?P<split>train|dev|val|valid|test)\.txt")
SPLITS = {
    "train": re.compile(r"(?<![a-z])train(ing|set)?(?![a-z])"),
    "dev": re.compile(r"(?<![a-z])((news)?dev(set|elopment)?|val|valid|validation)(?![a-z])"),
    "test": re.compile(r"^test|(?<![a-z])((news|dev|wmt)?test(set|ing)?|tst)(?![a-z])"),
}
_XML_SIDE = re.compile(r"(.+?)(?:[-.](?:src|ref))?\.([a-z]{2,3}(?:[-_][A-Z]{2})?)")
# Hugging Face's train-00000-of-00003, perhaps with a hash, and Spark's part-00000.
_SHARD = re.compile(
    r"(?i)(?P<of>\d+)[-_]of[-_](?P<total>\d+)(-[0-9a-f]{8,})?|"
    r"(part|shard|chunk)[-_. ]?(?P<part>\d++)(?![-_]of[-_])"
)
_LAST_NUMBER = re.compile(r"(?i)(?<![v\d])\d+(?![a-z])(?=\D*$)")


def refuse_other_format(name: str, suffix: str) -> None:
    for suffixes, (kind, remedy) in _OTHER_FORMATS.items():
        if suffix in suffixes:
            raise UserError(f"{name} is {kind}, which cannot be read. {remedy}")


def stem_and_language(file: File) -> tuple[str, str | None]:
    """train.en.gz, train.en.txt and train_english.txt are all the English side of "train"."""
    name = file.unpacked_name
    if side := _OPENNMT_SIDE.fullmatch(name):
        return side["split"], side["side"]
    stem, dot, last = name.rpartition(".")
    if file.suffix == ".txt":
        side = re.search(r"(?:^|[._ -])([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}-[A-Z]{2}|[^._ -]+)$", stem)
        if side and language_named(side[1]) and not split_named(side[1]):
            both_sides = languages_in_name(stem[-2 * len(side[0]) - 8 :], None)  # en-es.txt
            if not both_sides or side[0][0] == ".":
                return stem[: side.start()], side[1]
    elif file.suffix in SEGMENT_SUFFIXES:  # newstest2014-deen-src.de.sgm
        if (side := _XML_SIDE.fullmatch(stem)) and is_common(side[2]):
            return side[1], side[2]
    elif split_named(last) and re.fullmatch(CODE, stem):  # FLORES has eng_Latn.devtest.
        return last, stem
    elif file.suffix not in _NOT_LANGUAGES and (
        (dot and re.fullmatch(CODE, last))
        or is_common(last)
        or (last.istitle() and language_named(last))
    ):
        return stem, last
    return stem or name, None


def may_hold_text(file: File) -> bool:
    return file.suffix in _TEXT_SUFFIXES or stem_and_language(file)[1] is not None


def may_be_a_side(file: File) -> bool:
    """Whether this could be one of two line-aligned files."""
    return file.suffix not in _NOT_LANGUAGES - {".txt", *SEGMENT_SUFFIXES}


def split_in(stem: str) -> str | None:
    return next((split for split, name in SPLITS.items() if name.search(stem.lower())), None)


def split_named(word: str) -> str | None:
    return next((split for split, name in SPLITS.items() if name.fullmatch(word.lower())), None)


class Numbered(NamedTuple):
    family: str  # the name without its number
    number: int
    is_shard: bool  # False if the number could be a year, a size or a version
    total: int | None = None


def numbered(stem: str) -> Numbered | None:
    if found := _SHARD.search(stem):
        total = int(found["total"]) if found["total"] else None
        return Numbered(_SHARD.sub("#", stem), int(found["of"] or found["part"]), True, total)
    if found := _LAST_NUMBER.search(stem):
        is_padded = found[0] != str(int(found[0]))
        return Numbered(_LAST_NUMBER.sub("#", stem), int(found[0]), is_padded)
    return None
