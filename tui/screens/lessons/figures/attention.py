"""Lessons 3 and 4: one head's arithmetic, and several heads' habits."""

from dataclasses import replace

import numpy as np
from rich.text import Text

from engine.decoding.translator import Translator
from engine.decoding.xray import switched_off
from tui.safe_text import printable
from tui.screens.explorer.big_map import big_map
from tui.screens.explorer.figure import Canvas, Figure, flowed, label, padded, stacked, widest
from tui.screens.explorer.overview import small_maps
from tui.screens.explorer.pixels import Matrix
from tui.screens.explorer.question import Place, Study
from tui.screens.explorer.view import View
from tui.screens.explorer.worked_cell import worked_cell
from tui.screens.lessons.painter import Painter

_WORKING = 14  # the lines of a worked cell, besides one for each key


def dot_product(_translator: Translator, study: Study, turn: int) -> Painter:
    places = [Place(*head) for layer in study.layers() for head in study.heads(layer)]
    start = View(study, places[turn % len(places)], subwords=True)
    queries = len(start.map.rows)

    def paint(stop: int, canvas: Canvas) -> Figure:
        view = start.at_strongest(stop)
        figure = worked_cell(view, canvas)
        room = canvas.height - len(figure.lines) - 1
        if room > min(queries, _WORKING):
            drawn = big_map(view, canvas.sized(height=room))
            return replace(stacked(figure, drawn, gap=1), title=figure.title)
        return figure

    return Painter(paint, queries, "Left, Right: token   [ ]: head")


def heads(translator: Translator, study: Study, turn: int) -> Painter:
    layers = study.layers()
    layer = layers[(layers.index(study.aligned._replace(head=None)) + turn) % len(layers)]
    starts, without = [], []
    for head in study.heads(layer):
        starts.append(View(study, Place(*head)))
        with switched_off(translator.model, [head]):
            chances = translator.xray(study.xray.sentence).token_probabilities()
            text = translator.translate(study.usual.source).text
        without.append((text, _loss(chances)))

    def paint(stop: int, canvas: Canvas) -> Figure:
        views = [view.at_strongest(stop) for view in starts]
        table = _habits(views, without, canvas)
        room = canvas.sized(height=canvas.height - len(table) - 1)
        figure = stacked(_side_by_side(views, room), table, gap=1)
        count, width = len(views), study.layer(layer).query.shape[-1]
        figure.title = f"{layer.layer_name}: {count} head{'s' * (count > 1)} of {width} channels"
        return figure

    return Painter(paint, len(starts[0].map.rows), "Left, Right: word   [ ]: layer")


def _side_by_side(views: list[View], canvas: Canvas) -> Figure:
    """With their words if there is room, and else small."""
    rows, columns = views[0].map.weights.shape
    across = min(len(views), canvas.width // (4 * columns + 10))
    if across and (height := canvas.height // -(-len(views) // across) - 1) >= rows + 1:
        each = canvas.sized(canvas.width // across - 2, height - (across < len(views)))
        maps = [
            stacked([Text(f"head {number}", canvas.series(0))], big_map(view, each))
            for number, view in enumerate(views, 1)
        ]
        return replace(flowed(maps, canvas.width), chosen=None)
    return small_maps(views, canvas)


def _habits(views: list[View], without: list[tuple[str, float]], canvas: Canvas) -> list[Text]:
    asker = label(views[0].map.rows[views[0].row])
    looks = [
        f"{label(view.map.columns[view.column])} {view.map.weights[view.row, view.column]:.0%}"
        for view in views
    ]
    heading, study = f"{asker} looks at", views[0].study
    width = widest([heading, *looks]) + 2
    lines = [Text(f"head  {padded(heading, width)}if off: loss, and what it writes", "dim")]
    for number, (look, (text, loss)) in enumerate(zip(looks, without, strict=True), 1):
        change = loss - _loss(study.xray.token_probabilities())
        result = ("the same", "dim") if text == study.usual.text else (printable(text), "bold")
        parts = (f"{number:<6}", canvas.series(0)), padded(look, width), f"{change:+.2f}  ", result
        lines.append(Text.assemble(*parts))
    return lines


def _loss(chances: Matrix) -> float:
    return float(-np.log(chances.clip(min=1e-30)).mean())
