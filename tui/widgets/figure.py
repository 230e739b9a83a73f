"""A widget that shows a drawing, and sends the terminal only the lines that have changed."""

from collections.abc import Callable
from itertools import zip_longest
from typing import TYPE_CHECKING, cast

from rich.text import Text
from textual.content import Content
from textual.geometry import Region, Size
from textual.widget import Widget

from tui.render.canvas import Canvas
from tui.safe_text import printable

if TYPE_CHECKING:
    from tui.app import Workbench

Draw = Callable[[Canvas], Text]


def workbench(widget: Widget) -> "Workbench":
    return cast("Workbench", widget.app)


def set_titles(widget: Widget, title: str, subtitle: str = "") -> None:
    """As plain text, and only on a change: setting a title repaints the whole widget."""
    for name, text in (("border_title", title), ("border_subtitle", subtitle)):
        content = Content(printable(text))
        if (getattr(widget, name) or "") != content.markup:
            setattr(widget, name, content if text else None)


class Figure(Widget):
    """Draws when it is seen, and again when its size or the theme changes."""

    def __init__(self, draw: Draw = lambda _: Text(), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._drawn: tuple[Canvas, Text] | None = None

    def show(self, draw: Draw) -> None:
        before, self._draw, self._drawn = self._drawn, draw, None
        if before is None or not self.size:
            self.refresh(layout=self._grows)
            return
        old, new = before[1].split("\n"), self.drawing(self.size.width).split("\n")
        if len(old) != len(new) and self._grows:
            self.refresh(layout=True)
        elif changed := [y for y, (a, b) in enumerate(zip_longest(old, new)) if a != b]:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def drawing(self, width: int) -> Text:
        canvas = workbench(self).canvas(width, 0 if self._grows else self.size.height)
        if self._drawn is None or self._drawn[0] != canvas:
            self._drawn = canvas, self._draw(canvas)
        return self._drawn[1]

    def rows(self, width: int) -> int:
        text = self.drawing(width).plain
        return text.count("\n") + 1 if text else 0

    def render(self) -> Text:
        return self.drawing(self.size.width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.rows(width)

    @property
    def _grows(self) -> bool:
        """Whether the drawing sets the widget's height, or else fills it."""
        return not self.has_class("pane")
