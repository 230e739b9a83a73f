"""One of the engine's PLOTS, with a curve for each run."""

import math
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from rich.text import Text

from engine.runs.metrics import Plot
from engine.runs.view import RunView
from tui.render.canvas import Canvas
from tui.render.numbers import clock, short_number
from tui.render.plot import Curve, plot

DEV_MARK = "o"
_DEV_GAP = 5  # columns


@dataclass
class PlotOptions:
    log: bool = False
    smooth: bool = True
    by_time: bool = False


def run_curves(chart: Plot, views: Sequence[RunView], options: PlotOptions, canvas: Canvas) -> Text:
    curves, axis = [], "seconds" if options.by_time else "step"
    end = max((_end(view, options.by_time) for view in views), default=0)
    for index, view in enumerate(views):
        history, colour = view.history, canvas.series(index)
        if chart.train:
            x, y = history.columns[axis], history.columns[chart.train]
            curves.append(Curve(x, y, colour, noisy=chart.noisy))
        if chart.dev:
            x, y = history.evaluated(axis), history.evaluated(chart.dev)
            if chart.train:  # one mark every few columns: more would hide the training curve
                few = np.diff(x * canvas.width // (_DEV_GAP * (end or 1)), append=np.inf) > 0
                curves.append(Curve(x[few], y[few], colour, DEV_MARK))
            else:
                for mark, name in dev_marks(history.dev_sets).items() or [(DEV_MARK, None)]:
                    y = history.evaluated(chart.dev, name)
                    curves += [Curve(x, y, colour), Curve(x[-1:], y[-1:], colour, mark)]
    return plot(
        curves,
        canvas.width,
        canvas.height,
        ascii_only=canvas.ascii_only or (canvas.colourless and len(views) > 1),
        log=options.log and chart.noisy,
        smooth=options.smooth,
        from_zero=not chart.noisy,
        x_end=end,
        x_label=clock if options.by_time else short_number,
        empty="No steps yet" if chart.train else "Not scored yet",
    )


def dev_marks(names: Iterable[str]) -> dict[str, str]:
    """The character that ends each dev set's curve."""
    return dict(zip(string.digits[1:] + string.ascii_uppercase, names, strict=False))


def _end(view: RunView, by_time: bool) -> float:
    """Where the axis ends: ahead of a live run, and in few jumps, so that the plot holds still."""
    status = view.status
    now = status.seconds if by_time else status.step
    end = now + (status.seconds_left or 0) if by_time else status.total_steps or 0
    if not status.live or end <= 0:
        return now
    if by_time == bool(view.settings.get("minutes")):  # the end is the budget, so it is exact
        end = round(end)
    else:
        unit = 10 ** math.floor(math.log10(end)) / 2
        end = math.ceil(end / unit) * unit
    while end > 8 * now + 100:  # zoom in on the start of a long run
        end //= 4
    return end
