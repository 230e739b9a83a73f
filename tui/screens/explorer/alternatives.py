"""What else the model might have written: each word's runners-up, and the rest of the beam."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich.text import Text

from engine.analysis.map_view import MapView
from engine.decoding.results import Sentence
from tui.render.bars import bar
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, label, padded, percent, stacked, widest
from tui.safe_text import printable

if TYPE_CHECKING:
    from engine.decoding.xray import Choice

_CHOICE_WIDTH = 16  # the width of a runner-up with its probability


def runners_up(view: MapView, row: int) -> "tuple[int, list[Choice]]":
    """Where a row's word begins in the translation, and what else could have stood there."""
    xray = view.analysis.xray
    position = view.groups(xray.target)[row][0]
    written = xray.sentence.target_ids[position]
    return position, [choice for choice in view.analysis.choices[position] if choice.id != written]


def word_table(view: MapView, chosen: tuple[int, int], canvas: Canvas) -> Figure:
    """Its spots are (row, place): place 0 is the word written, and the runners-up follow."""
    xray = view.analysis.xray
    words = xray.word_probabilities()
    if view.subwords:
        words = list(zip(xray.target.tokens, xray.token_probabilities().tolist(), strict=True))
    names = [label(word, 14) for word, _ in words]
    margin, bar_width = max(7, widest(names)), canvas.width // 8
    start = margin + bar_width + 9
    count = max(1, (canvas.width - start + 2) // _CHOICE_WIDTH)

    chosen = chosen[0], min(chosen[1], count, len(runners_up(view, chosen[0])[1]))
    figure = Figure([Text(f"{'written':{start}}runners-up", "dim")])
    for row, (name, (_, probability)) in enumerate(zip(names, words, strict=True)):
        drawn = bar(np.nan_to_num(probability), bar_width, canvas.ascii_only)
        line = Text.assemble(
            (padded(name, margin), CHOSEN if chosen == (row, 0) else "bold"),
            f" {percent(probability):>5} ",
            (f"{drawn}  ", canvas.series(0)),
        )
        figure.spots[row, 0] = Box(0, row + 1, margin, 1)
        for place, choice in enumerate(runners_up(view, row)[1][:count], 1):
            figure.spots[row, place] = Box(line.cell_len, row + 1, _CHOICE_WIDTH - 1, 1)
            token, chance = label(choice.token, _CHOICE_WIDTH - 7), percent(choice.probability)
            line.append(token, CHOSEN if chosen == (row, place) else "")
            line.append(padded(f" {chance}", _CHOICE_WIDTH - widest([token])), "dim")
        line.rstrip()
        figure.lines.append(line)
    figure.chosen = chosen
    return figure


def beam_list(beam: Sequence[Sentence], shown: Sentence, chosen: int, canvas: Canvas) -> Figure:
    """Its spots are places in the beam. A star marks the translation that is being shown."""
    entries = []
    for rank, sentence in enumerate(beam):
        star = "*" if sentence.target_ids == shown.target_ids else " "
        text = Text.assemble(
            (f"{rank + 1}{star}", CHOSEN if rank == chosen else "bold"),
            (f" {sentence.score:6.3f} ", canvas.series(0)),
            printable(sentence.text),
        )
        lines = Figure.of(canvas.wrapped(text)).lines
        entries.append(Figure(lines, {rank: Box(0, 0, canvas.width, len(lines))}))
    figure = stacked(*entries)
    figure.chosen, figure.caption = chosen, "mean log-probability of a token"
    return figure
