"""JSON Lines or one JSON document, with the pairs as its records or nested inside them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import msgspec

from engine.corpus.files import TextFile
from engine.corpus.formats.columns import LABELS, choose_columns, words_in
from engine.corpus.formats.tables import SAMPLE_ROWS
from engine.corpus.languages import UNKNOWN, is_common, is_unmistakable, language_named, usual_order
from engine.corpus.records import Options, Reading, Reason, Row
from engine.errors import UserError

_MAX_KEYS = 1000
_MAX_DEPTH = 10
# Two slips are forgiven: a raw tab or NUL in a string, and a comma after the last value.
_decode = json.JSONDecoder(strict=False).decode
_TRAILING_COMMA = re.compile(r",\s*([\]}]+)$")
_LIST_OF_RECORDS = re.compile(r"\s*\[\s*[\[{]")
_INDENTED_OBJECT = re.compile(r"\s*\{\s*[\r\n]")
_STRING = r'\s*"(?:[^"\\]|\\.)*+"\s*'
_TEXT_FIELDS = re.compile(rf"\s*\{{(?:{_STRING}:{_STRING},){{10}}")
_MESSAGE_ID = re.compile(r"\w+(?:[._]\w+)+|[a-z]+[A-Z]\w+")  # menu.open, MENU_OPEN, menuOpen


def is_json(text: TextFile) -> bool:
    named = text.file.suffix in (".jsonl", ".ndjson", ".json")
    return named or bool(_fields(_parse(text.head.lstrip().partition("\n")[0])))


def read_json(text: TextFile, hint: Sequence[str], options: Options) -> Reading:
    whole = _LIST_OF_RECORDS.match(text.head) or _INDENTED_OBJECT.match(text.head)
    # One object may be too long for a line.
    whole = whole or (_TEXT_FIELDS.match(text.head) if "\n" not in text.head else None)
    listed = _listed_records(text) if whole else None

    def records() -> Iterator[object]:
        lines = text.lines() if listed is None else (str(raw, "utf-8") for raw in listed)
        return (_parse(line) if line.strip() else Reason.EMPTY for line in lines)

    kind = "JSON Lines" if listed is None else "JSON list (lines count its records)"
    match list(islice((record for record in records() if record is not Reason.EMPTY), 2)):
        case [dict(record)] if _maps_sources_to_targets(record, options):
            reading = _read_mapping(text.name, record, hint, options)
        case _:
            reading = read_records(text.name, kind, records, hint, options)
    return replace(reading, encoding=text.encoding, notes=text.notes)


def _maps_sources_to_targets(record: dict[str, object], options: Options) -> bool:
    """Whether a file's only object is like {"Hello": "Hola", ...}, rather than one record."""
    texts = [value for value in record.values() if isinstance(value, str)]
    has_records = any(isinstance(value, dict | list) for value in record.values())
    has_names = any(not name.isdecimal() for name in options.columns or ())
    # Most short words are language codes too, so only a few sure ones make it a record.
    keys = list(islice(record, 10))
    names = [key for key in keys if is_unmistakable(key) or key.lower() in LABELS]
    is_pair = (len(keys) == 2 or len(names) > 1) and _is_pair(dict.fromkeys(keys, ""), Options())
    is_record = len(keys) < 10 and (is_pair or 2 * len(names) > len(keys))
    return 2 * len(texts) > len(record) and not (has_records or has_names or is_record)


def _read_mapping(
    name: str, record: dict[str, object], hint: Sequence[str], options: Options
) -> Reading:
    table = list(_fields(record).items())
    if 2 * sum(bool(_MESSAGE_ID.fullmatch(key)) for key in record) > len(record):
        raise UserError(
            f"The keys of {name} are ids of messages, so it has only one language.\n"
            "Pair each message with that of another language, in a tab-separated file."
        )
    source, target, languages = choose_columns([], table[:SAMPLE_ROWS], hint, options, name)
    rows = ((number, (row[source], row[target])) for number, row in enumerate(table, 1))
    return Reading((name,), "JSON object (lines count its keys)", "UTF-8", languages, rows)


