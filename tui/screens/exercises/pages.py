"""What the exercises' panes show."""

import ast
from collections.abc import Mapping

import numpy as np
from rich.text import Text

from engine.decoding.results import AttentionMap
from engine.exercises.checker import Preview, Verdict
from engine.exercises.folder import EXERCISES, Exercise
from engine.runs.view import RunView
from tui.render.attention_map import attention_map
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, Part, beside, flowed, stacked
from tui.render.plot import Curve, plot
from tui.render.status import state_label
from tui.safe_text import printable, printable_lines

OWN_MODEL = "model"  # the page after the last exercise
PAGES = {name: exercise.title for name, exercise in EXERCISES.items()} | {OWN_MODEL: "Your model"}

_PRINTED_LINES = 12


def tabs(current: str, marks: Mapping[str, bool], canvas: Canvas) -> Figure:
    """`marks` says which pages have passed or failed. The others have not been started."""
    signs = dict(zip((True, False, None), "+x-" if canvas.ascii_only else "✓x·", strict=True))
    tones = {True: canvas.tone("success"), False: canvas.tone("error"), None: "dim"}
    rows: list[list[Figure]] = [[]]
    for page, title in PAGES.items():
        mark = marks.get(page)
        text = Text.assemble(" ", (signs[mark], tones[mark]), f" {title} ")
        if page == current:
            text = Text(text.plain, f"{CHOSEN} {canvas.tone('primary')}")
        if sum(tab.width for tab in rows[-1]) + text.cell_len > canvas.width:
            rows.append([])
        rows[-1].append(Figure([text], {page: Box(0, 0, text.cell_len, 1)}))
    return stacked(beside(*row, gap=0) for row in rows if row)


def task(exercise: Exercise, canvas: Canvas) -> Part:
    heading, *lines = (ast.get_docstring(ast.parse(exercise.stub)) or "").split("\n")
    return [Text(heading, "bold"), *map(Text, lines)]


def verdict_page(
    exercise: Exercise, verdict: Verdict | None, hints: int, advice: str, canvas: Canvas
) -> Part:
    parts: list[Part] = []
    if verdict is None:
        parts.append(Text("Checking...", "dim"))
    elif verdict.passed:
        parts.append(Text(verdict.message, f"bold {canvas.tone('success')}"))
    else:
        parts.append(_prose(verdict.message, canvas, canvas.tone("error") * verdict.started))
    if verdict and advice:
        parts.append(_prose(advice, canvas))
    for number, hint in enumerate(exercise.hints[:hints], 1):
        lead = f"Hint {number} of {len(exercise.hints)}. ", f"bold {canvas.tone('warning')}"
        parts.append(canvas.wrapped(Text.assemble(lead, hint)))
    if verdict and verdict.printed:
        lines = verdict.printed.splitlines()[-_PRINTED_LINES:]
        parts.append([Text("The last that it printed:", "dim"), _prose("\n".join(lines), canvas)])
    return stacked(*parts, gap=1)


def preview_page(preview: Preview | None, canvas: Canvas) -> Part:
    if preview is None:
        return Text("Translating...", "dim")
    usual = preview.usual
    same = not usual or preview.translation == usual.translation
    style = "bold" if same else f"bold {canvas.tone('warning')}"
    yours = Text(printable(preview.translation) or "(nothing)", style)
    if preview.error:
        yours = Text(printable_lines(preview.error), canvas.tone("warning"))
    lines = [canvas.wrapped(yours, Text("yours ", "dim"))]
    if usual:
        lines.append(canvas.wrapped(printable(usual.translation), Text("ours  ", "dim")))
    figures = []
    if preview.remark:
        figures.append(stacked(_prose(preview.remark, canvas)))
    if preview.rates:
        curve = Curve(np.arange(1.0, len(preview.rates) + 1), np.array(preview.rates))
        size = min(canvas.width, 40), max(6, min(10, canvas.height - 4))
        drawn = plot([curve], *size, ascii_only=canvas.ascii_only, from_zero=True)
        figures.append(stacked(Text("your rate by step, for a peak of 1", "dim"), drawn))
    own_map, usual_map = _map(preview, canvas), _map(usual or Preview(), canvas)
    if own_map:
        figures.append(stacked(Text("your attention", "dim"), own_map))
    if usual_map and usual_map.plain != own_map.plain:
        figures.append(stacked(Text("our attention", "dim"), usual_map))
    return stacked(lines, flowed(figures, canvas.width, gap=4) if figures else [], gap=1)


def _map(preview: Preview, canvas: Canvas) -> Text:
    seen = AttentionMap(preview.rows, preview.columns, np.array(preview.weights, np.float32))
    return attention_map(seen, canvas.width, ascii_only=canvas.ascii_only, light=canvas.light)


def own_model_page(view: RunView | None, advice: str, canvas: Canvas) -> Part:
    if view is None:
        about = (
            "This one starts from random weights, and learns the synthetic demo corpus with your "
            "layers, your loss and your schedule. Your greedy search writes its translations."
        )
        return stacked(_prose(about, canvas), _prose(advice, canvas, "bold"), gap=1)
    status = view.status
    step = f"  step {status.step}" + f" of {status.total_steps}" * bool(status.total_steps)
    lines: list[Part] = [Text.assemble(state_label(status, canvas), step)]
    if status.dev_bleu is not None:
        lines.append(_prose(f"dev BLEU {status.dev_bleu:.1f}, {view.corpus_name}", canvas))
    if status.message:
        lines.append(_prose(status.message, canvas, "dim"))
    return lines


def _prose(text: str, canvas: Canvas, style: str = "") -> Text:
    return canvas.wrapped(printable_lines(text), "", style)
