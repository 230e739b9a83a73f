"""One attention weight, worked through."""

from dataclasses import replace

from engine.analysis.map_view import MapView
from engine.analysis.questions import Analysis, MapId
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import Figure, stacked
from tui.screens.explorer.big_map import big_map
from tui.screens.explorer.worked_cell import worked_cell
from tui.screens.lessons.figures import LessonFigure

_WORKING = 14  # the lines of a worked cell, besides one for each key


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    places = [MapId(*head) for layer in analysis.layers() for head in analysis.heads(layer)]
    start = MapView(analysis, places[variant % len(places)], subwords=True)
    queries = len(start.map.rows)

    def draw(cursor: int, canvas: Canvas) -> Figure:
        view = start.at_strongest(cursor)
        figure = worked_cell(view, canvas)
        room = canvas.height - len(figure.lines) - 1
        if room > min(queries, _WORKING):
            drawn = big_map(view, canvas.sized(height=room))
            return replace(stacked(figure, drawn, gap=1), title=figure.title)
        return figure

    first = len(translator.tokenizer.source_prefix)
    return LessonFigure(draw, queries, "Left, Right: token   [ ]: head", first)
