"""The cross-attention map, beside the beam as it grows."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.probes import beam_trace
from engine.analysis.questions import Analysis
from engine.decoding.results import DEFAULT_BEAM
from engine.decoding.translator import Translator
from engine.text.special_tokens import SPECIAL_TOKENS
from tui.render.canvas import Canvas
from tui.render.figure import Figure, beside, label, stacked, widest
from tui.safe_text import printable
from tui.screens.explorer.big_map import big_map
from tui.screens.lessons.figures import LessonFigure, head_start, with_finding


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    places = analysis.all_maps("cross")
    place = places[(places.index(analysis.aligned) + variant) % len(places)]
    start, beams = MapView(analysis, place, subwords=True), beam_trace(translator, analysis.usual)
    longest = widest([entry.text for beam in beams for entry in beam])

    def listing(step: int, canvas: Canvas) -> list[Text]:
        lines = [Text(f"The beam after {step + 1} token{'s' * (step > 0)}", "bold")]
        for score, text, ended, wins in beams[step]:
            text, room = (printable(text) or "_") + " </s>" * ended, max(4, canvas.width - 8)
            tail = text if len(text) <= room else "~" + text[1 - room :]
            line = (f"{score:5.2f} ", canvas.series(0)), "* " if wins else "  ", tail
            lines.append(Text.assemble(*line))
        return lines

    def both(cursor: int, canvas: Canvas) -> Figure:
        step, view = min(cursor, len(beams) - 1), start.at_strongest(cursor)
        half = canvas.sized(min(canvas.width * 2 // 5, max(24, longest + 13)))
        count = max(1, (canvas.height - 1) // (DEFAULT_BEAM + 2))
        shown = [listing(i, half) for i in range(max(0, step + 1 - count), step + 1)]
        steps = stacked(*shown, [Text("* leads to the winner", "dim")], gap=1)
        drawn = big_map(view, canvas.sized(canvas.width - half.width - 2))
        return replace(beside(drawn, steps), title=drawn.title)

    finding = f"{_bend(start)} {head_start(translator)}".strip()

    def draw(cursor: int, canvas: Canvas) -> Figure:
        return with_finding(partial(both, cursor), finding, canvas)

    return LessonFigure(draw, max(len(beams), len(start.map.rows)), "Left, Right: step   [ ]: head")


def _bend(view: MapView) -> str:
    """The clearest place where the rows' strongest cells step back, among the words."""
    rows, columns = view.map.rows, view.map.columns

    def is_word(token: str) -> bool:
        return any(map(str.isalnum, token)) and token not in SPECIAL_TOKENS

    def stands_out(row: int, column: int) -> bool:
        """Whether it has twice the weight of the row's other cells, on average."""
        others = np.delete(view.map.weights[row], [column, *view.task_columns])
        return bool(view.map.weights[row, column] * len(others) > 2 * others.sum())

    words = [(row, view.at_strongest(row).column) for row in range(len(rows)) if is_word(rows[row])]
    cells = [cell for cell in words if is_word(columns[cell[1]]) and stands_out(*cell)]
    if 2 * len(cells) < len(words) or len({column for _, column in cells}) < 2:
        return "This map draws no clear line from word to word."
    if back := [pair for pair in pairwise(cells) if pair[1][1] < pair[0][1]]:
        clearest = max(back, key=lambda pair: min(view.map.weights[cell] for cell in pair))
        one, other = (f"{label(columns[c])} for {label(rows[r])}" for r, c in clearest)
        return f"The line bends: it looks at {one}, then back at {other}."
    return "The line does not bend: this map takes the source's words in order."
