"""Matrices as small pictures: two coloured pixels a character, or one shade without colour."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.color import blend_rgb, parse_rgb_hex
from rich.style import Style
from rich.text import Span, Text

from tui.render.attention_map import shade
from tui.render.canvas import Canvas
from tui.render.colours import series_colour, weight_colour
from tui.render.figure import padded, widest

Matrix = NDArray[np.floating[Any]]

_LEVELS = 24
_ZERO = {False: "262d3a", True: "d5dae3"}  # just off the background, so that a picture has edges
_SIGNS = "=-.+#"  # from the most negative to the most positive


def picture(values: Matrix, canvas: Canvas, zoom: int = 1, signed: bool = False) -> list[Text]:
    """Weights from 0 to 1, or signed numbers from -1 to 1. Each is `zoom` characters wide."""
    levels = np.rint(np.nan_to_num(values).clip(-1, 1) * _LEVELS).astype(int).repeat(zoom, axis=1)
    if canvas.plain:
        rows = levels.repeat(math.ceil(zoom / 2), axis=0).tolist()
        looks = signed, canvas.ascii_only, canvas.light
        return [_line(_shaded(level, *looks) for level in row) for row in rows]
    rows = levels.repeat(zoom, axis=0).tolist()
    rows += [[None] * levels.shape[1]] * (len(rows) % 2)
    return [
        _line(_halves(*pair, signed, canvas.light) for pair in zip(upper, lower, strict=True))
        for upper, lower in zip(rows[::2], rows[1::2], strict=True)
    ]


def strips(vectors: Matrix, canvas: Canvas, top: float | None = None) -> list[Text]:
    """A line for each vector, with as many of its first channels as fit. `top` is full colour."""
    shown = vectors[:, : canvas.width] / (top or 2 * float(vectors.std()) or 1.0)
    shown = shown.repeat(min(3, canvas.width // shown.shape[1]), axis=1)
    return picture(shown if canvas.plain else shown.repeat(2, axis=0), canvas, signed=True)


def vector_rows(
    names: Sequence[str], vectors: Iterable[Matrix], canvas: Canvas, margin: int = 0
) -> list[Text]:
    """Each vector's name, its first numbers, and then its channels in colour."""
    margin = max(margin, widest(names) + 1)
    count = max(2, (canvas.width - margin) // 18)
    room = canvas.sized(canvas.width - margin - 6 * count - 4)
    return [
        Text.assemble(
            (padded(name, margin), "bold"),
            "".join(f"{_five_wide(number)} " for number in vector[:count]),
            ("... ", "dim"),
            strips(vector[None], room)[0],
        )
        for name, vector in zip(names, vectors, strict=True)
    ]


def _five_wide(number: float) -> str:
    shown = (f"{number:+z5.{places}f}" for places in (2, 1, 0))
    return next(
        (text for text in shown if len(text) == 5), f"{number:+.0e}".replace("e+0", "e").rjust(5)
    )


def tile(weight: float, light: bool) -> Style:
    """A weight as a background colour, with black or white text."""
    return _tile(round(weight * _LEVELS) if weight > 0 else 0, light)


def sign_legend(canvas: Canvas) -> Text:
    scale = strips(np.linspace(-1, 1, 5)[None], canvas.sized(5), top=1)[0]
    return Text.assemble(("negative ", "dim"), scale, (" positive", "dim"))


def shrunk(weights: Matrix, side: int) -> Matrix:
    """At most `side` rows and columns, each the greatest of the weights that it stands for."""
    for axis, size in enumerate(weights.shape):
        if size > side:
            weights = np.maximum.reduceat(weights, np.arange(side) * size // side, axis)
    return weights


def _line(cells: Iterable[tuple[str, Style]]) -> Text:
    marks, styles = zip(*cells, strict=True)
    return Text("".join(marks), spans=[Span(i, i + 1, style) for i, style in enumerate(styles)])


@cache
def _shaded(level: int, signed: bool, ascii_only: bool, light: bool) -> tuple[str, Style]:
    value = level / _LEVELS
    if signed:
        mark, colour = _SIGNS[round(2 * value) + 2], series_colour(value > 0, light)
    else:
        mark, colour = shade(value, ascii_only), weight_colour(value, light)
    return mark, Style(color=colour, bgcolor=_colour(0, signed, light))


@cache
def _tile(level: int, light: bool) -> Style:
    background = _colour(level, False, light)
    red, green, blue = parse_rgb_hex(background[1:]).normalized
    bright = 0.299 * red + 0.587 * green + 0.114 * blue > 0.5
    return Style(color="#000000" if bright else "#ffffff", bgcolor=background)


@cache
def _halves(upper: int, lower: int | None, signed: bool, light: bool) -> tuple[str, Style]:
    below = None if lower is None else _colour(lower, signed, light)
    return " " if upper == lower else "▀", Style(color=_colour(upper, signed, light), bgcolor=below)


def _colour(level: int, signed: bool, light: bool) -> str:
    value = level / _LEVELS
    full = series_colour(value > 0, light) if signed else weight_colour(value, light)
    strength = abs(value) if signed else min(1.0, 4 * value)
    return blend_rgb(parse_rgb_hex(_ZERO[light]), parse_rgb_hex(full[1:]), strength).hex
