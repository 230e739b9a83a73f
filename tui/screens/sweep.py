"""A sweep, live: a table of its runs, and their curves grouped by one setting."""

from collections.abc import Sequence
from functools import partial
from statistics import mean
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.widgets import DataTable

from engine.errors import UserError
from engine.runs import Run, Status
from engine.runs.metrics import PLOTS
from engine.runs.sweeps import Member, Sweep, written
from engine.runs.view import RunView, mean_view
from tui.render.canvas import Canvas
from tui.render.curves import PlotOptions
from tui.render.entries import note
from tui.render.figure import Figure, label, page, stacked
from tui.render.status import decimals, dev_set_legend, run_label, state_label, tally
from tui.safe_text import printable
from tui.screens.live import LiveScreen
from tui.services.run_monitor import RunMonitor
from tui.widgets.chart import Chart
from tui.widgets.figure_view import FigureView, canvas_for, set_titles
from tui.widgets.key_bar import KeyBar
from tui.widgets.run_table import RunTable

_FIGURES = {"State": "state", "Step": "step", "Loss": "best_dev_loss", "BLEU": "best_dev_bleu"}
_HIGHEST_FIRST = ("Step", "BLEU")
_CONTROLS = "all: p pause · r resume · s stop · d delete"
_MOST_GROUPS = 5  # at a time; the sixth colour is for the run under the cursor


class SweepScreen(LiveScreen[Run]):
    """Enter returns the run under the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("enter", "open", "Open", priority=True, key_display="enter"),
        Binding("o", "sort", "Sort"),
        Binding("v", "reverse", "Reverse"),
        Binding("g", "group", "Group"),
        Binding("a", "app.perform('axis')", "Steps or time"),
        Binding("p", "control('pause')", "Pause the sweep", show=False),
        Binding("r", "control('resume')", "Resume the sweep", show=False),
        Binding("s", "control('stop')", "Stop the sweep", show=False),
        Binding("d,delete", "control('delete')", "Delete the sweep", show=False),
    ]

    def __init__(self, sweep: Sweep, monitor: RunMonitor, options: PlotOptions) -> None:
        self.sweep, self._members, self._status = sweep, sweep.members(), Status()
        super().__init__(list(self._members), monitor)
        seeds = {"seed": sweep.seeds} if len(sweep.seeds) > 1 or not sweep.varied else {}
        self._varied: dict[str, list[Any]] = sweep.varied | seeds
        self._columns = [*self._varied, *_FIGURES]
        self._sorted_by: str | None = None  # None is the grid's order
        self._reversed = False
        self._groupings = dict(self._varied)
        if len(sweep.varied) > 1:
            self._groupings["arm"] = list(dict.fromkeys(m.arm for m in self._members.values()))
        self._grouped_by = self._columns[0]
        self._heading, self._legend = FigureView(id="status"), FigureView(id="legend")
        self._table = RunTable()
        self._charts = [Chart(plot, options) for plot in PLOTS if plot.dev]
        self._plotted: object = None
        self._pointing = False  # until the cursor moves, its run would only hide the means

    def compose(self) -> ComposeResult:
        yield self._heading
        curves = Vertical(self._legend, Container(*self._charts, id="charts"), id="curves")
        yield Container(self._table, curves, id="desk")
        yield KeyBar()

    def read(self, runs: Sequence[Run]) -> dict[Run, RunView]:
        old = self._status
        try:
            self._status = self.sweep.status()
        except UserError as error:
            self._status = Status(state="failed", message=str(error))
        if self._status != old:
            self.call_later(self.reload, hold_keys=False)
        return super().read(runs)

    def show(self) -> None:
        if not self.views:  # it has been deleted
            if self.is_active:
                self.dismiss()
            return
        canvas = canvas_for(self, self.app.size.width)
        views = list(self.views.values())
        if self._sorted_by:
            scored = [view for view in views if self._rank(view) is not None]
            unscored = [view for view in views if view not in scored]
            views = sorted(scored, key=self._rank, reverse=self._reversed) + unscored
        arrow = " ^" if self._reversed == (self._sorted_by in _HIGHEST_FIRST) else " v"
        headings = [name + arrow * (name == self._sorted_by) for name in self._columns]
        self._table.show(headings, {view.run: self._row(view, canvas) for view in views})
        set_titles(self._table, "Runs, with their best dev scores", _CONTROLS)
        self._show_curves()

    def _show_curves(self) -> None:
        """The mean of each value's runs, and the run under the cursor."""
        if self._table.run not in self.views:
            return
        chosen, setting = self.views[self._table.run], self._grouped_by
        values = self._groupings[setting]
        own = values.index(_value(self._members[chosen.run], setting))
        groups = {}
        for value in (values[index] for index in page(len(values), _MOST_GROUPS, own)):
            views = [
                v for v in self.views.values() if _value(self._members[v.run], setting) == value
            ]
            groups[value if setting == "arm" else f"{setting}={_short(value)}"] = _comparable(views)
        self._heading.show(partial(_heading, self.sweep.name, self._status, self.views, chosen))
        single = [chosen] * (self._pointing and [chosen] not in groups.values())
        self._legend.show(partial(_legend, groups, single, chosen.status))
        plotted = list(groups), [view.run for view in single]
        at_once, self._plotted = self._plotted != plotted, plotted
        means = [mean_view(views) or RunView(chosen.run, Status()) for views in groups.values()]
        for chart in self._charts:
            chart.follow([*means, *single], at_once)

    def _rank(self, view: RunView) -> Any:
        column = self._sorted_by or ""
        if column in self._varied:
            value = _value(self._members[view.run], column)
            numbers = all(isinstance(each, int | float) for each in self._varied[column])
            return value if numbers else self._varied[column].index(value)
        value = getattr(view.status, _FIGURES[column])
        return -value if value and column in _HIGHEST_FIRST else value

    def _row(self, view: RunView, canvas: Canvas) -> list[Text]:
        member, status = self._members[view.run], view.status
        figures = f"{status.step:,}", decimals(status.best_dev_loss, 2)
        return [
            *(Text(_short(_value(member, setting))) for setting in self._varied),
            state_label(status, canvas),
            *(Text(f, justify="right") for f in (*figures, decimals(status.best_dev_bleu, 1))),
        ]

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        self._pointing |= event.cursor_row > 0
        self._show_curves()

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def on_data_table_header_selected(self, event: DataTable.HeaderSelected) -> None:
        column = self._columns[event.column_index]
        self._sort(column, reverse=column == self._sorted_by and not self._reversed)

    def action_sort(self) -> None:
        """By each column in turn, starting with the scores, and then as the grid has them."""
        ring = [None, *reversed(self._columns)]
        self._sort(ring[(ring.index(self._sorted_by) + 1) % len(ring)], reverse=False)

    def action_reverse(self) -> None:
        self._sort(self._sorted_by or self._columns[0], not self._reversed)

    def _sort(self, column: str | None, reverse: bool) -> None:
        self._sorted_by, self._reversed = column, reverse
        self.show()
        self._table.move_cursor(row=0)

    def action_group(self) -> None:
        ring = list(self._groupings)
        self._grouped_by = ring[(ring.index(self._grouped_by) + 1) % len(ring)]
        self._pointing = False
        self._show_curves()

    def action_open(self) -> None:
        self.dismiss(self._table.run)

    def action_control(self, verb: str) -> None:
        self.control(verb, [self.sweep])


