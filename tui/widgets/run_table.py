"""A table with a row for each run, whose cursor stays on its run as the rows change."""

from collections.abc import Mapping

from rich.text import Text
from textual.coordinate import Coordinate
from textual.widgets import DataTable

from engine.runs import Run


class RunTable(DataTable[Text]):
    def __init__(self, first: Run | None = None) -> None:
        super().__init__(
            cursor_type="row", classes="pane", id="list", cursor_foreground_priority="css"
        )
        self._first = first  # where the cursor starts
        self._runs: list[Run] = []
        self._cells: Mapping[Run, list[Text]] = {}
        self._headings: list[str] = []

    @property
    def run(self) -> Run | None:
        """The one under the cursor."""
        return self._runs[self.cursor_row] if self._runs else self._first

    def show(self, headings: list[str], rows: Mapping[Run, list[Text]]) -> bool:
        """Send the terminal only the cells that have changed. True if the rows have too."""
        before, self._cells = self._cells, rows
        if (self._headings, self._runs) == (headings, list(rows)):
            for y, (run, row) in enumerate(rows.items()):
                for x, (old, cell) in enumerate(zip(before[run], row, strict=True)):
                    if (old, old.style) != (cell, cell.style):
                        self.update_cell_at(Coordinate(y, x), cell, update_width=True)
            return False
        cursor, self._first = self.run, None
        self._headings, self._runs = headings, list(rows)
        with self.prevent(DataTable.RowHighlighted):
            self.clear(columns=True).add_columns(*map(Text, headings))
            self.add_rows(rows.values())
            self.move_cursor(row=self._runs.index(cursor) if cursor and cursor in rows else 0)
        return True
