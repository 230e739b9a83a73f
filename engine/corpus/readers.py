"""Pick the reader for a part of a corpus; read line-aligned files and JSON Lines."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import msgspec

from engine.corpus.columns import choose_columns
from engine.corpus.dlstudio import is_dlstudio_archive, read_dlstudio
from engine.corpus.files import TextFile
from engine.corpus.languages import language_named, usual_order
from engine.corpus.layout import Part
from engine.corpus.records import Options, Reading, Reason, Row
from engine.corpus.tables import SAMPLE_ROWS, read_table
from engine.corpus.tmx import read_tmx
from engine.errors import UserError
from engine.progress import Progress, silent

_MOST_KEYS = 1000
_SPREADSHEET = "Save the sheet as CSV UTF-8."
_UNREADABLE = {".xlsx": _SPREADSHEET, ".xls": _SPREADSHEET, ".ods": _SPREADSHEET}
_UNREADABLE |= dict.fromkeys([".parquet", ".arrow"], "Export it as JSON Lines.")
_UNREADABLE |= dict.fromkeys([".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z"], "Unpack it first.")


def read_part(part: Part, options: Options, progress: Progress) -> Reading:
    if len(part.files) == 2:
        return _read_aligned(part, options, progress)
    (file,) = part.files
    if is_dlstudio_archive(file):
        return read_dlstudio(file, options)
    if remedy := _UNREADABLE.get(file.suffix):
        raise UserError(f"Cannot read a {file.suffix} file such as {file.name}. {remedy}")
    text = TextFile(file, options.encoding, progress)
    start = text.head.lstrip()
    if file.suffix == ".tmx" or start.startswith(("<?xml", "<tmx")):
        return read_tmx(text, options)
    if file.suffix in (".jsonl", ".ndjson", ".json") or _fields(start.partition("\n")[0]):
        return _read_json_lines(text, part.languages, options)
    return read_table(text, part.languages, options)


def _read_aligned(part: Part, options: Options, progress: Progress) -> Reading:
    source = TextFile(part.files[0], options.encoding, progress)
    target = TextFile(part.files[1], options.encoding, silent)

    def rows() -> Iterator[Row]:
        for number, (left, right) in enumerate(zip_longest(source.lines(), target.lines()), 1):
            if left is not None and right is not None:
                yield number, (left, right)
            elif (left or right or "").strip():  # Blank lines at the end shift nothing.
                raise UserError(
                    f"{source.name} has {sum(1 for _ in source.lines()):,} lines but "
                    f"{target.name} has {sum(1 for _ in target.lines()):,}.\nEach line must be "
                    "the translation of the same line in the other file: find where they part."
                )

    encoding = " and ".join(dict.fromkeys([source.encoding, target.encoding]))
    return Reading("line-aligned files", encoding, (part.languages[0], part.languages[1]), rows())


def _fields(line: str) -> dict[str, str]:
    """The text in a line of JSON, by key, or by position in a list."""
    try:
        record = msgspec.json.decode(line)
    except (msgspec.DecodeError, RecursionError):
        return {}
    if isinstance(record, list):
        record = {str(position): value for position, value in enumerate(record, 1)}
    if not isinstance(record, dict):
        return {}
    if isinstance(record.get("translation"), dict):
        record = record["translation"]
    return {key: value if isinstance(value, str) else "" for key, value in record.items()}


def _read_json_lines(text: TextFile, hint: Sequence[str], options: Options) -> Reading:
    lines = islice(filter(str.strip, text.lines()), SAMPLE_ROWS)
    sample = [fields for fields in map(_fields, lines) if any(fields.values())]
    if not sample:
        raise UserError(
            f"Found no JSON Lines in {text.name}. Each line should be one whole record, such as "
            '{"en": "Hello", "es": "Hola"}.'
        )
    keys = list(dict.fromkeys(key for fields in sample for key in fields))[:_MOST_KEYS]
    if sum(language_named(key) is not None for key in keys) > 1:  # Keys come in any order.
        keys = usual_order(keys, hint[0] if hint else None)
    table = [[fields.get(key, "") for key in keys] for fields in sample]
    first, second, languages = choose_columns(keys, table, hint, options, text.name)
    source, target = keys[first], keys[second]

    def rows() -> Iterator[Row]:
        for number, line in enumerate(text.lines(), 1):
            if fields := _fields(line):
                yield number, (fields.get(source, ""), fields.get(target, ""))
            else:
                yield number, Reason.MALFORMED if line.strip() else Reason.EMPTY

    return Reading(f"JSON Lines, keys {source} and {target}", text.encoding, languages, rows())
