"""This model's warm-up, and the first gradients of two untrained models."""

from importlib import import_module

import numpy as np
from rich.text import Text

from engine.analysis.probes import decoder_gradients, untrained
from engine.analysis.questions import ARCHITECTURES, Analysis
from engine.config.schema import Config, TrainingConfig
from engine.decoding.translator import Translator
from engine.experiments import WARMUP_ARMS, WARMUP_SETTINGS
from engine.training.schedule import Schedule
from tui.render.canvas import Canvas
from tui.render.experiment import gradient_columns
from tui.render.figure import Figure, beside, stacked
from tui.render.plot import Curve, plot
from tui.screens.lessons.figures import LessonFigure, with_finding
from tui.screens.lessons.figures.fg_and_preln import colour_of

ON_ENTER = "app.experiment('warmup')"


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    import_module("plotext")  # on this thread, so that the first drawing does not delay a key
    whose, training = "This model", analysis.config.training
    if analysis.step is None:  # a published model's files do not say how it was trained
        whose, training = (
            "The experiment",
            Config.of(WARMUP_SETTINGS | WARMUP_ARMS[1].settings).training,
        )
    steps, factors = _early_rates(training)
    seed, gradients = (training.seed + variant) % 2**31, {}
    for arch in ARCHITECTURES:
        config = Config.of(WARMUP_SETTINGS | {"arch": arch}).model
        gradients[arch] = decoder_gradients(*untrained(config, analysis.xray.sentence, seed))
    fg, preln = (list(each.values()) for each in gradients.values())
    finding = (
        f"FG's gradient is {fg[0] / preln[0]:.1f} times PreLN's in the first layer, and "
        f"{fg[-1] / preln[-1]:.1f} times in the last. Vote, then press Enter."
    )
    warming = f"{training.warmup:,} steps of warm-up" if training.warmup else "no warm-up"

    def draw(canvas: Canvas) -> Figure:
        tall = canvas.height >= 20 or canvas.width < 70
        each = canvas if tall else canvas.sized(canvas.width // 2 - 1)
        curves = [Curve(steps, factors, canvas.series(1))]
        height = max(5, min(14, canvas.height - (11 if tall else 2)))
        rates = [
            Text(f"{whose}: {warming}", "bold"),
            Text("share of the peak rate, by step", "dim"),
            plot(curves, each.width, height, ascii_only=canvas.ascii_only),
        ]
        columns = [
            (ARCHITECTURES[a], norms, colour_of(a, canvas)) for a, norms in gradients.items()
        ]
        heading = Text("Untrained: gradient on this sentence", "bold")
        bars = stacked(heading, gradient_columns(columns, each))
        figure = stacked(rates, bars, gap=1) if tall else beside(rates, bars)
        figure.title = "The first steps of training"
        return figure

    return LessonFigure(
        lambda _, canvas: with_finding(draw, finding, canvas),
        1,
        "[ ]: other random weights   Enter: run the experiment",
    )


def _early_rates(training: TrainingConfig) -> tuple[np.ndarray, np.ndarray]:
    """The rate over three times the warm-up. Decay shows only under a budget of steps."""
    last = min(max(3 * training.warmup, 60), training.steps or 2**31)
    steps = np.unique(np.linspace(1, last, 120).round()).astype(int)
    schedule = Schedule(training, steps_per_epoch=1)
    spent = (steps - 1) / (training.steps or np.inf)
    return steps, np.array(list(map(schedule.rate_factor, map(int, steps), spent.tolist())))
