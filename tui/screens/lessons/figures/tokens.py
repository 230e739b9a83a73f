"""A sentence and its translation, cut into tokens."""

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from engine.analysis.questions import Analysis
from engine.decoding.translator import Translator
from engine.decoding.xray import Axis
from engine.text.special_tokens import END, SPECIAL_TOKENS
from engine.text.tokenizer import Vocabulary
from tui.render.canvas import Canvas
from tui.render.figure import (
    CHOSEN,
    Figure,
    flowed,
    label,
    padded,
    stacked,
    widest,
)
from tui.screens.lessons.figures import LessonFigure

_SAMPLES = 40


def measure(translator: Translator, analysis: Analysis, _variant: int) -> LessonFigure:
    tokenizer, sentence = translator.tokenizer, analysis.xray.sentence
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

    def draw(_cursor: int, canvas: Canvas) -> Figure:
        parts = []
        for (verb, vocabulary, ids), axis in zip(sides, axes, strict=True):
            words = sum(word not in SPECIAL_TOKENS[: END + 1] for word in axis.words)
            heading = Text.assemble(
                (verb, "bold"), f" {words} words and signs as {len(ids)} tokens"
            )
            parts.append(stacked(canvas.wrapped(heading), _chips(vocabulary, ids, axis, canvas)))
        sample = [
            Figure([Text.assemble((f"{i} ", "dim"), label(pieces[i]))])
            for i in spread[:: 1 if canvas.height > 20 else 4]
        ]
        listed = [line for line in flowed(sample, canvas.width).lines if line]
        figure = stacked(*parts, stacked(canvas.wrapped(f"{about}. A sample:"), listed), gap=1)
        figure.title = "Tokens, over their numbers"
        return figure

    return LessonFigure(draw, 1, "The tokens of one word share a colour")


def _chips(vocabulary: Vocabulary, ids: Sequence[int], axis: Axis, canvas: Canvas) -> Figure:
    word_of = {token: word for word, group in enumerate(axis.groups) for token in group}
    chips = []
    for index, token in enumerate(ids):
        name, colour = label(vocabulary.pieces[token], 30), canvas.series(word_of.get(index, 0) % 2)
        width = widest([name, str(token)]) + 2
        lines = [Text(padded(f" {name}", width), f"{CHOSEN} {colour}"), Text(f" {token}")]
        chips.append(Figure(lines))
    return flowed(chips, canvas.width, gap=1)
