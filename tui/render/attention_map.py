"""An attention map as text: whole words on both axes, and shades that read without colour."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from engine.decoding.results import AttentionMap
from tui.render.canvas import Canvas
from tui.render.colours import weight_colour
from tui.render.figure import label, padded, widest

THRESHOLDS = (0.05, 0.15, 0.3, 0.5, 0.7)  # the weights at which the shade deepens
_SHADES = {False: " ·░▒▓█", True: " .:+#@"}
_NARROWEST_COLUMN = 3


def shade(weight: float, ascii_only: bool = False) -> str:
    """One character, denser for a greater weight."""
    return _SHADES[ascii_only][bisect_right(THRESHOLDS, weight) if weight > 0 else 0]


def cell(weight: float, width: int, canvas: Canvas) -> Text:
    """A weight as `width` shaded and coloured characters."""
    mark = shade(weight, canvas.ascii_only)
    return Text(mark * width, "" if mark == " " else weight_colour(weight, canvas.light))


def legend(canvas: Canvas) -> Text:
    """Each shade beside the weight at which it starts."""
    keys = (Text.assemble(cell(low, 2, canvas), (f" {low:.0%}", "dim")) for low in THRESHOLDS)
    return Text(" ").join(keys)


def attention_map(
    map: AttentionMap, width: int, *, ascii_only: bool = False, light: bool = False
) -> Text:
    """Columns that do not fit in `width` go on below, with the rows that look at them."""
    if not map.rows or not map.columns:
        return Text()
    canvas = Canvas(width, ascii_only=ascii_only, light=light)
    rows = [label(word, width // 2 - 1) for word in map.rows]
    margin = widest(rows)
    columns = [label(word, width - margin - 1) for word in map.columns]
    widths = [max(cell_len(word), _NARROWEST_COLUMN) for word in columns]
    parts = list(bands(widths, width - margin))
    lines = []
    for band in parts:
        heading = "".join(f" {set_cell_size(columns[i], widths[i])}" for i in band)
        lines.append(Text(" " * margin + heading, "bold"))
        weights = map.weights[:, band.start : band.stop]
        looking = (weights.max(axis=1) >= THRESHOLDS[0]).nonzero()[0].tolist()
        for row in looking if len(parts) > 1 else range(len(rows)):
            cells = [cell(float(map.weights[row, i]), widths[i], canvas) for i in band]
            lines.append(Text(" ").join([Text(padded(rows[row], margin, right=True)), *cells]))
        lines.append(Text())
    for line in lines:
        line.rstrip()
    return Text("\n", no_wrap=True, overflow="crop").join(lines[:-1])


def bands(widths: Sequence[int], room: int) -> Iterator[range]:
    """Runs of columns that fit in `room`, with a space for each."""
    start = used = 0
    for index, width in enumerate(widths):
        if used + width + 1 > room and index > start:
            yield range(start, index)
            start, used = index, 0
        used += width + 1
    yield range(start, len(widths))
