"""Pick the reader for each part of a corpus, and read line-aligned files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

from engine.corpus.files import TextFile
from engine.corpus.formats.dlstudio import is_dlstudio_archive, read_dlstudio
from engine.corpus.formats.json_lines import is_json, read_json
from engine.corpus.formats.tables import read_table
from engine.corpus.formats.tmx import read_tmx
from engine.corpus.languages import UNKNOWN, base_language, choose_languages, language_named
from engine.corpus.layout import Layout, Part, refuse_other_format
from engine.corpus.records import OneSided, Options, Reading, Reason, Row
from engine.errors import UserError
from engine.progress import Progress, silent

# A tag alone on its line, as in Europarl, or a line about a talk, as in IWSLT.
_TAG_LINE = re.compile(
    r"\s*<(/?\w+)[^<>]*>\s*$"
    r"|\s*<(url|keywords|speaker|talkid|title|description|reviewer|translator)\b.*</\2>\s*$"
)


def read_parts(layout: Layout, options: Options, progress: Progress) -> dict[str, Reading]:
    """Each split's reading, all in one direction. A test set with only one side is left out."""
    readings = {}
    for split, part in layout.parts.items():
        try:
            readings[split] = _read_part(part, options, progress)
        except OneSided:
            if split != "test" or not readings:
                raise
            continue
        if readings[split].languages != UNKNOWN:  # The first file settles it for the rest.
            options = replace(options, languages=readings[split].languages)
    _refuse_unclear_direction(layout, options)
    return readings


def _refuse_unclear_direction(layout: Layout, options: Options) -> None:
    """If one file's header turns it around, a file without a header may need turning too."""
    if len(layout.parts) == 1 or options.columns:
        return
    as_written = {}
    for part in layout.parts.values():
        with suppress(UserError):  # A file with more than two languages is read by their names.
            if len(part.files) == 1:
                reading = _read_part(part, replace(options, languages=None), silent)
                as_written[reading.languages] = part.name
    if UNKNOWN in as_written and (turned := as_written.keys() - {UNKNOWN, options.languages}):
        raise UserError(
            f"{as_written[turned.pop()]} names its languages, but {as_written[UNKNOWN]} does not, "
            "so its direction is unclear. Give every file a header."
        )


def _read_part(part: Part, options: Options, progress: Progress) -> Reading:
    if len(part.files) == 2:
        return _read_aligned(part, options, progress)
    (file,) = part.files
    if is_dlstudio_archive(file):
        return read_dlstudio(file, options)
    refuse_other_format(file.name, file.suffix)
    spoken = [*map(base_language, options.languages or part.languages)]
    text = TextFile(file, options.encoding, progress, spoken)
    if not text.head:
        raise UserError(f"{file.name} is empty. It should have a sentence pair on each line.")
    if file.suffix in (".tmx", ".xml") or text.head.lstrip().startswith(("<?xml", "<tmx")):
        refuse_other_format(file.name, ".xliff" if "<xliff" in text.head else "")
        refuse_other_format(file.name, ".sgm" if "<seg id=" in text.head else "")
        return read_tmx(text, options)
    return (read_json if is_json(text) else read_table)(text, part.languages, options)


def _read_aligned(part: Part, options: Options, progress: Progress) -> Reading:
    _, _, languages = choose_languages(part.languages, options.languages, part.name)
    spoken = tuple(map(base_language, languages))
    source = TextFile(part.files[0], options.encoding, progress, spoken[:1])
    target = TextFile(part.files[1], options.encoding, silent, spoken[1:])
    for text in (source, target):
        if not text.head.strip():
            raise OneSided(f"{text.name} is empty. It should have a sentence on each line.")
    starts = [line for text in (source, target) for line in text.head.split("\n")[:-1]]
    if len(starts) > 10 and all("\t" in line.strip() for line in starts):
        raise UserError(
            f"{part.name} are named like the two sides of a corpus, but every line has a tab.\n"
            "Keep only the sentence on each line or, if a file holds pairs, rename it to .tsv."
        )

    def rows() -> Iterator[Row]:
        for number, (left, right) in enumerate(zip_longest(source.lines(), target.lines()), 1):
            if left is not None and right is not None:
                if number == 1 and (language_named(left), language_named(right)) == spoken:
                    yield number, Reason.HEADING
                else:
                    is_markup = "<" in left and _is_same_tag(left, right)
                    yield number, Reason.MARKUP if is_markup else (left, right)
            elif (left or right or "").strip():  # Blank lines at the end shift nothing.
                raise UserError(
                    f"{source.name} has {sum(1 for _ in source.lines()):,} lines but "
                    f"{target.name} has {sum(1 for _ in target.lines()):,}.\nEach line must be "
                    "the translation of the same line in the other file: find where they diverge."
                )

    encoding = " and ".join(dict.fromkeys([source.encoding, target.encoding]))
    files, notes = (source.name, target.name), source.notes + target.notes
    return Reading(files, "line-aligned files", encoding, languages, rows(), notes)


def _is_same_tag(left: str, right: str) -> bool:
    first, second = _TAG_LINE.match(left), _TAG_LINE.match(right)
    return bool(first and second and first.groups() == second.groups())
