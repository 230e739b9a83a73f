"""Where the norm stands, and the size of a token's vector with it in each place."""

from rich.text import Text

from engine.analysis.probes import Architecture, activation_sizes
from engine.analysis.questions import ARCHITECTURES, Analysis
from engine.config.schema import ModelConfig
from engine.decoding.translator import Translator
from tui.render.bars import Bar, bar_chart
from tui.render.canvas import Canvas
from tui.render.figure import Figure, beside, flowed, label, stacked
from tui.screens.lessons.figures import LessonFigure

_BOTH: tuple[Architecture, ...] = ("fg", "preln")
_IN_ASCII = str.maketrans("─│├┌┐└┘┬┴", "-|+++++++")


def measure(translator: Translator, analysis: Analysis, _variant: int) -> LessonFigure:
    ids, config = analysis.xray.sentence.source_ids, analysis.config.model
    found = {arch: activation_sizes(translator.model, ids, arch) for arch in _BOTH}
    sizes = {arch: each for arch, each in found.items() if each is not None}
    tokens = analysis.xray.attention["encoder"][0].rows.tokens
    layers = range(1, config.encoder_layers + 1)
    stages = ["input", *(f"{name} {i}" for i in layers for name in ("attn", "ff"))]

    def draw(cursor: int, canvas: Canvas) -> Figure:
        top = max(float(each[:, cursor].max()) for each in sizes.values())
        half = canvas.width if canvas.width < 70 else canvas.width // 2 - 1
        halves = []
        for arch in sizes:
            colour = canvas.series(_BOTH.index(arch))
            name = ARCHITECTURES[arch] + " (this model)" * (arch == config.arch)
            heading = [Text(name.ljust(half), f"bold {colour}"), Text(_formula(arch, config))]
            diagram = _diagram(arch, config, colour, canvas)
            column = zip(stages, sizes[arch][:, cursor].tolist(), strict=True)
            bars = [Bar(stage, size, colour) for stage, size in column]
            drawn = bar_chart(bars, canvas.sized(half - diagram.width - 2), top)
            chart = stacked(Text("size of x after", "dim"), drawn)
            halves.append(stacked(heading, beside(diagram, chart), gap=canvas.height > 13))
        figure = flowed(halves, canvas.width)
        figure.title = f"{label(tokens[cursor])} through the encoder (size is root mean square)"
        return figure

    caveat = "; the diagrams do not show this model's own parts" * bool(config.parts)
    return LessonFigure(
        draw, len(tokens), f"Left, Right: token{caveat}", len(translator.tokenizer.source_prefix)
    )


def _formula(arch: Architecture, config: ModelConfig) -> str:
    norm, skip = (
        {"none": "{}", "rms": "RMSNorm({})"}.get(config.norm, "Norm({})"),
        "x + " * config.residuals,
    )
    return "x = " + (norm.format(f"{skip}f(x)") if arch == "fg" else f"{skip}f({norm.format('x')})")


def _diagram(arch: Architecture, config: ModelConfig, colour: str, canvas: Canvas) -> Figure:
    f, norm = (["┌──┴───┐", f"│{name:^6}│", "└──┬───┘"] for name in ("f", "Norm"))
    norm *= config.norm != "none"
    branch, after = (f, norm) if arch == "fg" else (norm + f, [])
    if config.residuals:
        branch = ["   ├───────┐", *(f"   │    {line}" for line in branch), "  (+)──────┘"]
    art = "\n".join(["   x", *branch, *after, "   v"])
    text = Text(art.translate(_IN_ASCII) if canvas.ascii_only else art)
    text.highlight_words(["Norm"], f"bold {colour}")
    return Figure.of(text)
