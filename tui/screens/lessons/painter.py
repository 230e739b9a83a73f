"""What the model thread hands to the screen for one lesson."""

from collections.abc import Callable
from typing import NamedTuple

from tui.screens.explorer.figure import Canvas, Figure


class Painter(NamedTuple):
    paint: Callable[[int, Canvas], Figure]  # given the stop that Left and Right have reached
    stops: int
    keys: str = "Left, Right: token"
