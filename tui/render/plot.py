"""Curves as text. However many points there are, a spike or a NaN among them stays in sight."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rich.color import Color
from rich.text import Text

from tui.render.colours import series_colour
from tui.render.numbers import short_number

Column = NDArray[np.float64]

NOT_FINITE = "!"
_ASCII_MARKS = "*+x#%="  # so that curves differ without colour too
_SMOOTHING = 0.02  # each side of the averaging window, as a share of the plot's points
_SPIKE = 8  # median deviations beyond the curve's usual height over its average


@dataclass(frozen=True)
class Curve:
    x: Column  # rising
    y: Column
    colour: str = series_colour(0)
    mark: str | None = None  # None draws a line; a character is drawn at each point
    noisy: bool = False  # whether smoothing applies


def line_mark(index: int, ascii_only: bool) -> str:
    """How the index-th line of a plot looks, for a legend."""
    return _ASCII_MARKS[index % len(_ASCII_MARKS)] if ascii_only else "━"


def plot(
    curves: Sequence[Curve],
    width: int,
    height: int,
    *,
    ascii_only: bool = False,
    log: bool = False,
    smooth: bool = False,
    from_zero: bool = False,
    x_end: float = 0.0,
    x_label: Callable[[float], str] = short_number,
    empty: str = "No data yet",
) -> Text:
    """`height` lines of `width` cells. The x axis runs from 0 to the last point, or to `x_end`."""
    x_end = max([x_end, *(float(curve.x[-1]) for curve in curves if len(curve.x))]) or 1.0
    traces = [_trace(curve, x_end, max(width, 1) * 2, log, smooth) for curve in curves]
    heights = np.concatenate([np.empty(0), *(y for _, y, _ in traces)])
    if height < 2 or width < 12 or not (len(heights) or any(len(bad) for *_, bad in traces)):
        return Text("\n" * ((height - 1) // 2) + empty.center(width).rstrip(), "dim", no_wrap=True)
    low, high = (float(heights.min()), float(heights.max())) if len(heights) else (0.0, 1.0)
    rows = height - 1 if height > 3 else height  # a very flat plot has no x axis
    low, high = _limits(min(low, 0.0) if from_zero else low, high, rows, log)
    labels = _y_labels(low, high, rows, log)
    margin = max(4, *map(len, labels))
    columns = width - margin - 1
    scaled = [(x, np.clip((y - low) / (high - low), 0, 1), bad) for x, y, bad in traces]
    area = _plot_area(curves, scaled, columns, rows, ascii_only)
    axis, tick = "||" if ascii_only else "│┤"
    lines = [
        Text.assemble((f"{label:>{margin}}{tick if label else axis}", "dim"), line)
        for label, line in zip(labels, area, strict=False)
    ]
    lines.append(Text(" " * (margin + 1) + _x_labels(x_end, columns, x_label), "dim"))
    return Text("\n", no_wrap=True, overflow="crop").join(lines[:height])


def _trace(
    curve: Curve, x_end: float, buckets: int, log: bool, smooth: bool
) -> tuple[Column, Column, Column]:
    """The curve downsampled, with x from 0 to 1, and the x of any points that are not finite."""
    x, y = curve.x, curve.y
    finite = np.isfinite(y)
    bad = np.unique(np.round(x[~finite] / x_end * buckets)) / buckets
    kept = finite & (y > 0) if log else finite
    if not kept.all():
        x, y = x[kept], y[kept]
    if not len(x):
        return x, y, bad
    edges = np.linspace(0, x_end, buckets)
    starts = np.unique(np.searchsorted(x, edges[edges <= x[-1]]))
    x, lows, highs = x[starts], np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
    if smooth and curve.noisy:
        means = np.add.reduceat(y, starts) / np.diff(starts, append=len(y))
        average = _moving_average(means, math.ceil(buckets * _SMOOTHING))
        excess = highs - average - np.median(highs - average)
        spike = excess > max(_SPIKE * float(np.median(abs(excess))), float(np.ptp(average)) / 12)
        y = np.where(spike, highs, average)
    elif len(starts) < len(y):
        x, y = np.repeat(x, 2), np.column_stack([highs, lows]).ravel()
    return x / x_end, np.log10(y) if log else y, bad


def _moving_average(values: Column, widest: int) -> Column:
    """Centred, and narrower towards the start, where the curve is steep."""
    index = np.arange(len(values))
    reach = np.minimum(index // 3, widest)
    windows = zip(index - reach, index + reach + 1, strict=True)
    return np.array([values[start:stop].mean() for start, stop in windows])


def _plot_area(
    curves: Sequence[Curve],
    traces: Sequence[tuple[Column, Column, Column]],
    columns: int,
    rows: int,
    ascii_only: bool,
) -> Sequence[Text]:
    import plotext

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear().plot_size(columns, rows).theme("colorless").axes(False)
    for axis in "xy":
        figure.ruler(axis).lim(0, 1).ticks([]).alignment(lim="center")

    def draw(x: Column, y: Column, symbol: str, colour: str, joined: bool) -> None:
        if len(x):
            pixel = plotext.pixel(tuple(Color.parse(colour).get_truecolor()))
            signal = figure.signal(x.tolist(), y.tolist(), marker=plotext.marker(symbol, pixel))
            figure.draw(signal.lines(joined).density("full"))

    drawn = list(zip(curves, traces, strict=True))
    lines = [(x, y, curve.colour) for curve, (x, y, _) in drawn if not curve.mark]
    symbols = [line_mark(index, True) if ascii_only else "braille" for index in range(len(lines))]
    for (x, y, colour), symbol in zip(lines, symbols, strict=True):
        draw(x, y, symbol, colour, True)
    # A cell has one colour, so lines that coincide take turns on top, a column each.
    for index, (x, y, colour) in enumerate(lines[:-1]):
        if len(x):
            turns = np.linspace(0, 1, columns)[index :: len(lines)]
            turns = turns[(x[0] <= turns) & (turns <= x[-1])]
            draw(turns, np.interp(turns, x, y), symbols[index], colour, False)
    for curve, (x, y, _) in drawn:
        if curve.mark:
            draw(x, y, curve.mark, curve.colour, False)
    for curve, (_, _, bad) in drawn:
        draw(bad, np.ones(len(bad)), NOT_FINITE, curve.colour, False)
    return list(Text.from_ansi(figure.build().string()).split("\n", allow_blank=True))


def _limits(low: float, high: float, rows: int, log: bool) -> tuple[float, float]:
    """Round limits, which hold still as a curve grows, so that little needs redrawing."""
    if math.isclose(low, high):
        low, high = (low - 0.5, high + 0.5) if log else (min(low, 0.0), max(2 * high, 0.0) or 1.0)
    gap = _round_gap((high - low) / (2 * rows + 4))
    return math.floor(low / gap + 1e-9) * gap, math.ceil(high / gap - 1e-9) * gap


def _round_gap(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _y_labels(low: float, high: float, rows: int, log: bool) -> list[str]:
    """A label or a blank for each row, from the top."""
    gap = _round_gap((high - low) / max(1, rows // 2))
    inner = np.arange(math.ceil(low / gap), high / gap) * gap
    labels = [""] * rows
    for value in (low, high, *inner.tolist()):
        row = round((high - value) / (high - low) * (rows - 1))
        if not any(labels[max(0, row - 1) : row + 2]) or value == high:
            labels[row] = short_number(10**value if log else value)
    return labels


def _x_labels(end: float, columns: int, label: Callable[[float], str]) -> str:
    """Round values, as many as have room, and the last."""
    gap = max(1, _round_gap(end / max(1, columns // 10)))
    line, last = "", label(end)
    for value in np.arange(0, end, gap).tolist():
        text = label(value)
        start = max(0, round(value / end * (columns - 1)) - len(text) // 2)
        if start + len(text) + 2 <= columns - len(last):
            line = line.ljust(start) + text
    return line.ljust(columns - len(last)) + last