def read_records(
    name: str,
    kind: str,
    records: Callable[[], Iterator[object]],
    hint: Sequence[str],
    options: Options,
) -> Reading:
    """Find the two keys in dicts or lists of any `kind`. A blank line is `Reason.EMPTY`."""
    first_records = list(islice((r for r in records() if r is not Reason.EMPTY), SAMPLE_ROWS))
    sample = [fields for fields in map(_fields, first_records) if any(fields.values())]
    nested = False
    if not any(_is_pair(fields, options) for fields in sample):
        inner = [pair for record in first_records for pair in _nested_pairs(record, options)]
        nested, sample = bool(inner), inner[:SAMPLE_ROWS] or sample
    if not sample:
        raise UserError(
            f"Found no JSON records of text in {name}. Each line should be a whole record, "
            'such as {"en": "Hello", "es": "Hola"}.'
        )
    keys = list(dict.fromkeys(key for fields in sample for key in fields))[:_MAX_KEYS]
    if sum(map(is_common, keys)) > 1:  # Keys come in any order.
        keys = usual_order(keys, hint[0] if hint else None)
    table = [[fields.get(key, "") for key in keys] for fields in sample]
    first, second, languages = choose_columns(keys, table, hint, options, name)
    source, target = keys[first], keys[second]
    named = any(
        words_in(key) & LABELS or any(map(is_common, words_in(key))) for key in (source, target)
    )
    if not (nested or named or options.columns) and any(map(_has_nested_text, first_records)):
        raise UserError(
            f"{name} has text nested in its records, so {source} and {target} may not be the "
            "pairs. Give the two keys, at any depth, as in --columns en,es."
        )

    def rows() -> Iterator[Row]:
        for number, record in enumerate(records(), 1):
            inner = list(_nested_pairs(record, options)) if nested else []
            for fields in inner or [_fields(record)]:
                if fields:
                    yield number, (fields.get(source, ""), fields.get(target, ""))
                else:
                    yield number, Reason.EMPTY if record is Reason.EMPTY else Reason.MALFORMED

    kind = f"nested {kind.split()[0]} (lines count its outer records)" if nested else kind
    described = f"{kind}, keys {source} and {target}"
    return Reading((name,), described, "UTF-8", languages, rows())


def _listed_records(text: TextFile) -> list[msgspec.Raw]:
    text.file.check_fits_memory()
    try:
        document = "".join(text.chunks()).lstrip("\ufeff").strip()
        listed = document if document[0] == "[" else f"[{document}]"
        return msgspec.json.decode(listed, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{text.name} is not valid JSON ({error}). Export it again.") from None


def _parse(text: str) -> object:
    try:
        return _decode(_TRAILING_COMMA.sub(r"\1", text.rstrip(", \t")))
    except (ValueError, RecursionError):
        return None


def _is_pair(fields: dict[str, str], options: Options) -> bool:
    """Whether two of these keys are languages, or are the columns that were asked for."""
    if options.columns:
        return all(
            name.isdecimal() or name.casefold() in map(str.casefold, fields)
            for name in options.columns
        )
    keys = [key for key in fields if language_named(key) and (key != "id" or len(fields) == 2)]
    spoken = [key for key in keys if language_named(key) not in UNKNOWN]
    roles = set(map(language_named, keys)) >= set(UNKNOWN)
    sure = any(map(is_unmistakable, spoken)) or all(map(is_common, spoken))
    return roles or (len(spoken) > 1 and sure)


def _nested_pairs(value: object, options: Options, depth: int = 0) -> Iterator[dict[str, str]]:
    fields = _fields(value) if isinstance(value, dict) else {}
    if any(fields.values()) and _is_pair(fields, options):
        yield fields
    elif depth < _MAX_DEPTH:
        for child in _children(value):
            yield from _nested_pairs(child, options, depth + 1)


def _has_nested_text(record: object) -> bool:
    """Whether a list or an object in this record holds sentences, or further records."""
    inner = (item for child in _children(record) for item in _children(child))
    return any(_children(item) or (isinstance(item, str) and " " in item) for item in inner)


def _children(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _fields(record: object) -> dict[str, str]:
    """The text in a record, by key, or by position in a list. Nothing if it is no record."""
    if isinstance(record, list):
        record = {str(position): value for position, value in enumerate(record, 1)}
    if not isinstance(record, dict):
        return {}
    if isinstance(record.get("translation"), dict):  # As on Hugging Face.
        record = record["translation"]
        if all(isinstance(record.get(key), list) for key in ("language", "translation")):
            record = dict(zip(map(str, record["language"]), record["translation"], strict=False))
    return {key: value if isinstance(value, str) else "" for key, value in record.items()}
