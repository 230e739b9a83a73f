"""The lessons' figures: `heads.py` belongs to `text/4-heads.md`.

A module has `measure(translator, analysis, variant) -> LessonFigure`, where `variant` counts the
presses of `]` less those of `[`. It may name an action for the Enter key, as `ON_ENTER`. Modules
are imported and measured on the model's thread, and only drawn on the screen's.
"""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple

from tui.render.canvas import Canvas
from tui.render.figure import Figure


class LessonFigure(NamedTuple):
    draw: Callable[[int, Canvas], Figure]  # given the cursor, which Left and Right move
    positions: int  # how many the cursor has
    caption: str = "Left, Right: token"
    start: int = 0  # where the cursor begins


def figure_module(file: str) -> ModuleType | None:
    """The module for a lesson's file, such as "6-cross-attention.md". None if it has only text."""
    name = file.removesuffix(".md").partition("-")[2].replace("-", "_")
    return import_module(f"{__name__}.{name}") if find_spec(f"{__name__}.{name}") else None
