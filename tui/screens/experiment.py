"""An experiment, live: its runs overlaid, their gradients or translations, and how they end."""

from collections.abc import Callable, Sequence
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
from tui.render.experiment import closing_table, gradient_chart, score_table, translation_table
from tui.render.figure import Drawing, Figure, stacked
from tui.render.plot import line_mark
from tui.render.status import state_label, tally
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
        title = "Training loss and dev BLEU" if experiment.sentences else "Gradient norm at step 1"
        self._beside = Pane(title, "beside")
        self._table = Pane("So far", "outcome")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield Horizontal(self._loss, self._beside, id="desk")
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
        finished = all(view.status.state == "finished" for view in views)
        self._table.retitle("Result" if finished else "So far")
        conclusion = self._experiment.conclusion(outcomes) if finished else ""
        if self._experiment.sentences:
            self._beside.show(partial(_legend, score_table, outcomes))
            table = partial(_translations, views, outcomes)
        else:
            self._beside.show(partial(gradient_chart, outcomes))
            table = partial(_losses, views, outcomes)
        self._table.show(partial(_concluded, table, views, conclusion))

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


def _legend(
    table: Callable[[Sequence[Outcome], Canvas], Figure],
    outcomes: Sequence[Outcome],
    canvas: Canvas,
) -> Figure:
    """The table, with a sample of each arm's curve before its row."""
    heading, *rows = table(outcomes, canvas).lines
    marked = [
        Text.assemble((line_mark(index, canvas.plain), canvas.series(index)), " ", row)
        for index, row in enumerate(rows)
    ]
    return Figure([Text.assemble("  ", heading), *marked])


def _losses(views: Sequence[RunView], outcomes: Sequence[Outcome], canvas: Canvas) -> Figure:
    heading, *rows = _legend(closing_table, outcomes, canvas).lines
    for view, row in zip(views, rows, strict=True):
        state = "" if view.status.state == "finished" else state_label(view.status, canvas)
        row.append("  ").append(state)
    return Figure([heading, *rows])


def _translations(views: Sequence[RunView], outcomes: Sequence[Outcome], canvas: Canvas) -> Figure:
    statuses = [view.status for view in views]
    finished = all(status.state == "finished" for status in statuses)
    return stacked(translation_table(outcomes, canvas), [] if finished else Text(tally(statuses)))


def _concluded(table: Drawing, views: Sequence[RunView], conclusion: str, canvas: Canvas) -> Figure:
    causes = [view.status.message for view in views if view.status.state in ("failed", "dead")]
    return stacked(
        table(canvas),
        [canvas.wrapped(conclusion, style="bold")] if conclusion else [],
        (note(cause, "error", canvas) for cause in dict.fromkeys(causes)),
    )
