"""A map that fills its pane, with a cursor. One too large is shown a page at a time."""

from dataclasses import replace

from rich.cells import cell_len
from rich.text import Text
from textual.geometry import Region

from engine.decoding.results import AttentionMap
from tui.drawing.attention_map import attention_map, cell, legend
from tui.explorer.figure import CHOSEN, Canvas, Figure, label, padded, page, stacked, widest
from tui.explorer.view import View
from tui.safe_text import printable

_NARROWEST = 4  # a column with its gap; it must hold "99%"
_TALLEST = 4
_HEADING_LINES = 3


def big_map(view: View, canvas: Canvas) -> Figure:
    """Its spots are (row, column)."""
    weights = view.map.weights
    names = [label(word, max(4, min(16, canvas.width // 4))) for word in view.map.rows]
    margin = widest(names) + 1
    room = canvas.width - margin + 1
    columns = page(weights.shape[1], room // _NARROWEST, view.column)
    words = {column: label(view.map.columns[column]) for column in columns}
    tall = max(1, min(_TALLEST, (canvas.height - 1) // len(names)))
    pitch = max(_NARROWEST, min(room // len(columns), max(widest(words.values()), 3 * tall) + 1))

    lines = _headings(words, view.column, margin, pitch, canvas.width)
    tall = max(1, min(tall, pitch // 2, (canvas.height - len(lines)) // len(names)))
    rows = page(len(names), canvas.height - len(lines), view.row)
    title = view.place.name + (" (off)" if view.off else "")
    figure = Figure(lines, {}, (view.row, view.column), title, view.reading())
    for row in rows:
        for index, column in enumerate(columns):
            figure.spots[row, column] = Region(margin + index * pitch, len(lines), pitch, tall)
        for line in range(tall):
            middle = line == (tall - 1) // 2
            name = names[row] if middle else ""
            text = Text(" " * (margin - 1 - cell_len(name)))
            text.append(name, CHOSEN if row == view.row else "")
            for column in columns:
                text.append(" ").append_text(_cell(view, row, column, pitch - 1, middle, canvas))
            lines.append(text)
    for name, shown, count in (("rows", rows, len(names)), ("columns", columns, weights.shape[1])):
        if len(shown) < count:
            figure.caption += f", {name} {shown.start + 1}-{shown.stop} of {count}"
    return figure


def captioned_map(view: View, title: str, canvas: Canvas) -> Figure:
    """Under its translation and its name, to stand beside another model's."""
    above = [
        *canvas.wrapped(printable(view.study.xray.sentence.text), "bold")[:3],
        *canvas.wrapped(view.place.name, "dim"),
    ]
    figure = big_map(view, canvas.sized(height=canvas.height - len(above) - 1))
    return replace(stacked(above, figure, gap=1), title=title, caption=figure.caption)


def saved_map(view: View, model: str, canvas: Canvas) -> Figure:
    """The whole map with no cursor, and what a reader needs to know of it."""
    sentence = view.study.xray.sentence
    about = [
        Text(printable(f"{sentence.source} => {sentence.text}"), "bold"),
        Text(f"{view.place.name}; {model}", "dim"),
    ]
    rows, columns = (
        [label(word, 40) for word in side] for side in (view.map.rows, view.map.columns)
    )
    width = 41 * (len(columns) + 2)
    looks = {"ascii_only": canvas.ascii_only, "light": canvas.light}
    drawn = attention_map(AttentionMap(rows, columns, view.map.weights), width, **looks)
    return stacked(about, drawn.split("\n"), [legend(**looks)], gap=1)


def _cell(view: View, row: int, column: int, width: int, middle: bool, canvas: Canvas) -> Text:
    weight, hidden = float(view.map.weights[row, column]), not view.visible[row, column]
    words = ("x" if hidden else f"{weight:.0%}"[:width]) if middle else ""
    if (row, column) == (view.row, view.column):
        return Text(words.center(width), CHOSEN)
    if hidden:
        return Text(words.center(width), "dim")
    return cell(weight, width, ascii_only=canvas.ascii_only, light=canvas.light)


def _headings(words: dict[int, str], chosen: int, margin: int, pitch: int, end: int) -> list[Text]:
    """Each word starts over its column, on the first line where it does not hit the one before."""
    lines: list[Text] = []
    for index, (column, word) in enumerate(words.items()):
        start = margin + index * pitch
        line = next((line for line in lines if line.cell_len < start), None)
        if line is None:
            lines.append(line := Text())
        word = label(word, min(_HEADING_LINES * pitch - 1, end - start))
        line.append(padded("", start - line.cell_len))
        line.append(word, CHOSEN if column == chosen else "bold")
    return lines
