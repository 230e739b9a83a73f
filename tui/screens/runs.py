"""Every run in a list, with the marked ones compared beneath it."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal

from engine.runs import Run, list_runs, live_runs
from engine.runs.metrics import PLOTS
from engine.runs.view import RunView
from tui.render.canvas import Canvas
from tui.render.curves import PlotOptions
from tui.render.entries import note
from tui.render.figure import Figure, Part, stacked
from tui.render.numbers import clock
from tui.render.status import decimals, run_label, state_label
from tui.safe_text import printable
from tui.screens.live import LiveScreen
from tui.screens.timeline import TimelineScreen
from tui.services.models import ModelService
from tui.services.run_monitor import RunMonitor
from tui.widgets.chart import Chart
from tui.widgets.figure_view import canvas_for, set_titles
from tui.widgets.key_bar import KeyBar
from tui.widgets.pane import Pane
from tui.widgets.run_table import RunTable

_COLUMNS = ["Run", "State", "Best BLEU", "Best loss", "Steps", "Time", "Corpus"]
_CONTROLS = "p pause · r resume · s stop · d delete"


class RunsScreen(LiveScreen[tuple[list[Run], Run]]):
    """`runs` are those marked and the one under the cursor. Enter returns them, and that one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("enter", "open", "Open", priority=True, key_display="enter"),
        Binding("space", "mark", "Compare"),
        Binding("a", "app.perform('axis')", "Steps or time"),
        Binding("p", "control('pause')", "Pause", show=False),
        Binding("r", "control('resume')", "Resume", show=False),
        Binding("s", "control('stop')", "Stop", show=False),
        Binding("d,delete", "control('delete')", "Delete", show=False),
        Binding("y", "replay", "Replay"),
    ]

    def __init__(
        self,
        shown: Sequence[Run],
        selected: Run | None,
        monitor: RunMonitor,
        models: ModelService,
        options: PlotOptions,
    ) -> None:
        super().__init__(shown, monitor)
        self._models, self._options = models, options
        self._shown, self._cursor = list(shown), selected
        self._marked = list(shown) if len(shown) > 1 else []
        self._table = RunTable(selected)
        self._rows: dict[_Row, list[Text]] = {}  # as drawn, for there may be a thousand
        self._lacks_only_curves = False
        self._charts = [Chart(plot, options) for plot in PLOTS if plot.dev]
        self._differences = Pane("Settings", "differences")

    def compose(self) -> ComposeResult:
        yield self._table
        yield Container(Horizontal(*self._charts, id="charts"), self._differences, id="comparison")
        yield KeyBar()

    def read(self, runs: Sequence[Run]) -> dict[Run, RunView]:
        only_curves, self._lacks_only_curves = self._lacks_only_curves, False
        if only_curves and self._current.is_set():  # the rest can wait for the next poll
            return self.views | self.monitor.views(runs)
        listed = [*reversed(list_runs(self.monitor.runs_dir)), *live_runs(), *self._shown]
        return self.monitor.views(runs, listed)

    def show(self) -> None:
        compared = [self.views[run] for run in self.runs if run in self.views]
        canvas, table = canvas_for(self, self.app.size.width), self._table
        series = {view: index for index, view in enumerate(compared)}
        rows = [
            _Row(v, series.get(v), run in self._marked, canvas) for run, v in self.views.items()
        ]
        self._rows = {row: self._rows.get(row) or row.cells() for row in rows}
        if table.show(_COLUMNS, {row.view.run: cells for row, cells in self._rows.items()}):
            self._compare()
        set_titles(table, "Runs", _CONTROLS if rows else "None yet: F2 starts one")
        for chart in self._charts:
            chart.follow(compared)
        self._differences.retitle("Settings that differ" if len(compared) > 1 else "Settings")
        self._differences.show(partial(_differences, compared))

    def on_data_table_row_highlighted(self) -> None:
        self._compare()

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def action_mark(self) -> None:
        if self._cursor in self._marked:
            self._marked.remove(self._cursor)
        elif self._cursor:
            self._marked.append(self._cursor)
        self._compare()

    def action_open(self) -> None:
        if self._cursor:
            self.dismiss((self.runs, self._cursor))

    def action_replay(self) -> None:
        if self._cursor:
            services = self.monitor, self._models, self._options
            self.app.push_screen(TimelineScreen(self.runs, self._cursor, *services, play=True))

    def action_control(self, verb: str) -> None:
        if self._cursor:
            self.control(verb, [self._cursor])

    def _compare(self) -> None:
        self._cursor = self._table.run
        self._marked = [run for run in self._marked if run in self.views]
        self.runs = list(dict.fromkeys([*self._marked, *filter(None, [self._cursor])]))
        self._lacks_only_curves = True
        self.reload(hold_keys=False)


class _Row(NamedTuple):
    view: RunView
    series: int | None  # its place among the runs that are compared
    marked: bool
    canvas: Canvas

    def cells(self) -> list[Text]:
        view, series, marked, canvas = self
        status, longest = view.status, max(14, canvas.width // 4)
        name = run_label(view.run.name, series or 0, canvas, longest)
        if series is None:
            name = Text("  " + name.plain[2:])
        figures = (
            decimals(status.best_dev_bleu, 1),
            decimals(status.best_dev_loss, 2),
            f"{status.step:,}",
            clock(status.seconds),
        )
        return [
            Text.assemble("✓" if marked else " ", name),
            state_label(status, canvas),
            *(Text(figure, justify="right") for figure in figures),
            Text(printable(view.corpus_name)),
        ]


def _differences(views: Sequence[RunView], canvas: Canvas) -> Figure:
    """The settings in which the runs differ; for one run, all that it has."""
    troubled = [view for view in views if view.status.state in ("failed", "dead")]
    lines: list[Part] = [
        note(f"{v.run.name}: {v.status.message}", "error", canvas) for v in troubled
    ]
    names = dict.fromkeys(name for view in views for name in view.settings)
    table = {name: [_setting(view, name) for view in views] for name in names}
    table = {
        name: values
        for name, values in table.items()
        if len(set(values)) > 1 or (len(views) == 1 and values != ["-"])
    }
    if not table:
        return stacked([*lines, Text("None differ." if len(views) > 1 else "", "dim")])
    margin = min(max(map(cell_len, table)), canvas.width // 2)
    room = max(4, (canvas.width - margin) // len(views) - 1)
    heading = {"": [printable(view.run.name) for view in views]} if len(views) > 1 else {}
    for name, values in (heading | table).items():
        weight = "" if name else "bold "
        cells = [Text(value, weight + canvas.series(index)) for index, value in enumerate(values)]
        for cell in cells:
            cell.truncate(min(room, 24), overflow="ellipsis", pad=True)
        lines.append(Text(" ").join([Text(set_cell_size(printable(name), margin), "dim"), *cells]))
    return stacked(lines)


def _setting(view: RunView, name: str) -> str:
    value = view.corpus_name if name == "data" else view.settings.get(name)
    return printable("-" if value is None else f"{value:g}" if type(value) is float else str(value))
