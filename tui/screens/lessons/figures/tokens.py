"""A sentence and its translation, cut into tokens."""

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from engine.analysis.questions import Analysis
from engine.decoding.translator import Translator
from engine.decoding.xray import TASK, Axis
from engine.text.special_tokens import SPECIAL_TOKENS, UNKNOWN
from engine.text.tokenizer import Vocabulary
from engine.text.whole_words import WholeWords
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Figure, flowed, label, padded, stacked, widest
from tui.screens.lessons.figures import LessonFigure, with_finding

_SAMPLES = 40


def measure(translator: Translator, analysis: Analysis, _variant: int) -> LessonFigure:
    tokenizer, sentence = translator.tokenizer, analysis.xray.sentence
    sides = [
        ("It reads", tokenizer.source, sentence.source_ids, len(tokenizer.source_prefix)),
        ("It writes", tokenizer.target, sentence.target_ids, len(tokenizer.target_prefix)),
    ]
    axes = [Axis.of(*side[1:]) for side in sides]
    source_size, target_size = tokenizer.sizes
    kind = "whole words" if isinstance(tokenizer.source, WholeWords) else "subwords"
    about = (
        f"{source_size:,} {kind} to read, and {target_size:,} to write"
        if tokenizer.separate_target
        else f"One vocabulary of {source_size:,} {kind} serves both languages"
    )
    about += ", here renumbered" * tokenizer.is_published

    pieces = tokenizer.source.pieces
    spread = np.linspace(len(SPECIAL_TOKENS), len(pieces) - 1, _SAMPLES).astype(int).tolist()

    words = [
        (len(g), w)
        for axis in axes
        for w, g in zip(axis.words, axis.groups, strict=True)
        if w != TASK
    ]
    cost, dearest = max(words)
    finding = f"The word that costs most is {label(dearest, 24)}, with {cost} tokens."
    finding = finding if cost > 1 else "Here every word is one token. Try a rarer one."
    if unknown := sentence.source_ids.count(UNKNOWN):
        finding = f"The vocabulary lacks {unknown} of these, and the model reads <unk> instead."

    def draw(canvas: Canvas) -> Figure:
        parts = []
        for (verb, vocabulary, ids, prefix), axis in zip(sides, axes, strict=True):
            count = len(axis.membership(marks=False)[0])
            task = f", after {prefix} that name{'s' * (prefix == 1)} the task" * bool(prefix)
            counts = f" {count} words and signs as {len(ids) - prefix} tokens{task}"
            heading = Text.assemble((verb, "bold"), counts)
            parts.append(stacked(canvas.wrapped(heading), _chips(vocabulary, ids, axis, canvas)))
        sample = [
            Figure([Text.assemble((f"{i} ", "dim"), label(pieces[i]))])
            for i in spread[:: 1 if canvas.height > 20 else 4]
        ]
        listed = [line for line in flowed(sample, canvas.width).lines if line]
        listed = listed[: max(1, canvas.height - sum(len(p.lines) + 1 for p in parts) - 2)]
        figure = stacked(*parts, stacked(canvas.wrapped(f"{about}. A sample:"), listed), gap=1)
        figure.title = "Tokens, over their numbers"
        return figure

    return LessonFigure(
        lambda _, canvas: with_finding(draw, finding, canvas),
        1,
        "The tokens of one word share a colour",
    )


def _chips(vocabulary: Vocabulary, ids: Sequence[int], axis: Axis, canvas: Canvas) -> Figure:
    word_of = {token: word for word, group in enumerate(axis.groups) for token in group}
    chips = []
    for index, token in enumerate(ids):
        name, colour = label(vocabulary.pieces[token], 30), canvas.series(word_of.get(index, 0) % 2)
        width = widest([name, str(token)]) + 2
        lines = [Text(padded(f" {name}", width), f"{CHOSEN} {colour}"), Text(f" {token}")]
        chips.append(Figure(lines))
    return flowed(chips, canvas.width, gap=1)
