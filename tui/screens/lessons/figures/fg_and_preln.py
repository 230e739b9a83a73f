"""Where the norm stands, and what that does to the size of a token's vector."""

from functools import partial

from rich.text import Text

from engine.analysis.probes import activation_sizes, untrained
from engine.analysis.questions import ARCHITECTURES, Analysis
from engine.config.schema import Config, ModelConfig
from engine.decoding.translator import Translator
from engine.experiments import WARMUP_ARMS
from tui.render.bars import Bar, bar_chart
from tui.render.canvas import Canvas
from tui.render.figure import Figure, beside, flowed, label, stacked
from tui.render.heat_map import Matrix
from tui.screens.lessons.figures import LessonFigure, with_finding

# Initialised as in Xiong et al. 2020.
_TWIN = {"d_model": 64, "d_ff": 128, "encoder_layers": 4, "weight_init": "xavier"}


def colour_of(arch: str, canvas: Canvas) -> str:
    """That of its first curve in the warm-up experiment."""
    return canvas.series([arm.settings["arch"] for arm in WARMUP_ARMS].index(arch))


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    """Trained weights suit one wiring only, so the two are compared in untrained twins."""
    sentence, own = analysis.xray.sentence, analysis.config.model
    configs = [Config.of(_TWIN | {"arch": arch}).model for arch in ARCHITECTURES]
    twins = [
        activation_sizes(*untrained(config, sentence, seed=variant % 2**31)) for config in configs
    ]
    trained = activation_sizes(translator.model, sentence)
    tokens = [label(translator.tokenizer.source.pieces[i]) for i in sentence.source_ids]

    def compared(cursor: int, canvas: Canvas) -> Figure:
        half = canvas if canvas.width < 70 else canvas.sized(canvas.width // 2 - 1)
        sizes = [each[:, cursor] for each in twins]
        top = max(float(each.max()) for each in sizes)
        panels = list(map(partial(_panel, top=top, canvas=half), configs, sizes))
        figure = flowed(panels, canvas.width)
        figure.title = f"{tokens[cursor]} in two untrained encoders with the same weights"
        finding = "From the first sublayer to the last, the size " + ", and ".join(
            f"{_course(each)} in {name}"
            for name, each in zip(ARCHITECTURES.values(), sizes, strict=True)
        )
        return with_finding(lambda _: figure, f"{finding}.", canvas)

    def this_model(cursor: int, canvas: Canvas) -> Figure:
        sizes = trained[:, cursor + bool(own.slots)]  # slots begin with a start token
        finding = f"In this model the size {_course(sizes)}."
        if own.parts:
            finding += " The diagram does not show its own parts."
        elif own.arch == "fg" and own.norm != "none":
            finding += " Each norm resets it to a gain that was learned."

        def draw(room: Canvas) -> Figure:
            figure = _panel(own, sizes, float(sizes.max()), room)
            figure.title = f"{tokens[cursor]} in this model's encoder"
            return figure

        return with_finding(draw, finding, canvas)

    first = len(translator.tokenizer.source_prefix)
    return LessonFigure(compared, len(tokens), start=first, more=[this_model])


def _course(sizes: Matrix) -> str:
    first, last = f"{sizes[1]:.2f}", f"{sizes[-1]:.2f}"
    if len({f"{size:.2f}" for size in sizes[1:]}) == 1:
        return f"stays at {first}"
    return f"{'grows' if sizes[-1] > sizes[1] else 'goes'} from {first} to {last}"


def _panel(config: ModelConfig, sizes: Matrix, top: float, canvas: Canvas) -> Figure:
    colour, name = colour_of(config.arch, canvas), ARCHITECTURES[config.arch]
    name += " (Post-LN)" * (config.arch == "fg")
    heading = Text.assemble((name, f"bold {colour}"), f"  {_formula(config)}")
    heading.pad_right(canvas.width - heading.cell_len)
    layers = range(1, config.encoder_layers + 1)
    stages = ["input", *(f"{name} {i}" for i in layers for name in ("attn", "ff"))]
    bars = [Bar(*each, colour) for each in zip(stages, sizes.tolist(), strict=True)]
    if len(bars) > canvas.height - 2:
        bars = bars[:2] + bars[2::2]  # after each whole layer
    diagram = _diagram(config, colour, canvas)
    drawn = bar_chart(bars, canvas.sized(min(60, canvas.width - diagram.width - 2)), top)
    return stacked(heading, beside(diagram, [Text("size of x (RMS)", "dim"), drawn]))


def _formula(config: ModelConfig) -> str:
    norm, skip = (
        {"none": "{}", "rms": "RMSNorm({})"}.get(config.norm, "Norm({})"),
        "x + " * config.residuals,
    )
    return "x = " + (
        norm.format(f"{skip}f(x)") if config.arch == "fg" else f"{skip}f({norm.format('x')})"
    )


def _diagram(config: ModelConfig, colour: str, canvas: Canvas) -> Figure:
    f, norm = (["┌──┴───┐", f"│{name:^6}│", "└──┬───┘"] for name in ("f", "Norm"))
    norm *= config.norm != "none"
    branch, after = (f, norm) if config.arch == "fg" else (norm + f, [])
    if config.residuals:
        branch = ["   ├───────┐", *(f"   │    {line}" for line in branch), "  (+)──────┘"]
    art = "\n".join(["   x", *branch, *after, "   v"])
    text = Text(canvas.boxes(art))
    text.highlight_words(["Norm"], f"bold {colour}")
    return Figure.of(text)
