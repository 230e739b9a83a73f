"""The whole Transformer, and what the sentence has become at the chosen block."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rich.text import Text

from engine.analysis.probes import Trace, probabilities, trace
from engine.analysis.questions import Analysis
from engine.config.schema import ModelConfig
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Figure, beside, label, padded, percent, stacked, widest
from tui.render.heat_map import Matrix, vector_rows
from tui.screens.lessons.figures import LessonFigure

# The blocks are lettered in the order in which a sentence passes them.
_DIAGRAM = """\
  ENCODER               DECODER
  {a}      {h}
  {b}      {i}
┌ {E}┐  ┌ {D}┐
│ {c} │  │ {j} │
│ {d} │  │ {k} │
│ {e} │┌>│ {l} │
│ {f} ││ │ {m} │
└──────────────────┘│ │ {n} │
  {g} ─┘ │ {o} │
                      └──────────────────┘
                        {p}
                        {q}"""
_LETTERS = "abcdefghijklmnopq"
_NAME_WIDTH = 16


class Block(NamedTuple):
    name: str
    lesson: int
    shape: tuple[int, ...]  # of its output
    does: str
    rows: Callable[[Canvas], list[Text]]  # its output: a line for each token


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    xray, config = analysis.xray, analysis.config.model
    seen = trace(translator.model, xray.sentence)
    layers = variant % config.encoder_layers, variant % config.decoder_layers
    blocks = [
        *_encoder(analysis, seen, layers[0]),
        *_decoder(analysis, seen, layers[1]),
        *_output(analysis, seen),
    ]

    def draw(cursor: int, canvas: Canvas) -> Figure:
        diagram, block = _diagram(blocks, cursor, layers, config, canvas), blocks[cursor]
        alongside = canvas.width >= diagram.width + 26
        room = canvas.sized(canvas.width - diagram.width - 2) if alongside else canvas
        heading = Text.assemble((block.name, f"bold {canvas.series(1)}"), f"  {block.shape}")
        about = stacked(heading, room.wrapped(block.does))
        rows, lines_left = block.rows(room), max(3, canvas.height - len(about.lines))
        if len(rows) > lines_left:
            rows[lines_left - 1 :] = [Text(f"and {len(rows) - lines_left + 1} more", "dim")]
        details = stacked(about, rows, gap=len(rows) < lines_left)
        figure = beside(diagram, details) if alongside else stacked(details, diagram, gap=1)
        figure.title = f"Your sentence, from top to bottom: block {cursor + 1} of {len(blocks)}"
        return figure

    caption = "Arrows: block   [ ]: layer   Enter: its lesson"
    return LessonFigure(draw, len(blocks), caption, links=[block.lesson for block in blocks])


def _encoder(analysis: Analysis, seen: Trace, layer: int) -> list[Block]:
    config, tokens = analysis.config.model, analysis.xray.attention["encoder"][0].columns.tokens
    vectors, here = partial(_vectors, seen, tokens), f"encoder.{layer}"
    ids = _ids(tokens, seen.inputs["source_embedding.table"])
    last_norm = ", after one last norm" * (config.arch == "preln" and config.norm != "none")
    return [
        Block(
            "source tokens", 1, (len(tokens),), f"It reads {len(tokens)} tokens, as numbers.", ids
        ),
        vectors("source_embedding", *_embedding(config)),
        vectors(
            f"{here}.self_attention.sublayer",
            "self-attention",
            3,
            "Each token gathers from the whole sentence.",
        ),
        vectors(f"{here}.self_attention", *_residual(config)),
        vectors(f"{here}.feed_forward.sublayer", *_feed_forward(config)),
        vectors(f"{here}.feed_forward", *_residual(config)),
        vectors(
            "encoder_norm",
            "encoder output",
            6,
            f"The last layer's vectors{last_norm}. The decoder reads these.",
        ),
    ]


def _decoder(analysis: Analysis, seen: Trace, layer: int) -> list[Block]:
    config, tokens = analysis.config.model, analysis.xray.attention["decoder"][0].columns.tokens
    vectors, here = partial(_vectors, seen, tokens), f"decoder.{layer}"
    ids = _ids(tokens, seen.inputs["target_embedding.table"])
    looking = "masked attention", 5, "Each token gathers from itself and those before it."
    if config.slots or not config.causal_mask:
        looking = "self-attention", 5, "Each token gathers from the others. This model has no mask."
    return [
        Block(
            "tokens so far",
            5,
            (len(tokens),),
            "The decoder is fed the translation, one place late.",
            ids,
        ),
        vectors("target_embedding", *_embedding(config)),
        vectors(f"{here}.self_attention.sublayer", *looking),
        vectors(f"{here}.self_attention", *_residual(config)),
        vectors(
            f"{here}.cross_attention.sublayer",
            "cross-attention",
            6,
            "Each token gathers from the encoder's output.",
        ),
        vectors(f"{here}.cross_attention", *_residual(config)),
        vectors(f"{here}.feed_forward.sublayer", *_feed_forward(config)),
        vectors(f"{here}.feed_forward", *_residual(config)),
    ]


def _output(analysis: Analysis, seen: Trace) -> list[Block]:
    xray, chances = analysis.xray, probabilities(seen.logits)
    fed = [label(token, 10) for token in xray.attention["cross"][0].fed]
    best, written = seen.logits.argmax(axis=1).tolist(), xray.sentence.target_ids

    def steps(ids: list[int], numbers: list[str], canvas: Canvas) -> list[Text]:
        names = [label(xray.vocabulary[i], 10) for i in ids]
        return [
            Text.assemble(
                (f"{padded(before, widest(fed), right=True)} > ", "dim"),
                (padded(name, widest(names)), "bold"),
                f" {number:>5}",
            )
            for before, name, number in zip(fed, names, numbers, strict=True)
        ]

    scores = [f"{row.max():.1f}" for row in seen.logits]
    shares = [percent(row[i]) for row, i in zip(chances, written, strict=True)]
    others = sum(one != other for one, other in zip(best, written, strict=True))
    chosen = f"In {others} of {len(best)} rows the token written is not the likeliest."
    chosen = chosen if others else "In each row the likeliest token was written."
    scoring = f"Each of {len(xray.vocabulary):,} tokens gets a score for coming next. The highest:"
    return [
        Block("logits", 10, seen.logits.shape, scoring, partial(steps, best, scores)),
        Block(
            "softmax, choice",
            10,
            (len(written),),
            f"Scores become probabilities. {chosen}",
            partial(steps, written, shares),
        ),
    ]


def _embedding(config: ModelConfig) -> tuple[str, int, str]:
    does = f"Each token becomes {config.d_model} learned numbers"
    if config.positions in ("rotary", "relative", "none"):
        return "embedding", 2, f"{does}."
    return "embed + position", 2, f"{does}, plus a signal of its place."


def _feed_forward(config: ModelConfig) -> tuple[str, int, str]:
    whose = "The whole sentence" if config.slots else "Each token by itself"
    return "feed-forward", 9, f"{whose} is widened to {config.d_ff} numbers a token, and back."


def _residual(config: ModelConfig) -> tuple[str, int, str]:
    name, does = ("add", "That result is added to the token's vector")
    if not config.residuals:
        name, does = "keep", "That result replaces the token's vector"
    if config.norm == "none":
        return name, 7, f"{does}."
    if config.arch == "fg":
        return f"{name} & norm", 7, f"{does}, which is then normalised."
    return f"{name} (pre-norm)", 7, f"{does}. PreLN's norm came before the sublayer."


def _vectors(
    seen: Trace, tokens: list[str], module: str, name: str, lesson: int, does: str
) -> Block:
    values, names = seen.outputs[module], [label(token, 10) for token in tokens]
    return Block(name, lesson, values.shape, does, partial(vector_rows, names, values))


def _ids(tokens: list[str], ids: Matrix) -> Callable[[Canvas], list[Text]]:
    names = [label(token, 14) for token in tokens]
    return lambda _: [
        Text.assemble((padded(name, widest(names)), "bold"), f" {number:6}")
        for name, number in zip(names, ids.tolist(), strict=True)
    ]


def _diagram(
    blocks: list[Block], cursor: int, layers: tuple[int, int], config: ModelConfig, canvas: Canvas
) -> Figure:
    counts = zip("ED", layers, (config.encoder_layers, config.decoder_layers), strict=True)
    frames = {
        key: f"layer {layer + 1} of {of} ".ljust(_NAME_WIDTH + 1, "─") for key, layer, of in counts
    }
    # Each block is first a run of a private character, so that its place can be found.
    marks = {letter: chr(0xE000 + i) * _NAME_WIDTH for i, letter in enumerate(_LETTERS)}
    figure = Figure(chosen=cursor)
    for y, row in enumerate(canvas.boxes(_DIAGRAM.format(**frames, **marks)).split("\n")):
        line = Text(row, "bold" if y == 0 else "")
        for index, mark in enumerate(marks.values()):
            if (x := row.find(mark)) >= 0:
                style = f"{CHOSEN} {canvas.series(1)}" if index == cursor else canvas.series(0)
                line.plain = line.plain.replace(mark, blocks[index].name.ljust(_NAME_WIDTH))
                line.stylize(style, x, x + _NAME_WIDTH)
                figure.spots[index] = Box(x, y, _NAME_WIDTH, 1)
        figure.lines.append(line)
    return figure
