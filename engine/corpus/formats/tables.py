"""Tab-separated files and CSV, as scripts and spreadsheets write them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, islice

from engine.corpus.downloads import tatoeba_edition
from engine.corpus.files import MAX_LINE_CHARACTERS, File, TextFile
from engine.corpus.formats.columns import (
    CREDIT,
    Cells,
    choose_columns,
    is_entry,
    is_header,
    might_be_header,
)
from engine.corpus.records import NoRows, OneSided, Options, Reading, Reason, Row
from engine.errors import UserError

SAMPLE_ROWS = 500
_MAX_TITLE_ROWS = 10
# In a tie the first separator wins, so those that are rare inside sentences come first.
_FORMATS = {"\t": "TSV", "|": "CSV with bars", ";": "CSV with semicolons", ",": "CSV"}
_ALIGNER_BARS = "|||"  # The separator in word aligners' files, which have no quoting.
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_CELL = rf'(?:{_QUOTED}|[^"\t\n]*+)'
_SPREADSHEET_TSV = re.compile(rf"(?:{_CELL}[\t\n])*+")
_MARKDOWN_RULE = re.compile(r"[ |:]*---[ |:-]*")
_ANKI_OPTION = re.compile(r"#(?:separator|html|(?:guid|notetype|deck|tags) column):")

Record = tuple[int, Cells]


def read_table(text: TextFile, hint: Sequence[str], options: Options) -> Reading:
    lines = list(islice(filter(str.strip, text.lines()), SAMPLE_ROWS))
    delimiter = _delimiter(lines, text)
    if delimiter == "|" and 2 * sum(_ALIGNER_BARS in line for line in lines) > len(lines):
        quoted = False
    else:
        quoted = delimiter != "\t" or _quoted_by_a_spreadsheet(text)

    def records() -> Iterator[Record]:
        if quoted:
            return _csv_records(text.lines(), delimiter, text.name)
        return enumerate((line.split(delimiter) for line in text.lines()), 1)

    reading = read_cells(text.file, _FORMATS[delimiter], records, hint, options)
    return replace(reading, encoding=text.encoding, notes=text.notes + reading.notes)


def read_cells(
    file: File,
    kind: str,
    records: Callable[[], Iterator[Record]],
    hint: Sequence[str],
    options: Options,
) -> Reading:
    """Find the header and the two columns in a table of any `kind`."""
    sample = list(islice((record for record in records() if _width(record[1])), SAMPLE_ROWS))
    header_line, header = _find_header(sample, options)
    body = [cells for line, cells in sample if line > header_line]
    if not body:
        raise NoRows(f"{file.name} has no sentence pairs in it, only a header or blank cells.")
    lengths = Counter(len(cells) for cells in body if len(cells) > 1)
    width = len(header) or max(sorted(lengths), key=lengths.__getitem__, default=2)
    body = [cells[:width] for cells in body if _width(cells) > 1] or body
    source, target, languages = choose_columns(header, body, hint, options, file.name)

    def rows() -> Iterator[Row]:
        for line, cells in records():
            if line <= header_line or (header and cells == header):  # Joined files repeat it.
                yield line, Reason.HEADING
            elif len(cells) > width and _overflows(cells, width):
                yield line, Reason.MALFORMED  # The stray separator could be on either side.
            elif len(cells) <= max(source, target):
                yield line, Reason.MALFORMED if _width(cells) else Reason.EMPTY
            else:
                yield line, (cells[source], cells[target])

    notes: tuple[str, ...] = ()
    first = [cell for i, cell in enumerate(body[0]) if i in (source, target)]
    if not header and might_be_header(first, body[1:]):
        notes += (
            f"The first row of {file.name} was read as a pair. If it is a header, give its "
            "source's and target's names to --columns.",
        )
    if source > target and not (header or options.columns or tatoeba_edition(file)):
        notes += (
            f"Going by its path, {file.name} has {' and then '.join(hint)}, so its columns were "
            "swapped. If the source comes first, choose them with --columns.",
        )
    described = f"{kind}, columns {source + 1} and {target + 1}"
    return Reading((file.name,), described, "UTF-8", languages, rows(), notes)


def _width(cells: Cells) -> int:
    """The number of cells, less the blank ones at the end."""
    return next((i + 1 for i in reversed(range(len(cells))) if cells[i].strip()), 0)


def _overflows(cells: Cells, width: int) -> bool:
    credited = width == 2 and CREDIT.match(cells[2])  # Some rows may carry a credit, some not.
    return _width(cells) > (3 if credited else width)


def _delimiter(lines: list[str], text: TextFile) -> str:
    """The mark that cuts the most lines into the same number of cells."""

    def agreement(delimiter: str) -> float:
        if delimiter == "\t":
            return sum("\t" in line.strip() for line in lines) / len(lines)
        rows = [next(_csv_reader([line[:20_000]], delimiter, strict=False)) for line in lines]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        return max(widths.values(), default=0) / len(lines)

    if not lines:
        raise UserError(f"{text.name} has only blank lines. Check the file.")
    shares = {delimiter: agreement(delimiter) for delimiter in _FORMATS}
    best = "\t" if shares["\t"] >= 0.5 else max(shares, key=shares.__getitem__)
    # Prose has commas too, so more lines must agree in a file that is not named as a table.
    needed = {".csv": 0.1, ".tsv": 0.1 if best == "\t" else 0.6}.get(text.file.suffix, 0.8)
    if shares[best] < (min(needed, 0.5) if best == "\t" else needed):
        raise OneSided(
            f"Found only one column in {text.name}, which starts {lines[0][:40]!r}.\n"
            "Put a tab between sentence and translation, or use two files such as "
            "corpus.en and corpus.es."
        )
    return best


def _find_header(sample: list[Record], options: Options) -> Record:
    """The last line above the pairs, or 0, and the columns' names if a row there gives them."""
    pairs_above = 0
    top = sample[:_MAX_TITLE_ROWS]
    rules = {line for line, cells in top if _MARKDOWN_RULE.fullmatch("|".join(cells))}
    for line, cells in top:
        if _width(cells) > 1:
            near, below = ([row for _, row in rows if row != cells] for rows in (top, sample))
            if is_header(cells, near, options) and not is_entry(cells, below, options):
                return line + (line + 1 in rules), cells
            pairs_above += 1
            if pairs_above > 1:  # One may be a title with a comma in it; two are data.
                break
    return max((line for line, cells in top if _ANKI_OPTION.match(cells[0])), default=0), []


