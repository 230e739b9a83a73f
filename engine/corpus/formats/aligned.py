"""Two files whose lines answer each other."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from engine.corpus.files import TextFile
from engine.corpus.formats.segments import has_segments, segment_rows
from engine.corpus.languages import base_language, choose_languages, language_named
from engine.corpus.layout import Part
from engine.corpus.records import OneSided, Options, Reading, Reason, Row
from engine.errors import UserError
from engine.progress import Progress, silent

# A tag alone on its line, as in Europarl, or a line about a talk, as in IWSLT.
_TAG_LINE = re.compile(
    r"\s*<(/?\w+)[^<>]*>\s*$"
    r"|\s*<(url|keywords|speaker|talkid|title|description|reviewer|translator)\b.*</\2>\s*$"
)


def read_aligned(part: Part, options: Options, progress: Progress) -> Reading:
    _, _, languages = choose_languages(part.languages, options.languages, part.name)
    spoken = tuple(map(base_language, languages))
    source = TextFile(part.files[0], options.encoding, progress, spoken[:1])
    target = TextFile(part.files[1], options.encoding, silent, spoken[1:])
    for text in (source, target):
        if not text.head.strip():
            raise OneSided(f"{text.name} is empty. It should have a sentence on each line.")
    encoding = " and ".join(dict.fromkeys([source.encoding, target.encoding]))
    files, notes = (source.name, target.name), source.notes + target.notes
    if any(has_segments(text) for text in (source, target)):
        segments = segment_rows(source, target)
        return Reading(files, "WMT or IWSLT segments", encoding, languages, segments, notes)
    starts = [line for text in (source, target) for line in text.head.split("\n")[:-1]]
    if len(starts) > 10 and all("\t" in line.strip() for line in starts):
        raise UserError(
            f"{part.name} were taken as the two sides of a corpus, but every line has a tab.\n"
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

    return Reading(files, "line-aligned files", encoding, languages, rows(), notes)


def _is_same_tag(left: str, right: str) -> bool:
    first, second = _TAG_LINE.match(left), _TAG_LINE.match(right)
    return bool(first and second and first.groups() == second.groups())
