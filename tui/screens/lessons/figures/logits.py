"""The scores for one next token, and their probabilities at two temperatures."""

from functools import partial

import numpy as np
from rich.text import Text

from engine.analysis.probes import probabilities, trace
from engine.analysis.questions import Analysis
from engine.decoding.translator import Translator
from tui.render.bars import bar
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Figure, label, padded, percent, stacked, widest
from tui.screens.lessons.figures import LessonFigure, with_finding

TEMPERATURES = 1.5, 2.0, 4.0, 0.1, 0.5, 0.8, 1.2  # in a ring, from the one that is shown first

_MOST_SHOWN = 10


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    xray, temperature = analysis.xray, TEMPERATURES[variant % len(TEMPERATURES)]
    logits = trace(translator.model, xray.sentence).logits
    usual, tempered = probabilities(logits), probabilities(logits, temperature)

    def table(cursor: int, canvas: Canvas) -> Figure:
        written = [label(token) for token in xray.target.tokens[:cursor]]
        while widest([" ".join(written)]) > max(0, canvas.width - 20):
            del written[0]
        so_far = Text.assemble(("So far: ", "dim"), " ".join([*written, ""]), (" ? ", CHOSEN))
        best = np.argsort(-logits[cursor])[: max(2, min(_MOST_SHOWN, canvas.height - 4))]
        names = [label(xray.vocabulary[i], 12) for i in best]
        names.append(f"{logits.shape[1] - len(best):,} others")
        margin = widest(names)
        width = max(1, min(24, (canvas.width - margin - 30) // 2))

        def share(p: float, series: int) -> Text:
            drawn = bar(np.nan_to_num(p), width, canvas.ascii_only)
            return Text.assemble(f" {percent(p):>5} ", (drawn, canvas.series(series)))

        at_one, at_t = (f"   p at T = {t:g}".ljust(width + 7) for t in (1, temperature))
        lines = [Text(f"{'':{margin}}  logit{at_one}logit / T{at_t}", "dim")]
        one, other = usual[cursor, best], tempered[cursor, best]
        scores = [(f"{x:7.2f}", f"{x / temperature:9.2f}") for x in logits[cursor, best]]
        rows = zip(
            names,
            [*scores, (" " * 7, " " * 9)],
            [*one, 1 - one.sum()],
            [*other, 1 - other.sum()],
            strict=True,
        )
        for name, (logit, divided), p, q in rows:
            lines.append(
                Text.assemble(
                    (padded(name, margin), "bold"), logit, share(p, 0), divided, share(q, 1)
                )
            )
        figure = stacked(so_far, lines, gap=1)
        figure.title = f"The next token, at temperature T = {temperature:g}"
        return figure

    def draw(cursor: int, canvas: Canvas) -> Figure:
        top = int(logits[cursor].argmax())
        finding = (
            f"{label(xray.vocabulary[top])} has {percent(usual[cursor, top])} at T = 1 and "
            f"{percent(tempered[cursor, top])} at T = {temperature:g}."
        )
        return with_finding(partial(table, cursor), finding, canvas)

    first = len(translator.tokenizer.target_prefix)
    least_sure = first + int(usual[first:].max(axis=1).argmin())
    return LessonFigure(draw, len(logits), "Left, Right: step   [ ]: temperature", least_sure)
