"""Lessons 1 and 2: from text to tokens, and from tokens to vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from rich.text import Text
from textual.geometry import Region

from engine.decoding.translator import Translator
from engine.decoding.xray import Axis
from engine.text.special_tokens import END, SPECIAL_TOKENS
from engine.text.tokenizer import Vocabulary
from tui.screens.explorer.figure import (
    CHOSEN,
    Canvas,
    Figure,
    beside,
    flowed,
    label,
    padded,
    page,
    stacked,
    widest,
)
from tui.screens.explorer.pixels import Matrix, in_shades, picture, sign_legend, strips
from tui.screens.explorer.question import Study
from tui.screens.lessons.painter import Painter

_NEIGHBOURS = 8
_POSITIONS = 64
_SAMPLES = 40


def tokens(translator: Translator, study: Study, _turn: int) -> Painter:
    tokenizer, sentence = translator.tokenizer, study.xray.sentence
    sides = [
        ("It reads", tokenizer.source, sentence.source_ids),
        ("It writes", tokenizer.target, sentence.target_ids),
    ]
    axes = [Axis.of(vocabulary, ids) for _, vocabulary, ids in sides]
    source_size, target_size = tokenizer.sizes
    about = (
        f"{source_size:,} whole words to read, and {target_size:,} to write"
        if tokenizer.separate_target
        else f"One vocabulary of {source_size:,} subwords serves both languages"
    )

    pieces = tokenizer.source.pieces
    spread = np.linspace(len(SPECIAL_TOKENS), len(pieces) - 1, _SAMPLES).astype(int).tolist()

    def paint(_stop: int, canvas: Canvas) -> Figure:
        parts = []
        for (verb, vocabulary, ids), axis in zip(sides, axes, strict=True):
            words = sum(word not in SPECIAL_TOKENS[: END + 1] for word in axis.words)
            heading = Text.assemble(
                (verb, "bold"), f" {words} words and signs as {len(ids)} tokens"
            )
            parts.append(stacked(canvas.lines(heading), _chips(vocabulary, ids, axis, canvas)))
        sample = [
            Figure([Text.assemble((f"{i} ", "dim"), label(pieces[i]))])
            for i in spread[:: 1 if canvas.height > 20 else 4]
        ]
        listed = [line for line in flowed(sample, canvas.width).lines if line]
        figure = stacked(*parts, stacked(canvas.lines(f"{about}. A sample:"), listed), gap=1)
        figure.title = "Tokens, over their numbers"
        return figure

    return Painter(paint, 1, "The tokens of one word share a colour")


def _chips(vocabulary: Vocabulary, ids: Sequence[int], axis: Axis, canvas: Canvas) -> Figure:
    word_of = {token: word for word, group in enumerate(axis.groups) for token in group}
    chips = []
    for index, token in enumerate(ids):
        name, colour = label(vocabulary.pieces[token], 30), canvas.series(word_of.get(index, 0) % 2)
        width = widest([name, str(token)]) + 2
        lines = [Text(padded(f" {name}", width), f"{CHOSEN} {colour}"), Text(f" {token}")]
        chips.append(Figure(lines))
    return flowed(chips, canvas.width, gap=1)


@torch.inference_mode()
def embeddings(translator: Translator, study: Study, _turn: int) -> Painter:
    embedding, ids = translator.model.source_embedding, study.xray.sentence.source_ids
    pieces = translator.tokenizer.source.pieces
    table = embedding.table.weight
    vectors = (table[ids] * embedding.scale).numpy()
    signal = embedding.positions[: max(_POSITIONS, len(ids) + 1)].numpy()
    first = 1 if study.config.model.slots else 0  # there, a start mark takes the first slot
    directions = torch.nn.functional.normalize(table)
    cosines = directions[ids] @ directions.T
    cosines[range(len(ids)), ids] = -torch.inf
    values, indices = (part.tolist() for part in cosines.topk(min(_NEIGHBOURS, len(table) - 1)))
    names = [label(pieces[token], 12) for token in ids]

    def paint(stop: int, canvas: Canvas) -> Figure:
        nearest = Text.assemble("Nearest to ", (names[stop], "bold"), " by cosine:")
        for cosine, token in zip(values[stop], indices[stop], strict=True):
            entry = Text.assemble(f"  {label(pieces[token])} ", (f"{cosine:.2f}", "dim"))
            if nearest.cell_len + entry.cell_len <= canvas.width:
                nearest.append_text(entry)
        own = signal[first : first + len(ids)]
        rows = _sum_rows(names, vectors, own, stop, canvas.sized(height=canvas.height // 2 + 1))
        above = stacked(rows, [nearest], gap=canvas.height > 20)
        room = canvas.height - len(above.lines) - (canvas.height > 20)
        waves = _waves(signal, first + stop, canvas.sized(height=room))
        figure = stacked(above, waves, gap=canvas.height > 20)
        figure.title = f"What the first layer is given: {table.shape[1]} numbers a token"
        return figure

    return Painter(paint, len(ids))


def _sum_rows(
    names: list[str], vectors: Matrix, signal: Matrix, stop: int, canvas: Canvas
) -> Figure:
    margin, shown = widest(names), page(len(names), canvas.height - 1, stop)
    each = canvas.sized((canvas.width - margin) // 3 - 2)
    top = 2 * float((vectors + signal).std())
    labels = [Text(padded(names[i], margin, right=True), CHOSEN * (i == stop)) for i in shown]
    columns = [Figure([Text(), *labels])]
    terms = {"embedding": vectors, "+ position": signal, "= input": vectors + signal}
    for title, term in terms.items():
        drawn = strips(term[shown.start : shown.stop], each, top=1 if term is signal else top)
        columns.append(Figure([Text(title, "bold"), *drawn]))
    figure = beside(columns)
    figure.spots = {i: Region(0, y, canvas.width, 1) for y, i in enumerate(shown, 1)}
    return figure


def _waves(signal: Matrix, position: int, canvas: Canvas) -> Figure:
    """Positions go down and channels across. With many channels, every so-manyth pair is shown."""
    per_line, room = 1 if in_shades(canvas) else 2, max(2, canvas.width - 6)
    pairs = signal.reshape(len(signal), -1, 2)
    thinned = pairs[:, :: -(-pairs.shape[1] // (room // 2))].reshape(len(signal), -1)
    shown = page(len(signal), max(3, canvas.height - 1) * per_line, position)
    widened = np.repeat(thinned[shown.start : shown.stop], min(4, room // thinned.shape[1]), axis=1)
    lines = [Text.assemble(("Position signal", "bold"), ", fast waves to slow:  ")]
    lines[0].append_text(sign_legend(canvas))
    for start, line in zip(shown[::per_line], picture(widened, canvas, signed=True), strict=True):
        here = start <= position < start + per_line
        number = f"p={position if here else start:<3}", CHOSEN if here else "dim"
        lines.append(Text.assemble(number, " ", line))
    return Figure(lines)
