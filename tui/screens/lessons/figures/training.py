"""Lessons 7 and 8: where the norm stands, and what that does to the start of training."""

from contextlib import ExitStack
from importlib import import_module
from typing import Literal

import numpy as np
import torch
from msgspec.structs import replace
from rich.text import Text
from torch import Tensor, nn

from engine.config.schema import Config, TrainingConfig
from engine.decoding.results import Sentence
from engine.decoding.translator import Translator
from engine.experiments import WARMUP_SETTINGS
from engine.model import Tokens, Transformer, VocabularySizes
from engine.model.transformer import Residual
from engine.text.special_tokens import START
from engine.training.schedule import Schedule
from tui.render.bars import Bar, bar_chart
from tui.render.experiment import gradient_columns
from tui.render.plot import Curve, plot
from tui.screens.explorer.figure import Canvas, Figure, beside, flowed, label, stacked
from tui.screens.explorer.pixels import Matrix
from tui.screens.explorer.question import ARCHITECTURES, Study
from tui.screens.lessons.painter import Painter

Architecture = Literal["fg", "preln"]

_BOTH: tuple[Architecture, ...] = ("fg", "preln")
_CPU = torch.device("cpu")
_FORMULAS = {"fg": "x = Norm(x + f(x))", "preln": "x = x + f(Norm(x))"}
_DIAGRAMS = {
    "fg": """\
   x
   ├───────┐
   │    ┌──┴───┐
   │    │  f   │
   │    └──┬───┘
  (+)──────┘
┌──┴───┐
│ Norm │
└──┬───┘
   v""",
    "preln": """\
   x
   ├───────┐
   │    ┌──┴───┐
   │    │ Norm │
   │    └──┬───┘
   │    ┌──┴───┐
   │    │  f   │
   │    └──┬───┘
  (+)──────┘
   v""",
}
_IN_ASCII = str.maketrans("─│├┌┐└┘┬┴", "-|+++++++")


def wirings(translator: Translator, study: Study, _turn: int) -> Painter:
    ids, own = study.xray.sentence.source_ids, study.config.model.arch
    sizes = {arch: running_sizes(translator.model, ids, arch) for arch in _BOTH}
    tokens = study.xray.attention["encoder"][0].rows.tokens
    layers = range(1, study.config.model.encoder_layers + 1)
    stages = ["input", *(f"{name} {i}" for i in layers for name in ("attn", "ff"))]

    def paint(stop: int, canvas: Canvas) -> Figure:
        top = max(float(each[:, stop].max()) for each in sizes.values())
        half = canvas.width if canvas.width < 70 else canvas.width // 2 - 1
        halves = []
        for index, arch in enumerate(_BOTH):
            colour = canvas.series(index)
            name = ARCHITECTURES[arch] + " (this model)" * (arch == own)
            heading = [Text(name.ljust(half), f"bold {colour}"), Text(_FORMULAS[arch])]
            diagram = Figure(_diagram(_DIAGRAMS[arch], colour, canvas))
            column = zip(stages, sizes[arch][:, stop].tolist(), strict=True)
            drawn = bar_chart(
                [Bar(stage, size, colour) for stage, size in column],
                half - diagram.width - 2,
                ascii_only=canvas.ascii_only,
                top=top,
                number_format=".2f",
            )
            chart = Figure([Text("size of x after", "dim"), *drawn.split("\n")])
            halves.append(stacked(heading, beside([diagram, chart]), gap=canvas.height > 13))
        figure = flowed(halves, canvas.width)
        figure.title = f"{label(tokens[stop])} through the encoder (size is root mean square)"
        return figure

    return Painter(paint, len(tokens))


def _diagram(art: str, colour: str, canvas: Canvas) -> list[Text]:
    text = Text(art.translate(_IN_ASCII) if canvas.ascii_only else art)
    text.highlight_words(["Norm"], f"bold {colour}")
    return list(text.split("\n"))


