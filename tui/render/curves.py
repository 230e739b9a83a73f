"""Runs' losses, scores and learning rates, overlaid."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from rich.text import Text

from tui.render.canvas import Canvas
from tui.render.numbers import clock, short_number
from tui.render.plot import Curve, plot
from tui.watching import RunView

Metric = Literal["loss", "bleu", "rate"]

DEV_MARK = "o"
_DEV_GAP = 5  # columns


class PlotOptions(NamedTuple):
    log: bool = False
    smooth: bool = True
    by_time: bool = False


def metric_plot(
    metric: Metric, views: Sequence[RunView], options: PlotOptions, canvas: Canvas
) -> Text:
    curves = []
    end = max((_end(view, options.by_time) for view in views), default=0)
    for index, view in enumerate(views):
        history, colour = view.history, canvas.series(index)
        x = history.seconds if options.by_time else history.step
        marks = [
            (record.seconds if options.by_time else record.step, record.dev_loss, record.dev_bleu)
            for record in history.evaluations
        ]
        dev_x, dev_loss, dev_bleu = np.array(marks, np.float64).reshape(-1, 3).T
        if metric == "loss":
            # The last in each stretch of a few columns: more would hide the line.
            few = np.diff(dev_x * canvas.width // (_DEV_GAP * (end or 1)), append=np.inf) > 0
            curves.append(Curve(x, history.loss, colour, noisy=True))
            curves.append(Curve(dev_x[few], dev_loss[few], colour, DEV_MARK))
        elif metric == "bleu":
            curves.append(Curve(dev_x, dev_bleu, colour))
            curves.append(Curve(dev_x[-1:], dev_bleu[-1:], colour, DEV_MARK))
        else:
            curves.append(Curve(x, history.lr, colour))
    return plot(
        curves,
        canvas.width,
        canvas.height,
        ascii_only=canvas.ascii_only or (canvas.colourless and len(views) > 1),
        log=options.log and metric == "loss",
        smooth=options.smooth,
        from_zero=metric != "loss",
        x_end=end,
        x_label=clock if options.by_time else short_number,
        empty="Not scored yet" if metric == "bleu" else "No steps yet",
    )


def _end(view: RunView, by_time: bool) -> float:
    """Where the axis ends: ahead of a live run, and in few jumps, so that the plot holds still."""
    status = view.status
    now = status.seconds if by_time else status.step
    end = now + (status.seconds_left or 0) if by_time else status.total_steps or 0
    if not status.live or end <= 0:
        return now
    if by_time == bool(view.settings.get("minutes")):  # the budget itself, and no estimate
        end = round(end)
    else:
        unit = 10 ** math.floor(math.log10(end)) / 2
        end = math.ceil(end / unit) * unit
    while end > 8 * now + 100:  # the start of a long run deserves more than a corner
        end /= 4
    return end
