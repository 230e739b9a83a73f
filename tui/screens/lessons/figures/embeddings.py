"""Each token's vector, the signal of its position, and their sum."""

from dataclasses import replace
from functools import partial

import numpy as np
from rich.text import Text

from engine.analysis.probes import source_embeddings
from engine.analysis.questions import Analysis
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, beside, label, padded, page, stacked, widest
from tui.render.heat_map import Matrix, picture, sign_legend, strips
from tui.screens.lessons.figures import LessonFigure, head_start, with_finding

_INSTEAD = {
    "relative": "Instead, each head adds a learned bias to its scores, by how far apart two tokens "
    "stand. Lesson 3 shows it.",
    "rotary": "Instead, attention turns each query and key by an angle that grows with its place.",
    "none": "So the encoder cannot tell the order of its tokens.",
}


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    ids, vectors, signal, sinusoidal, neighbours = source_embeddings(
        translator, analysis.xray.sentence
    )
    pieces = translator.tokenizer.source.pieces
    names = [label(pieces[token], 12) for token in ids]
    channel, own = variant % vectors.shape[1], signal[: len(ids)]

    def sums(cursor: int, canvas: Canvas) -> Figure:
        nearest = Text.assemble("Nearest to ", (names[cursor], "bold"), " by cosine:")
        for token, cosine in neighbours[cursor]:
            entry = Text.assemble(f"  {label(pieces[token])} ", (f"{cosine:.2f}", "dim"))
            if nearest.cell_len + entry.cell_len <= canvas.width:
                nearest.append_text(entry)
        below = stacked(nearest, [canvas.wrapped(start, style="dim")] * bool(start))
        rows = _sum_rows(
            names, vectors, own, cursor, canvas.sized(height=canvas.height - len(below.lines))
        )
        figure = stacked(rows, below, gap=len(rows.lines) + len(below.lines) < canvas.height)
        return replace(
            figure, title=f"What the first layer is given: {vectors.shape[1]} numbers a token"
        )

    def draw(cursor: int, canvas: Canvas) -> Figure:
        row, added = (round(float(each[cursor, channel]), 2) for each in (vectors, own))
        finding = (
            f"Channel {channel} of {names[cursor]}, at position {cursor}: "
            f"embedding {row:z.2f} + position {added:z.2f} = {row + added:z.2f}"
        )
        if not signal.any():
            instead = _INSTEAD.get(analysis.config.model.positions, "")
            finding = f"This model adds no position signal. {instead}"
        return with_finding(partial(sums, cursor), finding, canvas)

    start, first = head_start(translator), len(translator.tokenizer.source_prefix)
    if not signal.any():
        return LessonFigure(draw, len(ids), start=first)
    waves = partial(_signal, signal, sinusoidal)
    return LessonFigure(draw, len(ids), "Left, Right: token   [ ]: channel", first, [waves])


def _sum_rows(
    names: list[str], vectors: Matrix, signal: Matrix, cursor: int, canvas: Canvas
) -> Figure:
    margin, shown = widest(names), page(len(names), canvas.height - 1, cursor)
    top = 1.25 * float((vectors + signal).std())
    labels = [Text(padded(names[i], margin, right=True), CHOSEN * (i == cursor)) for i in shown]
    columns = [Figure([Text(), *labels])]
    terms = {"embedding": vectors, "+ position": signal, "= input": vectors + signal}
    if not signal.any():
        terms = {"embedding = input": vectors}
    each = canvas.sized((canvas.width - margin) // len(terms) - 2)
    for title, term in terms.items():
        drawn = strips(
            term[shown.start : shown.stop], each, top
        )  # one scale, so the colours add up
        columns.append(Figure([Text(title, "bold"), *drawn]))
    figure = beside(*columns)
    figure.spots = {i: Box(0, y, canvas.width, 1) for y, i in enumerate(shown, 1)}
    return figure


def _signal(signal: Matrix, sinusoidal: bool, position: int, canvas: Canvas) -> Figure:
    """Positions go down and channels across. Channels that do not fit are skipped, in pairs."""
    signal = signal / abs(signal).max()
    per_line, room = 1 if canvas.plain else 2, max(2, canvas.width - 6)
    pairs = signal[:, : signal.shape[1] // 2 * 2].reshape(len(signal), -1, 2)
    thinned = pairs[:, :: -(-pairs.shape[1] // (room // 2))].reshape(len(signal), -1)
    shown = page(len(signal), max(3, canvas.height - 1) * per_line, position)
    widened = np.repeat(thinned[shown.start : shown.stop], min(4, room // thinned.shape[1]), axis=1)
    kind = ", fast waves to slow:  " if sinusoidal else ", this model's own:  "
    lines = [Text.assemble(("Position signal", "bold"), kind, sign_legend(canvas))]
    for start, line in zip(shown[::per_line], picture(widened, canvas, signed=True), strict=True):
        here = start <= position < start + per_line
        number = f"p={position if here else start:<3}", CHOSEN if here else "dim"
        lines.append(Text.assemble(number, " ", line))
    return Figure(lines, title="Positions go down, and channels across")
