"""Excel workbooks. The first visible sheet that has pairs is read, as a CSV file would be."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from engine.corpus.files import File
from engine.corpus.formats.tables import SAMPLE_ROWS, Record, read_cells
from engine.corpus.records import NoRows, OneSided, Options, Reading
from engine.errors import UserError

_CONTROL_CHARACTER = re.compile("_x00[01][0-9A-F]_")  # as Excel escapes them


def read_sheet(file: File, hint: Sequence[str], options: Options) -> Reading:
    with _workbook(file) as workbook:
        visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        widths = {sheet.title: _width(sheet) for sheet in visible}
    titles = [title for title, width in widths.items() if width]
    errors: list[UserError] = []
    for title in titles:
        records = partial(_records, file, title, widths[title])
        try:
            reading = read_cells(file, f"Excel, sheet {title}", records, hint, options)
        except UserError as error:
            if widths[title] > 1 and not isinstance(error, OneSided | NoRows):
                raise
            errors.append(error)  # It may be a page of instructions.
            continue
        if others := ", ".join(other for other in titles if other != title):
            note = f"Not read from {file.name}: sheets {others}. Save each as a file of its own."
            return replace(reading, notes=(*reading.notes, note))
        return reading
    raise errors[0] if errors else NoRows(f"{file.name} has only blank cells.")


def _width(sheet: Any) -> int:
    rows = islice(filter(any, _rows(sheet)), SAMPLE_ROWS)
    return max((column for row in rows for column, cell in enumerate(row, 1) if cell), default=0)


def _records(file: File, title: str, width: int) -> Iterator[Record]:
    """All of one width, since a cell beyond the others is a remark, not a stray separator."""
    with _workbook(file) as workbook:
        for number, cells in enumerate(_rows(workbook[title]), 1):
            yield number, (cells + [""] * width)[:width]


def _rows(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.cell.cell import ERROR_CODES

    sheet.reset_dimensions()  # Some programs record the wrong ones.
    for row in sheet.iter_rows(values_only=True):
        cells = ("" if cell is None or cell in ERROR_CODES else str(cell) for cell in row)
        yield [_CONTROL_CHARACTER.sub(" ", cell) for cell in cells]


@contextmanager
def _workbook(file: File) -> Iterator[Any]:
    """With each formula's last value, and rows that are parsed as they are asked for."""
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it could not save
    with file.open_seekable() as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                file.check_fits_memory(sum(entry.file_size for entry in archive.infolist()))
            with closing(load_workbook(stream, read_only=True, data_only=True)) as workbook:
                yield workbook
        except (zipfile.BadZipFile, LookupError, SyntaxError, TypeError, ValueError):
            raise UserError(
                f"{file.name} is damaged, has a password, or is no Excel workbook. Save it again."
            ) from None