def _value(member: Member, setting: str) -> Any:
    return {"seed": member.seed, "arm": member.arm, **member.values}[setting]


def _short(value: object) -> str:
    """A path goes by its last part."""
    return label(written(value).rstrip("/").rpartition("/")[2], 24)


def _comparable(views: Sequence[RunView]) -> list[RunView]:
    """The runs to average: those that have finished or, until one has, those under way."""
    begun = [view for view in views if len(view.history.step) and view.status.state != "failed"]
    return [view for view in begun if view.status.state == "finished"] or begun


def _heading(
    name: str, status: Status, views: dict[Run, RunView], chosen: RunView, canvas: Canvas
) -> Figure:
    doing = tally(view.status for view in views.values())
    if status.state == "preparing":
        doing = status.message + ("" if status.progress is None else f" {status.progress:.0%}")
    parts = (printable(name), "bold"), "  ", state_label(status, canvas), "  ", printable(doing)
    troubled = (each for each in (status, chosen.status) if each.state in ("failed", "dead"))
    causes = dict.fromkeys(each.message for each in troubled if each.message)
    return stacked(
        canvas.wrapped(Text.assemble(*parts)), (note(cause, "error", canvas) for cause in causes)
    )


def _legend(
    groups: dict[str, list[RunView]], single: list[RunView], chosen: Status, canvas: Canvas
) -> Figure:
    entries = []
    for index, (name, views) in enumerate(groups.items()):
        scores = [v.status.best_dev_bleu for v in views if v.status.best_dev_bleu is not None]
        remark = f" BLEU {mean(scores):.1f}" if scores else ""
        remark += f" ({len(views)} runs)" if len(views) > 1 else " (none yet)" * (not views)
        entries.append(Text.assemble(run_label(name, index, canvas), (remark, "dim")))
    entries += [run_label(view.run.name, len(groups), canvas) for view in single]
    lines = [Text()]
    for entry in entries:
        if lines[-1] and lines[-1].cell_len + 2 + entry.cell_len > canvas.width:
            lines.append(Text())
        lines[-1].append("  " * bool(lines[-1])).append(entry)
    return stacked(lines, [canvas.wrapped(sets)] if (sets := dev_set_legend(chosen)) else [])