@torch.inference_mode()
def running_sizes(model: Transformer, ids: list[int], arch: Architecture) -> Matrix:
    """(stages, tokens): the size of x at the encoder's input and after each sublayer, so wired."""
    seen: list[Tensor] = []
    residuals = [module for module in model.encoder.modules() if isinstance(module, Residual)]
    with ExitStack() as undo:
        for module in (model.source_embedding, *residuals):
            undo.enter_context(module.register_forward_hook(lambda _m, _in, x: seen.append(x[0])))
        for residual in residuals:
            undo.callback(setattr, residual, "norm_first", residual.norm_first)
            residual.norm_first = arch == "preln"
        model.encode(Tokens.padded([ids], _CPU))
    return torch.stack(seen).square().mean(dim=-1).sqrt().numpy()


def warm_up(translator: Translator, study: Study, turn: int) -> Painter:
    import_module("plotext")  # here, or the first drawing would hold up a key
    training, sizes = study.config.training, translator.model.sizes
    steps, factors = _early_rates(training)
    seed = training.seed + turn
    gradients = {arch: first_gradients(sizes, study.xray.sentence, arch, seed) for arch in _BOTH}
    warming = f"{training.warmup:,} steps of warm-up" if training.warmup else "no warm-up"

    def paint(_stop: int, canvas: Canvas) -> Figure:
        tall = canvas.height >= 20 or canvas.width < 70
        each = canvas if tall else canvas.sized(canvas.width // 2 - 1)
        curves = [Curve(steps, factors, canvas.series(2))]
        height = max(5, min(14, canvas.height - (14 if tall else 3)))
        rates = [
            Text(f"This model: {warming}", "bold"),
            Text("share of the peak rate, by step", "dim"),
            *plot(curves, each.width, height, ascii_only=canvas.ascii_only).split("\n"),
        ]
        columns = [(ARCHITECTURES[a], gradients[a], canvas.series(i)) for i, a in enumerate(_BOTH)]
        bars = [
            Text("Untrained: gradient on this sentence", "bold"),
            *gradient_columns(columns, each.width, ascii_only=canvas.ascii_only).split("\n"),
        ]
        both = stacked(rates, bars, gap=1) if tall else beside([Figure(rates), Figure(bars)])
        invitation = Text(" Enter: run the experiment ", f"bold reverse {canvas.series(1)}")
        figure = stacked(both, [invitation], gap=tall)
        figure.title = "The first steps of training"
        return figure

    return Painter(paint, 1, "[ ]: other random weights")


def _early_rates(training: TrainingConfig) -> tuple[np.ndarray, np.ndarray]:
    """Three warm-ups' worth. Only a budget of steps says how much of it is spent by then."""
    last = min(max(3 * training.warmup, 60), training.steps or 2**31)
    steps = np.unique(np.linspace(1, last, 120).round())
    schedule = Schedule(training, steps_per_epoch=1)
    spent = (steps - 1) / (training.steps or np.inf)
    return steps, np.array(list(map(schedule.rate_factor, steps, spent)))


def first_gradients(
    sizes: VocabularySizes, sentence: Sentence, arch: Architecture, seed: int
) -> dict[str, float]:
    """Each decoder layer's gradient norm in a new model of the experiment's shape."""
    tied = sizes.source == sizes.target
    config = replace(Config.of(WARMUP_SETTINGS).model, arch=arch, tie_embeddings=tied)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Transformer(config, sizes)
    fed = [START, *sentence.target_ids[:-1]]
    x = model(Tokens.padded([sentence.source_ids], _CPU), Tokens.padded([fed], _CPU))
    nn.functional.cross_entropy(model.logits(x[0]), torch.tensor(sentence.target_ids)).backward()
    return {
        f"layer.{number}": float(
            nn.utils.get_total_norm([p.grad for p in layer.parameters() if p.grad is not None])
        )
        for number, layer in enumerate(model.decoder, 1)
    }
