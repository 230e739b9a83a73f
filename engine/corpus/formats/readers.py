"""Pick the reader for a part of a corpus, and read line-aligned files."""

from collections.abc import Iterator
from itertools import zip_longest

from engine.corpus.files import TextFile
from engine.corpus.formats.dlstudio import is_dlstudio_archive, read_dlstudio
from engine.corpus.formats.json_lines import is_json, read_json
from engine.corpus.formats.tables import read_table
from engine.corpus.formats.tmx import read_tmx
from engine.corpus.layout import Part
from engine.corpus.records import Options, Reading, Row
from engine.errors import UserError
from engine.progress import Progress, silent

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
    if not text.head:
        raise UserError(f"{file.name} is empty. It should have a sentence pair on each line.")
    if file.suffix == ".tmx" or text.head.lstrip().startswith(("<?xml", "<tmx")):
        return read_tmx(text, options)
    if is_json(text):
        return read_json(text, part.languages, options)
    return read_table(text, part.languages, options)


def _read_aligned(part: Part, options: Options, progress: Progress) -> Reading:
    source = TextFile(part.files[0], options.encoding, progress)
    target = TextFile(part.files[1], options.encoding, silent)
    starts = [line for text in (source, target) for line in text.head.split("\n")[:-1]]
    if len(starts) > 10 and all("\t" in line.strip() for line in starts):
        raise UserError(
            f"{part.name} are named like the two sides of a corpus, but every line has a tab.\n"
            "Keep only the sentence on each line or, if a file holds pairs, rename it to .tsv."
        )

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
