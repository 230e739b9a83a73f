"""A figure in a titled frame, which scrolls if the figure does not fit."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tui.render.canvas import Canvas
from tui.render.figure import Figure, stacked
from tui.widgets.figure_view import FigureView, canvas_for, set_titles


class Pane(FigureView, ScrollView, can_focus=True):
    """The arrow keys scroll it or, if it has a cursor, are reported as `Moved`."""

    DEFAULT_CLASSES = "pane"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "move(-1, 0)", show=False),
        Binding("right", "move(1, 0)", show=False),
        Binding("up", "move(0, -1)", show=False),
        Binding("down", "move(0, 1)", show=False),
    ]

    @dataclass
    class Moved(Message):
        pane: "Pane"
        right: int
        down: int

    @dataclass
    class Pointed(Message):
        """The mouse is over a spot, or over none."""

        pane: "Pane"
        spot: Hashable
        clicked: bool

    def __init__(self, title: str, id: str, has_cursor: bool = False) -> None:
        super().__init__(id=id)
        self._has_cursor = has_cursor
        self._strips: dict[int, Strip] = {}  # by line
        self.retitle(title)

    def retitle(self, title: str, caption: str = "") -> None:
        """A figure's own title and caption take precedence."""
        self._title, self._caption = title, caption
        self.set_caption()

    def set_caption(self, caption: str = "") -> None:
        caption = caption or self.figure.caption or self._caption
        set_titles(self, self.figure.title or self._title, caption)

    def clear(self) -> None:
        self.show(lambda _: [])

    def canvas(self, width: int) -> Canvas:
        """The last column is kept free, so that a scrollbar can appear without a redraw."""
        return canvas_for(
            self, width - 1, 0 if self.styles.is_auto_height else self.size.height or 1
        )

    def titled(self, colourless: bool) -> Figure:
        """The figure under its title, for saving."""
        figure = Figure.of(
            self.drawing(self.canvas(self.size.width)._replace(colourless=colourless))
        )
        return stacked(Text(figure.title or self._title, "bold"), figure, gap=1)

    def figure_changed(self) -> None:
        self._strips.clear()
        self.set_caption()
        self.virtual_size = Size(self.figure.width, len(self.figure.lines))
        if box := self.figure.spots.get(self.figure.chosen):
            region = Region(*box).grow((1, 0, 0, 0))
            self.scroll_to_region(region, animate=False, force=True, immediate=True)
        if self.scroll_y:  # Textual does not update a scrollbar that is still hidden
            self.vertical_scrollbar.position = self.scroll_y

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def render_lines(self, crop: Region) -> list[Strip]:
        self.draw(self.size.width)  # a Resize event would come a frame too late
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        if (strip := self._strips.get(row := top + y)) is None:
            line = Text.assemble(*self.figure.lines[row : row + 1])
            strip = Strip(line.render(self.app.console)).apply_style(self.rich_style)
            self._strips[row] = strip = strip.simplify()
        return strip.crop_extend(left, left + self.size.width, self.rich_style)

    def scroll_by(self, right: int, down: int) -> None:
        self.scroll_relative(8 * right, down, animate=False)

    def action_move(self, right: int, down: int) -> None:
        if self._has_cursor:
            self.post_message(self.Moved(self, right, down))
        else:
            self.scroll_by(right, down)

    def on_click(self, event: events.Click) -> None:
        self._point(event, clicked=True)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._point(event, clicked=False)

    def on_leave(self) -> None:
        self.set_caption()

    def _point(self, event: events.MouseEvent, clicked: bool) -> None:
        if self._has_cursor and (offset := event.get_content_offset(self)) is not None:
            spot = self.figure.spot_at(*(offset + self.scroll_offset))
            self.post_message(self.Pointed(self, spot, clicked))