def _quoted_by_a_spreadsheet(text: TextFile) -> bool:
    """Whether a TSV's quote marks all follow the rules of CSV. Otherwise they are text."""
    if not any(b'"' in block for block in text.file.blocks()):  # Far quicker than by lines.
        return False
    lines = filter(str.strip, text.lines())
    from_next_quote = dropwhile(lambda line: '"' not in line, lines)
    sample = "\n".join([*islice(lines, SAMPLE_ROWS), *islice(from_next_quote, SAMPLE_ROWS), ""])
    if '"' not in sample or not _SPREADSHEET_TSV.fullmatch(sample):
        return False
    cells = [cell for cell in re.findall(_CELL, sample) if cell]
    quoted = [cell[1:-1] for cell in cells if cell[0] == '"']
    for_commas = all((cell[0] == '"') == ("," in cell) for cell in cells)

    def widths(rows: str) -> int:
        return len({line.count("\t") for line in rows.rstrip("\n").split("\n")})

    return (
        any('""' in cell for cell in quoted)
        or widths(re.sub(_QUOTED, "cell", sample)) < widths(sample)  # Tabs or breaks in cells.
        or (len(quoted) > 4 and (for_commas or len(quoted) == len(cells)))
    )


def _csv_reader(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_LINE_CHARACTERS + 1)
    ended = (line.replace("\r", " ") + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _csv_records(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Record]:
    number = 1
    try:
        for cells in _csv_reader(lines, delimiter, strict=True):
            yield number, cells
            number += 1 + sum(cell.count("\n") for cell in cells)
    except csv.Error:
        raise UserError(
            f"Line {number:,} of {name} has a quote mark that does not close its cell.\n"
            'Wrap that cell in quotes and double those inside it ("").'
        ) from None
