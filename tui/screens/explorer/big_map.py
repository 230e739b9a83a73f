"""A map that fills its pane, with a cursor. One too large is shown a page at a time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from engine.analysis.map_view import MapView
from engine.decoding.results import AttentionMap
from tui.render.attention_map import THRESHOLDS, attention_map, bands, cell, legend
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, label, page, stacked, widest
from tui.render.heat_map import tile
from tui.safe_text import printable

_NARROWEST = 4  # a column; it must hold "99%"
_TALLEST = 5
_ANY_WIDTH = 10**6
_LABEL_LIMITS = 16, 10, 8, 7, 6, 5  # a column's label is cut no shorter than it must be


def big_map(view: MapView, canvas: Canvas, rows_beside: int = 0) -> Figure:
    """Spots are (row, column). `rows_beside` keeps rows as tall as those of a neighbouring map."""
    names = [label(word, max(4, min(16, canvas.width // 4))) for word in view.map.rows]
    margin, count = widest(names) + 1, len(view.map.columns)
    columns, words = _columns(view, canvas.width - margin)
    tall = max(1, min(_TALLEST, (canvas.height - 1) // max(len(names), rows_beside)))
    widths = _widths(words, canvas.width - margin, liked=max(widest(words), 3 * tall) + 1)
    starts = list(accumulate(widths, initial=margin))

    lines = [Text(" " * margin)]
    for column, word, width in zip(columns, words, widths, strict=True):
        left = (width - cell_len(word)) // 2
        lines[0].append(" " * left).append(word, CHOSEN if column == view.column else "bold")
        lines[0].append(" " * (width - left - cell_len(word)))
    tall = max(1, min(tall, min(widths) // 2, (canvas.height - len(lines)) // len(names)))
    rows = page(len(names), canvas.height - len(lines), view.row)
    title = view.place.name + (" (off)" if view.off else "")
    figure = Figure(lines, {}, (view.row, view.column), title, describe_cell(view))
    for row in rows:
        for column, start, width in zip(columns, starts, widths, strict=False):
            figure.spots[row, column] = Box(start, len(lines), width, tall)
        for line in range(tall):
            middle = line == (tall - 1) // 2
            name = names[row] if middle else ""
            text = Text(" " * (margin - 1 - cell_len(name)))
            text.append(name, CHOSEN if row == view.row else "").append(" ")
            for column, width in zip(columns, widths, strict=True):
                text.append(*_cell(view, row, column, width, middle, canvas))
            lines.append(text)
    for name, shown, total in (("rows", rows, len(names)), ("columns", columns, count)):
        if len(shown) < total:
            figure.caption += f", {name} {shown.start + 1}-{shown.stop} of {total}"
    return figure


def describe_cell(view: MapView) -> str:
    row, column = label(view.map.rows[view.row]), label(view.map.columns[view.column])
    if not view.visible[view.row, view.column]:
        return f"{row} may not look at {column}: masked"
    row = f"To write {row}, it" if view.place.kind == "cross" else row
    return f"{row} looks at {column}: {view.map.weights[view.row, view.column]:.3f}"


def captioned_map(
    view: MapView, title: str, notices: Sequence[str], rows_beside: int, canvas: Canvas
) -> Figure:
    """The map under its translation and its name, for comparing two models."""
    text = Figure.of(canvas.wrapped(printable(view.analysis.xray.sentence.text), style="bold"))
    warnings = [canvas.wrapped(printable(each), "", canvas.tone("warning")) for each in notices]
    above = stacked(text.lines[:3], warnings, canvas.wrapped(view.place.name, style="dim")).lines
    figure = big_map(view, canvas.sized(height=canvas.height - len(above) - 1), rows_beside)
    return replace(stacked(above, figure, gap=1), title=title, caption=figure.caption)


def saved_map(view: MapView, model: str, canvas: Canvas) -> Figure:
    """The whole map with no cursor, and what a reader needs to know of it."""
    sentence = view.analysis.xray.sentence
    about = [
        Text(printable(f"{sentence.source} => {sentence.text}"), "bold"),
        Text(f"{view.place.name}; {model}", "dim"),
    ]
    if not canvas.colourless:
        no_cursor = replace(view, row=-1, column=-1)
        room = canvas._replace(ascii_only=False).sized(_ANY_WIDTH, len(view.map.rows) + 1)
        return stacked(about, big_map(no_cursor, room), gap=1)
    rows, columns = (
        [label(word, 40) for word in side] for side in (view.map.rows, view.map.columns)
    )
    whole = AttentionMap(rows, columns, view.map.weights)
    drawn = attention_map(whole, _ANY_WIDTH, ascii_only=canvas.ascii_only)
    return stacked(about, drawn, legend(canvas), gap=1)


def _columns(view: MapView, room: int) -> tuple[range, list[str]]:
    """Those to show, and their labels: all if they fit, or else the page that has the cursor."""
    for limit in _LABEL_LIMITS:
        words = [label(word, limit) for word in view.map.columns]
        if sum(_fitting(words)) <= room:
            return range(len(words)), words
    words = [label(word, min(10, room - 1)) for word in view.map.columns]
    widths = _fitting(words)
    shown = next(band for band in bands([w - 1 for w in widths], room) if view.column in band)
    while shown.start and sum(widths[shown.start - 1 : shown.stop]) <= room:
        shown = range(shown.start - 1, shown.stop)  # or the last page might have only </s>
    return shown, words[shown.start : shown.stop]


def _widths(words: list[str], room: int, liked: int) -> list[int]:
    """Column widths that hold every word, and are as even as the room allows."""
    choices = (_fitting(words, least) for least in range(liked, _NARROWEST, -1))
    return next((widths for widths in choices if sum(widths) <= room), _fitting(words))


def _fitting(words: list[str], least: int = _NARROWEST) -> list[int]:
    return [max(least, cell_len(word) + 1) for word in words]


def _cell(
    view: MapView, row: int, column: int, width: int, middle: bool, canvas: Canvas
) -> tuple[str, Style | str]:
    weight, hidden = float(view.map.weights[row, column]), not view.visible[row, column]
    number = ("x" if hidden else f"{weight:.0%}") if middle else ""
    if (row, column) == (view.row, view.column):
        marked = f"[{number}]" if 0 < len(number) <= width - 2 else number
        # In the light theme, plain reverse video looks like the greatest weight.
        return marked.center(width), f"{CHOSEN} {canvas.series(1)}" if canvas.light else CHOSEN
    if hidden:
        return number.center(width), "dim"
    if canvas.plain:
        shaded = cell(weight, width - 1, canvas)
        return f"{shaded.plain} ", shaded.style
    return (number if weight >= THRESHOLDS[0] else "").center(width), tile(weight, canvas.light)
