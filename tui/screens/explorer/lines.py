"""A map as lines between two columns of words: the more weight, the thicker the line."""

import numpy as np
from rich.text import Text

from engine.analysis.map_view import MapView
from tui.render.attention_map import THRESHOLDS, shade
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, label, padded, widest
from tui.screens.explorer.big_map import describe_cell

_BRAILLE = 0x2800
_DOTS = ((1, 8), (2, 16), (4, 32), (64, 128))  # a braille character's bits, by row and column
_WIDEST = 36
_FAINTEST_OTHER = 0.3  # of the other words' lines, only those this strong are drawn


def word_lines(view: MapView, canvas: Canvas) -> Figure:
    """The chosen word's lines in colour, over the others' in grey. Spots are (row, column)."""
    weights = np.nan_to_num(view.map.weights)
    left, right = ([label(w, 14) for w in side] for side in (view.map.rows, view.map.columns))
    margin, most = widest(left), max(weights.shape)
    span = max(2, min(_WIDEST, canvas.width - margin - widest(right) - 7))
    spacing = max(1, min(3, (canvas.height - 1) // max(1, most - 1)))

    def grid(rows: list[int], faintest: float) -> dict[tuple[int, int], tuple[int, float]]:
        """Each character's dots, and the greatest weight that passes through it."""
        cells: dict[tuple[int, int], tuple[int, float]] = {}
        for row in rows:
            for column in np.flatnonzero(weights[row] >= faintest):
                weight, ends = float(weights[row, column]), np.array([row, column]) * spacing * 4
                thickness = 1 + round(2 * weight) * (row == view.row and not canvas.ascii_only)
                count = 1 + max(2 * span, int(np.ptp(ends)))
                xs, ys = np.linspace([0, ends[0] + 1], [2 * span - 1, ends[1] + 1], count).T
                for x, top in zip(xs.round().astype(int), ys.round().astype(int), strict=True):
                    for y in range(top, top + thickness):
                        dots, strongest = cells.get((y // 4, x // 2), (0, 0.0))
                        cells[y // 4, x // 2] = dots | _DOTS[y % 4][x % 2], max(strongest, weight)
        return cells

    own = grid([view.row], THRESHOLDS[0])
    others = grid([row for row in range(len(left)) if row != view.row], _FAINTEST_OTHER)
    figure = Figure(chosen=(view.row, view.column), title=view.place.name + " (off)" * view.off)
    figure.caption = describe_cell(view)
    for y in range((most - 1) * spacing + 1):
        index, between = divmod(y, spacing)
        name = left[index] if not between and index < len(left) else ""
        line = Text(padded(name, margin, right=True) + " ")
        if name:
            line.stylize(CHOSEN if index == view.row else "", margin - widest([name]), margin)
            figure.spots[index, view.column] = Box(0, y, margin, 1)
        for x in range(span):
            if (y, x) in own:
                dots, weight = own[y, x]
                mark = shade(max(weight, 0.15), True) if canvas.ascii_only else chr(_BRAILLE + dots)
                line.append(mark, f"bold {canvas.series(1)}")
            elif (y, x) in others:
                line.append("." if canvas.ascii_only else chr(_BRAILLE + others[y, x][0]), "dim")
            else:
                line.append(" ")
        if not between and index < len(right):
            weight = weights[view.row, index]
            share = f"{weight:.0%}" if weight >= THRESHOLDS[0] else ""
            line.append(f" {share:>4} ", canvas.series(1))
            figure.spots.setdefault((view.row, index), Box(line.cell_len, y, widest(right), 1))
            line.append(right[index], CHOSEN if index == view.column else "")
        figure.lines.append(line)
    return figure
