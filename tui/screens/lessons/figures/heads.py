"""Where each of a layer's heads looks, and what the model writes without it."""

from dataclasses import replace
from functools import partial

from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.probes import without_heads
from engine.analysis.questions import Analysis, MapId
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, flowed, label, padded, page, stacked, widest
from tui.render.heat_map import tile
from tui.safe_text import printable
from tui.screens.explorer.big_map import big_map
from tui.screens.lessons.figures import LessonFigure, with_finding

_NARROWEST = 9  # a head's column: a few letters, and a percentage


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    layers = analysis.layers()
    layer = layers[(layers.index(analysis.aligned._replace(head=None)) + variant) % len(layers)]
    heads, kin = analysis.heads(layer), [each for each in layers if each.kind == layer.kind]
    starts = [MapView(analysis, MapId(*head)) for head in heads]
    rows = len(starts[0].map.rows)
    strongest = [[view.at_strongest(row) for view in starts] for row in range(rows)]
    differing = sum(len({view.column for view in row}) > 1 for row in strongest)
    habits = f"The heads differ on where to look most for {differing} of these {rows} words."
    habits = habits if len(heads) > 1 else "This model has one head a layer, so one blend a word."
    habits += " <task> is left out." * bool(starts[0].task_columns)

    groups = {f"head {head.head + 1}": [head] for head in heads}
    groups |= {"this layer": heads} if len(heads) > 1 else {}
    if len(kin) > 1:
        groups[f"all {layer.kind}"] = [head for each in kin for head in analysis.heads(each)]
    without = {name: without_heads(translator, analysis.xray, off) for name, off in groups.items()}
    changed = [name for name, (text, _) in without.items() if text != analysis.usual.text]
    width = analysis.layer(layer).query.shape[-1]

    def looking(cursor: int, canvas: Canvas) -> Figure:
        figure = _maps(strongest[cursor], canvas) or _strongest(strongest, cursor, canvas)
        count = f"{len(heads)} head{'s' * (len(heads) > 1)} of {width} channels"
        return replace(figure, title=f"{layer.layer_name}: {count}, and where each looks")

    def switching_off(canvas: Canvas) -> Figure:
        lines = [Text("switched off   loss  what the model then writes", "dim")]
        for name, (text, change) in without.items():
            news = _from_the_difference(text, analysis.usual.text, canvas.width - 21)
            result = (printable(news), "bold") if name in changed else ("the same", "dim")
            lines.append(
                Text.assemble((f"{name:13}", canvas.series(0)), f"{change:+z6.2f}  ", result)
            )
            lines[-1].truncate(canvas.width, overflow="crop" if canvas.ascii_only else "ellipsis")
        return Figure(lines, title=f"{layer.layer_name}, with heads switched off")

    return LessonFigure(
        lambda cursor, canvas: with_finding(partial(looking, cursor), habits, canvas),
        rows,
        "Left, Right: word   [ ]: layer",
        more=[lambda _, canvas: with_finding(switching_off, _needed(changed, layer), canvas)],
    )


def _from_the_difference(text: str, usual: str, room: int) -> str:
    """A translation that is too long starts just before its first change."""
    words, before, cut = text.split(" "), usual.split(" "), ""
    while words[2:] and words[:2] == before[:2] and widest([cut + " ".join(words)]) > room:
        words, before, cut = words[1:], before[1:], "~ "
    return cut + " ".join(words)


def _needed(changed: list[str], layer: MapId) -> str:
    """`changed` names the rows of the table whose translation is not the usual one."""
    if alone := [name for name in changed if name.startswith("head")]:
        return f"The translation changes without {' or '.join(alone)}."
    if not changed:
        return f"This sentence comes out the same with no {layer.kind} heads at all. Try a longer."
    scope = "this whole layer" if "this layer" in changed else f"all {layer.kind} heads"
    return f"No one head here is needed, but the translation changes without {scope}."


def _maps(views: list[MapView], canvas: Canvas) -> Figure | None:
    """Side by side, if they all fit whole."""
    rows, columns = views[0].map.weights.shape
    across = max(1, min(len(views), canvas.width // (6 * columns + 10)))
    each = canvas.sized(canvas.width // across - 2, rows + 1)
    maps = [
        stacked([Text(f"head {number}", canvas.series(0))], big_map(view, each))
        for number, view in enumerate(views, 1)
    ]
    figure = replace(flowed(maps, canvas.width), chosen=None)
    whole = len(maps[0].spots) == rows * columns
    return figure if whole and len(figure.lines) <= canvas.height else None


def _strongest(strongest: list[list[MapView]], cursor: int, canvas: Canvas) -> Figure:
    """For each word and head, the word that gets the most weight."""
    names = [label(word, 10) for word in strongest[0][0].map.rows]
    margin, heads = widest(names) + 1, len(strongest[0])
    across = max(1, min(heads, (canvas.width - margin) // _NARROWEST))
    across = -(-heads // (bands := -(-heads // across)))
    width = min(17, max(_NARROWEST, (canvas.width - margin) // across))
    shown = page(len(names), (canvas.height + 1) // bands - 2, cursor)
    parts = []
    for first in range(0, heads, across):
        numbers = range(first, min(heads, first + across))
        heading = "".join(f"head {number + 1}".ljust(width) for number in numbers)
        part = Figure([Text(" " * margin + heading, canvas.series(0))])
        for row in shown:
            name = padded(names[row], margin - 1, right=True), CHOSEN * (row == cursor)
            line = Text.assemble(name, " ")
            for view in (strongest[row][number] for number in numbers):
                weight = float(view.map.weights[row, view.column])
                word = padded(label(view.map.columns[view.column], width - 5), width - 5)
                style = "" if canvas.plain else tile(weight, canvas.light)
                line.append(f"{word}{weight:4.0%}", style).append(" ")
            part.spots[row] = Box(0, len(part.lines), canvas.width, 1)
            part.lines.append(line)
        parts.append(part)
    return stacked(*parts, gap=1)
