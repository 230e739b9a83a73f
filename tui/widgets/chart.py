"""A pane with one plot of the runs that are open."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from engine.runs.metrics import Plot
from engine.runs.view import RunView
from tui.render.canvas import Canvas
from tui.render.curves import DEV_MARK, PlotOptions, run_curves
from tui.widgets.figure_view import canvas_for
from tui.widgets.pane import Pane


class Chart(Pane):
    def __init__(self, plot: Plot, options: PlotOptions) -> None:
        super().__init__(plot.title, plot.name)
        self._plot, self._options = plot, options
        self._seconds_apart = 1.9 if plot.dev else 3.9  # redrawing takes the trainer's CPU
        self._states: object = None
        self._plotted: object = None
        self._shown_at = 0.0

    def canvas(self, width: int) -> Canvas:
        return canvas_for(self, width, self.size.height)  # a plot always fits, so has no scrollbar

    def follow(self, views: Sequence[RunView], at_once: bool = False) -> None:
        """While runs train, new steps alone are drawn only every few seconds."""
        plot, options = self._plot, replace(self._options)
        if self._plotted == (options, views):
            return
        states = options, [(view.run, view.status.state, not view.status.step) for view in views]
        due = time.monotonic() - self._shown_at >= self._seconds_apart
        training = any(view.status.state == "training" for view in views)
        if at_once or due or states != self._states or not training:
            self._states, self._plotted, self._shown_at = states, (options, views), time.monotonic()
            manner = ", log" * options.log + ", raw" * (not options.smooth)
            caption = "synthetic" if plot.dev and any(view.synthetic for view in views) else ""
            if plot.train and plot.dev:
                caption = f"train by {'time' if options.by_time else 'step'}, {DEV_MARK} dev"
            self.retitle(plot.title + manner * plot.noisy, caption)
            self.show(partial(run_curves, plot, views, options))
