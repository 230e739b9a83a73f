"""The lessons' figures: `heads.py` belongs to `text/4-heads.md`.

A module has `measure(translator, analysis, variant) -> LessonFigure`, where `variant` counts the
presses of `]` less those of `[`. It may name an action for the Enter key, as `ON_ENTER`. Modules
are imported and measured on the model's thread, and only drawn on the screen's.

A lesson's text describes the paper's model. What depends on the selected one is a finding,
which the figure works out from its own numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from tui.render.canvas import Canvas
from tui.render.figure import Figure, stacked
from tui.screens.lessons.texts import topic

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

View = Callable[[int, Canvas], Figure]  # given the cursor, which the arrow keys move

_VIEW_HEIGHT = 13  # what a view has at 80x24


class LessonFigure(NamedTuple):
    draw: View
    positions: int  # how many the cursor has
    caption: str = "Left, Right: token"
    start: int = 0  # where the cursor begins
    more: Sequence[View] = ()  # further views, which Enter goes through
    links: Sequence[int] = ()  # or else the lesson that Enter opens, for each position

    def page(self, first: int, cursor: int, canvas: Canvas) -> Figure:
        """One view or, where there is room, the next ones under it too."""
        views = [self.draw, *self.more]
        count = max(1, min(len(views), (canvas.height + 2) // (_VIEW_HEIGHT + 2)))
        each = canvas.sized(height=(canvas.height + 2) // count - 2)
        top, *others = (views[(first + i) % len(views)](cursor, each) for i in range(count))
        below = (stacked(Text(view.title, "bold underline"), view.lines) for view in others)
        turning = f"   Enter: next view (this is {first % len(views) + 1} of {len(views)})"
        caption = self.caption + turning * bool(self.more)
        return replace(stacked(top, *below, gap=1), title=top.title, caption=caption)


def with_finding(draw: Callable[[Canvas], Figure], finding: str, canvas: Canvas) -> Figure:
    """A drawing, in the room that is left over what its numbers show."""
    lines = Figure.of(canvas.wrapped(finding, Text("> ", canvas.tone("primary")), "bold")).lines
    figure = draw(canvas.sized(height=canvas.height - len(lines)))
    spare = len(figure.lines) + len(lines) < canvas.height
    return replace(stacked(figure, lines, gap=spare), title=figure.title)


def head_start(translator: "Translator") -> str:
    """A sentence for a model whose embeddings did not start from random numbers."""
    if translator.tokenizer.is_published or not translator.config.training.word_alignment_start:
        return ""
    return "A head start: its embeddings began from counts of words that co-occur."


def figure_module(file: str) -> ModuleType | None:
    """The module for a lesson's file, such as "6-cross-attention.md". None if it has only text."""
    name = f"{__name__}.{topic(file).replace('-', '_')}"
    return import_module(name) if find_spec(name) else None
