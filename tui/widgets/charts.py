"""The panes that follow a run: its curves, its gradients and its pinned sentences."""

import time
from collections.abc import Sequence
from functools import partial

from rich.text import Text
from textual.containers import VerticalScroll

from tui.render.canvas import Canvas, stacked
from tui.render.curves import DEV_MARK, Metric, PlotOptions, metric_plot
from tui.render.entries import Entry, note
from tui.render.experiment import gradient_columns
from tui.watching import RunView
from tui.widgets.figure import Draw, Figure, set_titles, workbench

_SECONDS_APART = {"loss": 1.9, "bleu": 1.9, "rate": 3.9}  # redrawing takes the trainer's CPU


class Chart(Figure, can_focus=True):
    DEFAULT_CLASSES = "pane"
    ALLOW_SELECT = False

    def __init__(self, metric: Metric) -> None:
        super().__init__(id=metric)
        self._metric = metric
        self._scene: object = None
        self._plotted: object = None
        self._shown_at = 0.0

    def follow(self, views: Sequence[RunView], at_once: bool = False) -> None:
        options = workbench(self).plot_options
        if self._plotted == (options, views):
            return
        scene = options, [(view.run, view.status.state, not view.status.step) for view in views]
        due = time.monotonic() - self._shown_at >= _SECONDS_APART[self._metric]
        training = any(view.status.state == "training" for view in views)
        if at_once or due or scene != self._scene or not training:
            self._scene, self._plotted, self._shown_at = scene, (options, views), time.monotonic()
            set_titles(self, *self._titles(views, options))
            self.show(partial(metric_plot, self._metric, views, options))

    def _titles(self, views: Sequence[RunView], options: PlotOptions) -> tuple[str, str]:
        if self._metric == "rate":
            return "Learning rate", ""
        if self._metric == "bleu":
            return "Dev BLEU", "synthetic" if any(view.synthetic for view in views) else ""
        manner = ", log" * options.log + ", raw" * (not options.smooth)
        return f"Loss{manner}", f"train by {'time' if options.by_time else 'step'}, {DEV_MARK} dev"


class ScrollingPane(VerticalScroll):
    """A drawing of any height, in a titled frame."""

    DEFAULT_CLASSES = "pane"
    ALLOW_MAXIMIZE = True

    def __init__(self, title: str, id: str) -> None:
        self._figure = Figure()
        super().__init__(self._figure, id=id)
        set_titles(self, title)

    def show(self, draw: Draw) -> None:
        self._figure.show(draw)

    def drawing(self) -> Text:
        return self._figure.render()


def gradients(view: RunView, index: int, canvas: Canvas) -> Text:
    """Each layer's gradient norm at the first step, and at the latest that recorded them."""
    records = view.history.gradients
    columns = [
        (f"step {record.step}", record.layer_grad_norms or {}, canvas.series(index))
        for record in (records[:1] + records[1:][-1:])
    ]
    return gradient_columns(columns, canvas.width, ascii_only=canvas.ascii_only)


def pinned_sentences(view: RunView, canvas: Canvas) -> Text:
    latest = {record.source: record for record in view.history.pinned}
    entries = [
        Entry(source, latest[source].translation, f"step {latest[source].step}")
        if source in latest
        else Entry(source, notices=["Translated at the next evaluation."])
        for source in view.pins
    ]
    hint = note("/pin keeps the last sentence here, retranslated at each evaluation.", "", canvas)
    return stacked(entry.draw(canvas) for entry in entries) or hint
