"""JSON Lines, flat or under "translation" as on Hugging Face, or one JSON list of such records."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import msgspec

from engine.corpus.files import TextFile
from engine.corpus.formats.columns import choose_columns
from engine.corpus.formats.tables import SAMPLE_ROWS
from engine.corpus.languages import language_named, usual_order
from engine.corpus.records import Options, Reading, Reason, Row
from engine.errors import UserError

_MOST_KEYS = 1000
# A raw tab or NUL in a string, or a comma after the last value, is not JSON but leaves no doubt.
_decode = json.JSONDecoder(strict=False).decode
_TRAILING_COMMA = re.compile(r",\s*([\]}]+)$")
_LIST_OF_RECORDS = re.compile(r"\s*\[\s*[\[{]")


def is_json(text: TextFile) -> bool:
    named = text.file.suffix in (".jsonl", ".ndjson", ".json")
    return named or bool(_fields(text.head.lstrip().partition("\n")[0]))


def read_json(text: TextFile, hint: Sequence[str], options: Options) -> Reading:
    listed = _listed_records(text) if _LIST_OF_RECORDS.match(text.head) else None

    def records() -> Iterable[str]:
        return text.lines() if listed is None else (str(raw, "utf-8") for raw in listed)

    first_records = map(_fields, islice(filter(str.strip, records()), SAMPLE_ROWS))
    sample = [fields for fields in first_records if any(fields.values())]
    if not sample:
        raise UserError(
            f"Found no JSON records of text in {text.name}. Each line should be a whole record, "
            'such as {"en": "Hello", "es": "Hola"}.'
        )
    keys = list(dict.fromkeys(key for fields in sample for key in fields))[:_MOST_KEYS]
    if sum(language_named(key) is not None for key in keys) > 1:  # Keys come in any order.
        keys = usual_order(keys, hint[0] if hint else None)
    table = [[fields.get(key, "") for key in keys] for fields in sample]
    first, second, languages = choose_columns(keys, table, hint, options, text.name)
    source, target = keys[first], keys[second]

    def rows() -> Iterator[Row]:
        for number, record in enumerate(records(), 1):
            if fields := _fields(record):
                yield number, (fields.get(source, ""), fields.get(target, ""))
            else:
                yield number, Reason.MALFORMED if record.strip() else Reason.EMPTY

    kind = "JSON Lines" if listed is None else "JSON list (lines count its records)"
    return Reading(f"{kind}, keys {source} and {target}", text.encoding, languages, rows())


def _listed_records(text: TextFile) -> list[msgspec.Raw]:
    try:
        return msgspec.json.decode("".join(text.chunks()).lstrip("\ufeff"), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{text.name} is not valid JSON ({error}). Export it again.") from None


def _fields(text: str) -> dict[str, str]:
    """The text in a record, by key, or by position in a list. Nothing if it is no record."""
    try:
        record = _decode(_TRAILING_COMMA.sub(r"\1", text.rstrip(", \t")))
    except (ValueError, RecursionError):
        return {}
    if isinstance(record, list):
        record = {str(position): value for position, value in enumerate(record, 1)}
    if not isinstance(record, dict):
        return {}
    if isinstance(record.get("translation"), dict):
        record = record["translation"]
    return {key: value if isinstance(value, str) else "" for key, value in record.items()}
