"""A labelled bar chart as text."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from tui.render.canvas import Canvas
from tui.render.colours import series_colour
from tui.render.figure import Figure, stacked
from tui.safe_text import printable

_EIGHTHS = " ▏▎▍▌▋▊▉"


class Bar(NamedTuple):
    label: str
    value: float | None  # None, or a number that is not finite, draws no bar
    colour: str = series_colour(0)


def bar(share: float, width: int, ascii_only: bool = False) -> str:
    """A share from 0 to 1 of `width` characters, padded to that width."""
    eighths = round(min(max(share, 0.0), 1.0) * width * 8)
    whole, rest = divmod(eighths, 8)
    drawn = "#" * round(eighths / 8) if ascii_only else "█" * whole + _EIGHTHS[rest].strip()
    return drawn.ljust(width)


def bar_chart(bars: Sequence[Bar], canvas: Canvas, top: float | None = None) -> Figure:
    """A line for each bar. `top` is the value of a full bar: by default, the greatest."""
    values = [b.value if b.value is not None and math.isfinite(b.value) else None for b in bars]
    numbers = ["-" if value is None else f"{value:.2f}" for value in values]
    labels = [printable(b.label) for b in bars]
    margin = min(max(map(cell_len, labels), default=0), canvas.width // 2)
    room = max(1, canvas.width - margin - bool(margin) - max(map(len, numbers), default=0) - 1)
    top = top or max((value for value in values if value), default=1.0)
    return stacked(
        Text.assemble(
            set_cell_size(label, margin) + " " * bool(margin),
            (bar((value or 0.0) / top, room, canvas.ascii_only).rstrip(), colour),
            (f" {number}", "dim"),
        )
        for label, value, number, (_, _, colour) in zip(labels, values, numbers, bars, strict=True)
    )
