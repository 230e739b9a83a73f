"""The decoder's self-attention under teacher forcing, beside each token's loss."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.probes import token_losses
from engine.analysis.questions import Analysis
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Figure, beside, label, padded, percent, stacked, widest
from tui.screens.explorer.big_map import big_map
from tui.screens.lessons.figures import LessonFigure, with_finding


def measure(_translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    xray, places = analysis.xray, analysis.all_maps("decoder")
    start = MapView(analysis, places[variant % len(places)], subwords=True)
    answers = [label(token, 12) for token in xray.target.tokens]
    losses = token_losses(xray).tolist()
    margin = widest(["must say", *answers])
    hiding = "Each row is fed one token, and x marks what the mask hides from it."
    if start.map.rows != start.map.columns:
        hiding = "This decoder has no mask: it makes a pass for each row, with later tokens zeroed."
    elif np.triu(start.visible, 1).any():
        hiding = "This model has no causal mask: each row can read its answer in the next column."

    worst = int(np.argmax(losses))
    hardest = f"{answers[worst]}, at {abs(losses[worst]):.2f}"
    finding = f"Mean loss {np.mean(losses):.3f}. The hardest token is {hardest}."

    def table(cursor: int, canvas: Canvas) -> Figure:
        below = Figure.of(canvas.wrapped(hiding, style="dim"))
        room = canvas.sized(canvas.width - margin - 16, canvas.height - len(below.lines))
        drawn = big_map(start.at_strongest(cursor), room)
        column = [Text()] * len(drawn.lines)
        regions = {cast("tuple[int, int]", spot)[0]: at for spot, at in drawn.spots.items()}
        column[min(at.y for at in regions.values()) - 1] = Text(
            f"{'must say':{margin}}     p  loss", "dim"
        )
        for row, at in regions.items():
            chance = percent(math.exp(-losses[row]))
            column[at.y + (at.height - 1) // 2] = Text(
                f"{padded(answers[row], margin)} {chance:>5} {abs(losses[row]):5.2f}",
                CHOSEN if row == cursor else "",
            )
        return replace(stacked(beside(drawn, column), below), title=drawn.title)

    def draw(cursor: int, canvas: Canvas) -> Figure:
        return with_finding(partial(table, cursor), finding, canvas)

    return LessonFigure(draw, len(answers), "Left, Right: token   [ ]: head")
