"""An experiment, live: its runs overlaid, their first gradients, and how they end."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from engine.experiments import Experiment, Outcome
from engine.runs import Run
from engine.runs.metrics import PLOTS
from engine.runs.view import RunView
from tui.render.canvas import Canvas
from tui.render.curves import PlotOptions
from tui.render.entries import note
from tui.render.experiment import closing_table, gradient_chart
from tui.render.figure import Figure, stacked
from tui.render.plot import line_mark
from tui.render.status import state_label
from tui.safe_text import printable
from tui.screens.live import LiveScreen
from tui.services.run_monitor import RunMonitor
from tui.widgets.chart import Chart
from tui.widgets.figure_view import FigureView
from tui.widgets.key_bar import KeyBar
from tui.widgets.pane import Pane


class ExperimentScreen(LiveScreen[None]):
    """`runs` are its arms, in order."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("n", "again", "Run again"),
        Binding("s", "stop", "Stop"),
        Binding("l", "app.perform('log')", "Log scale"),
        Binding("f", "app.perform('zoom')", "Fill screen"),
    ]

    def __init__(
        self, experiment: Experiment, runs: Sequence[Run], monitor: RunMonitor, options: PlotOptions
    ) -> None:
        super().__init__(runs, monitor)
        self._experiment = experiment
        self._heading, self._loss = FigureView(id="status"), Chart(PLOTS[0], options)
        self._gradients = Pane("Gradient norm at step 1", "gradients")
        self._table = Pane("So far", "outcome")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield Horizontal(self._loss, self._gradients, id="desk")
        yield self._table
        yield KeyBar()

    def show(self) -> None:
        views = list(self.views.values())
        if len(views) < len(self.runs):
            self._heading.show(partial(note, "A run of this experiment has been deleted.", "error"))
            return
        outcomes = self._experiment.outcomes([view.history for view in views])
        self._heading.show(partial(_heading, self._experiment, views[0]))
        self._loss.follow(views)
        self._gradients.show(partial(gradient_chart, outcomes))
        finished = all(view.status.state == "finished" for view in views)
        self._table.retitle("Result" if finished else "So far")
        conclusion = self._experiment.conclusion(outcomes) if finished else ""
        self._table.show(partial(_table, views, outcomes, conclusion))

    async def action_again(self) -> None:
        if any(view.status.live for view in self.views.values()):
            self.notify("The experiment is still running. Stop it first, with s.")
        else:
            await self.run_action(f"app.experiment({self._experiment.name!r}, True)")

    def action_stop(self) -> None:
        self.control("stop", [run for run, view in self.views.items() if view.status.live])


def _heading(experiment: Experiment, view: RunView, canvas: Canvas) -> Text:
    terms = f"{experiment.terms}, {view.corpus_name} corpus"
    return canvas.wrapped(
        Text.assemble((f"{experiment.question}  ", "bold"), (printable(terms), "dim"))
    )


def _table(
    views: Sequence[RunView], outcomes: Sequence[Outcome], conclusion: str, canvas: Canvas
) -> Figure:
    heading, *rows = closing_table(outcomes, canvas).lines
    lines = [Text.assemble("  ", heading)]
    for index, (view, row) in enumerate(zip(views, rows, strict=True)):
        mark = line_mark(index, canvas.plain), canvas.series(index)
        state = "" if view.status.state == "finished" else state_label(view.status, canvas)
        lines.append(Text.assemble(mark, " ", row, "  ", state))
    if conclusion:
        lines.append(canvas.wrapped(conclusion, style="bold"))
    causes = [view.status.message for view in views if view.status.state in ("failed", "dead")]
    return stacked(lines, (note(cause, "error", canvas) for cause in dict.fromkeys(causes)))
