"""Every layer and head at once, as small maps."""

from collections.abc import Sequence
from functools import lru_cache

from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.questions import Analysis
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, beside, flowed
from tui.render.heat_map import picture, shrunk

# (zoom, the most rows and columns in a small map), from the largest picture to the smallest.
_SIZES = ((4, 16), (3, 16), (2, 16), (1, 24), (1, 16), (1, 12), (1, 9), (1, 7))
_MARGIN = 8  # for a layer's name


def overview(view: MapView, canvas: Canvas) -> Figure:
    whole = _all_maps(view.analysis, view.subwords, canvas)
    lines, spot = list(whole.lines), whole.spots[view.place]
    lines[spot.y] = lines[spot.y].copy()
    lines[spot.y].stylize(f"not dim {CHOSEN}", spot.x, spot.x + spot.width)
    return Figure(lines, whole.spots, view.place, caption=view.place.name)


@lru_cache(maxsize=1)  # moving the cursor changes one heading
def _all_maps(analysis: Analysis, subwords: bool, canvas: Canvas) -> Figure:
    """At the first size that needs no scrolling, or else the smallest."""
    # The cursor starts on cross-attention, so that comes first.
    places = sorted(analysis.layers(), key=lambda place: place.kind != "cross")
    layers = [[MapView(analysis, m, subwords) for m in analysis.maps(place)] for place in places]

    def draw(zoom: int, side: int) -> Figure:
        return flowed([_layer(views, canvas, zoom, side) for views in layers], canvas.width)

    shapes = [view.map.weights.shape for views in layers for view in views]
    for zoom, side in _SIZES[:-1]:
        pixels = sum(min(rows, side) * min(columns, side) for rows, columns in shapes) * zoom**2
        if pixels < 2 * canvas.width * canvas.height:
            figure = draw(zoom, side)
            if len(figure.lines) <= canvas.height and figure.width <= canvas.width:
                return figure
    return draw(*_SIZES[-1])


def _layer(views: Sequence[MapView], canvas: Canvas, zoom: int, side: int) -> Figure:
    """Each layer bears its whole name, which thus stays in view however far one scrolls."""
    figures = []
    for view in views:
        lines = picture(shrunk(view.map.weights, side) * (not view.off), canvas, zoom)
        width = max(4, lines[0].cell_len)
        heading = Text(_name(view, width).ljust(width), "bold" if view.off else "dim")
        figures.append(Figure([heading, *lines], {view.place: Box(0, 0, width, len(lines) + 1)}))
    kind, number = views[0].place.layer_name.split(" ", 1)
    name = [Text(kind.ljust(_MARGIN), "bold"), Text(number)]
    return beside(name, flowed(figures, canvas.width - _MARGIN, gap=1), gap=0)


def _name(view: MapView, width: int) -> str:
    if (head := view.place.head) is None:
        return "off" if view.off else "mean"
    names = (f"{head + 1} off", "off") if view.off else (f"head {head + 1}", f"h{head + 1}")
    return names[len(names[0]) > width]
