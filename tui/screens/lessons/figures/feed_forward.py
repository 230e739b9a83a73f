"""One token through an encoder layer's feed-forward, and the units that each token turns on."""

from functools import partial

import numpy as np
from rich.text import Text

from engine.analysis.probes import trace
from engine.analysis.questions import Analysis
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, label, padded, page, stacked, widest
from tui.render.heat_map import Matrix, strips, vector_rows
from tui.screens.lessons.figures import LessonFigure, with_finding


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    config, seen = analysis.config.model, trace(translator.model, analysis.xray.sentence)
    layer = variant % config.encoder_layers
    module = f"encoder.{layer}.feed_forward.sublayer"
    names = [label(token, 12) for token in analysis.xray.attention["encoder"][0].rows.tokens]
    activation = "ReLU" if config.activation == "relu" and not config.parts else "activated"
    found = {
        "input": seen.inputs[module],
        "widened": seen.outputs.get(f"{module}.expand"),
        activation: seen.inputs.get(f"{module}.contract"),
        "output": seen.outputs[module],
    }
    # Someone's own feed-forward may have no such inner parts.
    steps = {step: x.reshape(len(names), -1) for step, x in found.items() if x is not None}
    hidden = steps.get(activation)

    def working(cursor: int, canvas: Canvas) -> Figure:
        labels = [f"{step:9} {x.shape[1]:>5}" for step, x in steps.items()]
        figure = stacked(vector_rows(labels, [x[cursor] for x in steps.values()], canvas))
        if hidden is not None:
            room = canvas.sized(height=canvas.height - len(figure.lines))
            units = _units(names, hidden, cursor, room)
            figure = stacked(figure, units, gap=len(units.lines) < room.height)
        figure.title = f"{names[cursor]} through the feed-forward of encoder layer {layer + 1}"
        return figure

    def draw(cursor: int, canvas: Canvas) -> Figure:
        finding = "This model's own feed-forward is shown only from outside."
        if hidden is not None:
            zeros, units = int((hidden[cursor] == 0).sum()), hidden.shape[1]
            finding = (
                f"For {names[cursor]}, the ReLU sets {zeros:,} of the {units:,} units to zero."
            )
            if activation != "ReLU":
                kind = "its own activation" if config.parts else config.activation
                finding = f"This model has {kind}, which sets {zeros:,} of {units:,} units to zero."
        finding += " Here the maps span the whole sentence." * bool(config.slots)
        return with_finding(partial(working, cursor), finding, canvas)

    first = len(translator.tokenizer.source_prefix)
    return LessonFigure(draw, len(names), "Left, Right: token   [ ]: layer", first)


def _units(names: list[str], hidden: Matrix, cursor: int, canvas: Canvas) -> Figure:
    """The first of the inner units for each token, and how many in all are above zero."""
    margin, shown = widest(names), page(len(names), canvas.height - 1, cursor)
    top = float(np.abs(hidden[hidden != 0]).mean()) if hidden.any() else 1.0
    drawn = strips(hidden[shown.start : shown.stop], canvas.sized(canvas.width - margin - 11), top)
    figure = Figure([Text(f"{'':{margin}} units on  unit by unit, from the first", "dim")])
    for row, strip in zip(shown, drawn, strict=True):
        figure.spots[row] = Box(0, len(figure.lines), canvas.width, 1)
        name = padded(names[row], margin, right=True), CHOSEN * (row == cursor)
        figure.lines.append(Text.assemble(name, f" {(hidden[row] > 0).sum():8,}  ", strip))
    return figure
