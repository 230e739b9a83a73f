"""The test sets of IWSLT, and of WMT until 2020: a file of <seg> elements for each language.

They look like XML, but many have a bare & or < in their text, so no XML parser takes them.
"""

import html
import re
from collections.abc import Iterator

from engine.corpus.files import TextFile
from engine.corpus.names import SEGMENT_SUFFIXES
from engine.corpus.records import Row
from engine.errors import UserError

_TAG = re.compile(r"(?i)<(doc|seg)\b([^<>]*)>|</seg>")
_ID = re.compile(r"""(?i)\b(?:doc)?id\s*=\s*(?:["']([^"']*)|([^\s/]+))""")
_ENTITY = re.compile(r"&#?\w+;")  # `html.unescape` alone would also change "R&regional".

Key = tuple[str, str]  # the ids of the document and of the segment


def has_segments(text: TextFile) -> bool:
    return text.file.suffix in SEGMENT_SUFFIXES


def segment_rows(source: TextFile, target: TextFile) -> Iterator[Row]:
    """Paired by their ids, since documents may be in any order. The first reference is used."""
    targets = _segments(target)
    waiting: dict[Key, str] = {}
    paired: set[Key] = set()
    for line, key, sentence in _segments(source):
        while key not in waiting:
            if (following := next(targets, None)) is None:
                raise _unpaired(key, source, target)
            waiting.setdefault(*following[1:])
        paired.add(key)
        yield line, (sentence, waiting.pop(key))
    if not paired:
        raise UserError(f"Found no <seg> in {source.name}, so it is no WMT or IWSLT set.")
    for key in (*waiting, *(key for _, key, _ in targets)):
        if key not in paired:
            raise _unpaired(key, target, source)


def _unpaired(key: Key, present: TextFile, absent: TextFile) -> UserError:
    return UserError(
        f"{present.name} has segment {key[1]} of document {key[0]!r}, but {absent.name} does not.\n"
        "Check that they are the two sides of one set."
    )


def _segments(text: TextFile) -> Iterator[tuple[int, Key, str]]:
    """The line on which each <seg> starts, its key and its text."""
    document, segment, start = "", "", 0
    pieces: list[str] | None = None  # of the open segment, a line each
    for number, line in enumerate(text.lines(), 1):
        position = 0
        for tag in _TAG.finditer(line):
            if pieces is not None:  # Any tag ends it, since SGML may leave </seg> out.
                words = " ".join(map(str.strip, [*pieces, line[position : tag.start()]]))
                yield start, (document, segment), _ENTITY.sub(lambda m: html.unescape(m[0]), words)
            named = _ID.search(tag[2] or "")
            name, pieces, position = named[1] or named[2] or "" if named else "", None, tag.end()
            if (tag[1] or "").lower() == "doc":
                document = name
            elif tag[1]:
                segment, start, pieces = name, number, []
        if pieces is not None:
            pieces.append(line[position:])
    if pieces is not None:
        raise UserError(f"{text.name} ends within a segment, so it is cut short. Fetch it again.")
