"""A layer's heads side by side, and what the model writes without each."""

from dataclasses import replace

from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.probes import without_head
from engine.analysis.questions import Analysis, MapId
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import Figure, flowed, label, padded, stacked, widest
from tui.safe_text import printable
from tui.screens.explorer.big_map import big_map
from tui.screens.explorer.overview import small_maps
from tui.screens.lessons.figures import LessonFigure


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    layers = analysis.layers()
    layer = layers[(layers.index(analysis.aligned._replace(head=None)) + variant) % len(layers)]
    starts = [MapView(analysis, MapId(*head)) for head in analysis.heads(layer)]
    without = [without_head(translator, analysis.xray, head) for head in analysis.heads(layer)]
    aside = "The table leaves out <task>.   " * bool(starts[0].task_columns)

    def draw(cursor: int, canvas: Canvas) -> Figure:
        views = [view.at_strongest(cursor) for view in starts]
        table = _table(views, without, canvas)
        room = canvas.sized(height=canvas.height - len(table) - 1)
        maps = _side_by_side(views, room)
        figure = stacked(maps, table, gap=len(maps.lines) <= room.height)
        count, width = len(views), analysis.layer(layer).query.shape[-1]
        figure.title = f"{layer.layer_name}: {count} head{'s' * (count > 1)} of {width} channels"
        return figure

    return LessonFigure(draw, len(starts[0].map.rows), f"{aside}Left, Right: word   [ ]: layer")


def _side_by_side(views: list[MapView], canvas: Canvas) -> Figure:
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


def _table(views: list[MapView], without: list[tuple[str, float]], canvas: Canvas) -> list[Text]:
    word = label(views[0].map.rows[views[0].row])
    looks = [
        f"{label(view.map.columns[view.column])} {view.map.weights[view.row, view.column]:.0%}"
        for view in views
    ]
    heading, analysis = f"{word} looks at", views[0].analysis
    width = widest([heading, *looks]) + 2
    lines = [Text(f"head  {padded(heading, width)}if off: loss, and what it writes", "dim")]
    for number, (look, (text, change)) in enumerate(zip(looks, without, strict=True), 1):
        result = ("the same", "dim") if text == analysis.usual.text else (printable(text), "bold")
        parts = (f"{number:<6}", canvas.series(0)), padded(look, width), f"{change:+z.2f}  ", result
        lines.append(Text.assemble(*parts))
        lines[-1].truncate(canvas.width, overflow="crop" if canvas.ascii_only else "ellipsis")
    return lines
