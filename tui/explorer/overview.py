"""Every layer and head at once, as small maps."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from rich.text import Text
from textual.geometry import Region

from tui.explorer.figure import CHOSEN, Canvas, Figure, beside, flowed, stacked
from tui.explorer.pixels import picture, shrunk
from tui.explorer.question import Place, Study
from tui.explorer.view import View

_MARGIN = 3  # for a layer's number
_SMALLEST, _LARGEST = 5, 16  # rows and columns in a small map


def overview(view: View, canvas: Canvas) -> Figure:
    whole = _all_maps(view.study, view.subwords, canvas)
    lines, spot = list(whole.lines), whole.spots[view.place]
    lines[spot.y] = lines[spot.y].copy()
    lines[spot.y].stylize(f"not dim {CHOSEN}", spot.x, spot.right)
    return Figure(lines, whole.spots, view.place, caption=view.place.name)


def small_maps(views: Sequence[View], canvas: Canvas, zoom: int) -> Figure:
    """A row of maps, each under its head's number."""
    side = max(_SMALLEST, min(_LARGEST, (canvas.width + 1) // len(views) - 1))
    figures = []
    for view in views:
        lines = picture(shrunk(view.map.weights, side) * (not view.off), canvas, zoom)
        width = max(4, lines[0].cell_len)
        number = "" if view.place.head is None else view.place.head + 1
        names = [f"{number} off".strip(), "off"] if view.off else [f"head {number}", f"h{number}"]
        name = names[len(names[0]) > width] if number or view.off else "mean"
        heading = Text(name.ljust(width), "bold" if view.off else "dim")
        figures.append(Figure([heading, *lines], {view.place: Region(0, 0, width, len(lines) + 1)}))
    return flowed(figures, canvas.width, gap=1)


@lru_cache(maxsize=1)  # moving the cursor changes one heading
def _all_maps(study: Study, subwords: bool, canvas: Canvas) -> Figure:
    """At the greatest zoom that shows them all without scrolling."""
    layers = {
        layer: [View(study, place, subwords) for place in study.maps(layer)]
        for layer in study.layers()
    }
    pixels = sum(shrunk(v.map.weights, _LARGEST).size for views in layers.values() for v in views)
    for zoom in (4, 3, 2):
        if pixels * zoom**2 / 2 < canvas.width * canvas.height:
            figure = _by_kind(layers, canvas, zoom)
            if len(figure.lines) <= canvas.height and figure.width <= canvas.width:
                return figure
    return _by_kind(layers, canvas, zoom=1)


def _by_kind(layers: dict[Place, list[View]], canvas: Canvas, zoom: int) -> Figure:
    kinds = []
    for kind, places in groupby(layers, key=lambda place: place.kind):
        rows = [
            beside(
                [
                    Figure([Text(), Text(f"L{place.layer + 1}", "dim")]),
                    small_maps(layers[place], canvas.sized(canvas.width - _MARGIN), zoom),
                ],
                gap=1,
            )
            for place in places
        ]
        kinds.append(stacked([Text(kind.capitalize(), "bold")], *rows))
    return flowed(kinds, canvas.width)
