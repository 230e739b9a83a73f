"""Every layer and head at once, as small maps."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import groupby

from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.questions import Analysis
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, flowed, stacked
from tui.render.heat_map import picture, shrunk

# (zoom, the most rows and columns in a small map), from the largest picture to the smallest.
_SIZES = ((4, 16), (3, 16), (2, 16), (1, 24), (1, 16), (1, 12), (1, 9), (1, 7))


def overview(view: MapView, canvas: Canvas) -> Figure:
    whole = _all_maps(view.analysis, view.subwords, canvas)
    lines, spot = list(whole.lines), whole.spots[view.place]
    lines[spot.y] = lines[spot.y].copy()
    lines[spot.y].stylize(f"not dim {CHOSEN}", spot.x, spot.x + spot.width)
    return Figure(lines, whole.spots, view.place, caption=view.place.name)


def small_maps(views: Sequence[MapView], canvas: Canvas) -> Figure:
    """One layer's maps, as large as fits."""
    return _largest(views, canvas, partial(_row, views, canvas))


def _row(views: Sequence[MapView], canvas: Canvas, zoom: int, side: int) -> Figure:
    figures = []
    for view in views:
        lines = picture(shrunk(view.map.weights, side) * (not view.off), canvas, zoom)
        width = max(4, lines[0].cell_len)
        heading = Text(_name(view, width).ljust(width), "bold" if view.off else "dim")
        figures.append(Figure([heading, *lines], {view.place: Box(0, 0, width, len(lines) + 1)}))
    return flowed(figures, canvas.width, gap=1)


def _name(view: MapView, width: int) -> str:
    """The first of a layer's maps carries the layer's number."""
    layer, head = view.place.layer + 1, view.place.head
    if head is None or view.analysis.config.model.heads == 1:
        what = "off" if view.off else "mean" if head is None else ""
        names = f"L{layer} {what}", f"L{layer}"
    else:
        names = (f"{head + 1} off", "off") if view.off else (f"head {head + 1}", f"h{head + 1}")
    return names[len(names[0]) > width]


@lru_cache(maxsize=1)  # moving the cursor changes one heading
def _all_maps(analysis: Analysis, subwords: bool, canvas: Canvas) -> Figure:
    layers = {
        layer: [MapView(analysis, place, subwords) for place in analysis.maps(layer)]
        for layer in analysis.layers()
    }

    def draw(zoom: int, side: int) -> Figure:
        kinds = {
            kind.capitalize(): [_row(layers[place], canvas, zoom, side) for place in places]
            for kind, places in groupby(layers, key=lambda place: place.kind)
        }
        down = [stacked([Text(kind, "bold")], *rows) for kind, rows in kinds.items()]
        across = [
            stacked([Text(kind, "bold")], flowed(rows, canvas.width, gap=3))
            for kind, rows in kinds.items()
        ]
        layouts = flowed(down, canvas.width, gap=3), stacked(*across, gap=1)
        return min(layouts, key=lambda layout: len(layout.lines))

    return _largest([view for views in layers.values() for view in views], canvas, draw)


def _largest(
    views: Sequence[MapView], canvas: Canvas, draw: Callable[[int, int], Figure]
) -> Figure:
    """The first size that needs no scrolling, or else the last."""
    shapes = [view.map.weights.shape for view in views]
    for zoom, side in _SIZES[:-1]:
        pixels = sum(min(rows, side) * min(columns, side) for rows, columns in shapes) * zoom**2
        if pixels < 2 * canvas.width * canvas.height:
            figure = draw(zoom, side)
            if len(figure.lines) <= canvas.height and figure.width <= canvas.width:
                return figure
    return draw(*_SIZES[-1])
