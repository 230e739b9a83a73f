"""The experiments' gradient chart, and their tables of scores and translations."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from engine.experiments import Outcome
from tui.render.bars import Bar, bar_chart
from tui.render.canvas import Canvas
from tui.render.figure import Figure
from tui.render.status import decimals
from tui.safe_text import printable

Norms = Mapping[str, float | None]


def gradient_columns(columns: Sequence[tuple[str, Norms, str]], canvas: Canvas) -> Figure:
    """Charts of each layer's gradient norm, side by side on one scale: (title, norms, colour)."""
    layers = list(dict.fromkeys(layer for _, norms, _ in columns for layer in norms))
    if not layers:
        return Figure([Text("Waiting for the first step.", "dim")])
    margin = max(map(len, layers)) + 1
    each = max(8, (canvas.width - margin) // len(columns))
    top = max((norm or 0.0 for _, norms, _ in columns for norm in norms.values()), default=0.0)
    lines = [Text(printable(name).replace(".", " ").ljust(margin)) for name in ("", *layers)]
    for title, norms, colour in columns:
        bars = [Bar("", norms.get(layer), colour) for layer in layers]
        chart = bar_chart(bars, canvas.sized(each - 2), top)
        heading = Text(set_cell_size(printable(title), each - 1), f"bold {colour}")
        for line, part in zip(lines, [heading, *chart.lines], strict=True):
            part.truncate(each, overflow="crop", pad=True)
            line.append(part)
    for line in lines:
        line.rstrip()
    return Figure(lines)


def gradient_chart(outcomes: Sequence[Outcome], canvas: Canvas) -> Figure:
    """Each layer's gradient norm at the first step.

    Warm-up has had no effect by then, so one column stands for each architecture.
    """
    first = {}
    for index, outcome in enumerate(outcomes):
        architecture = outcome.label.split()[0]
        if outcome.first_gradients and architecture not in first:
            first[architecture] = architecture, outcome.first_gradients, canvas.series(index)
    return gradient_columns(list(first.values()), canvas)


def closing_table(outcomes: Sequence[Outcome], canvas: Canvas) -> Figure:
    """Where each arm stands, in 7-bit characters and under 56 columns."""
    margin = max(len(outcome.label) for outcome in outcomes)
    lines = [Text(f"{'':{margin}}  steps   loss  dev loss", "dim")]
    for index, outcome in enumerate(outcomes):
        label, steps, loss, dev_loss, *_ = outcome
        verdict = f"  {outcome.verdict(outcomes)}".rstrip()
        figures = f"  {steps:5}  {decimals(loss, 2):>5}  {decimals(dev_loss, 2):>8}"
        name = f"{label:{margin}}", canvas.series(index)
        lines.append(Text.assemble(name, figures, (verdict, "bold")))
    return Figure(lines)


def score_table(outcomes: Sequence[Outcome], canvas: Canvas) -> Figure:
    """Each arm's training loss beside its dev BLEU, in under 36 columns."""
    margin = max(len(outcome.label) for outcome in outcomes)
    lines = [Text(f"{'':{margin}} steps   loss  BLEU", "dim")]
    for index, arm in enumerate(outcomes):
        figures = f" {arm.steps:5}  {decimals(arm.loss, 2):>5} {decimals(arm.dev_bleu, 1):>5}"
        lines.append(Text.assemble((f"{arm.label:{margin}}", canvas.series(index)), figures))
    return Figure(lines)


def translation_table(outcomes: Sequence[Outcome], canvas: Canvas) -> Figure:
    """A row for each arm, and a column for as many of the pinned sentences as fit."""
    sources = list(dict.fromkeys(source for arm in outcomes for source in arm.translations))
    if not sources:
        return Figure([Text("Waiting for the first step.", "dim")])
    margin = max(len(outcome.label) for outcome in outcomes)
    room = canvas.width - margin
    sources = sources[: max(1, room // (max(map(cell_len, sources)) + 6))]
    width, cut = max(4, room // len(sources) - 2), "..." if canvas.ascii_only else "…"

    def row(name: Text, cells: Sequence[str], style: str = "") -> Text:
        for cell in map(printable, cells):
            fitting = (
                cell if cell_len(cell) <= width else set_cell_size(cell, width - len(cut)) + cut
            )
            name.append("  " + set_cell_size(fitting, width), style)
        name.rstrip()
        return name

    lines = [row(Text(" " * margin), sources, "dim")]
    for index, arm in enumerate(outcomes):
        name = Text.assemble((f"{arm.label:{margin}}", canvas.series(index)))
        lines.append(row(name, [arm.translations.get(source, "") for source in sources]))
    return Figure(lines)
