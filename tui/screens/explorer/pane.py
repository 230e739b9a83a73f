"""A bordered pane that shows a figure, drawn to fit whenever it or its size changes."""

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

from tui.screens.explorer.figure import Canvas, Drawing, Figure, stacked
from tui.widgets.figure import set_titles, workbench


class Pane(ScrollView, can_focus=True):
    ALLOW_MAXIMIZE = True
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

    def __init__(self, title: str, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self.figure = Figure([])
        self._title = self.border_title = title
        self._drawing: Drawing = lambda _: Figure([])
        self._drawn_on: Canvas | None = None
        self._strips: dict[int, Strip] = {}  # by line

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.show(self._drawing))

    def show(self, drawing: Drawing) -> None:
        self._drawing, self._drawn_on = drawing, None
        self._draw()

    def clear(self) -> None:
        self.show(lambda _: Figure([]))

    def titled(self, colourless: bool) -> Figure:
        """The figure with what the border says of it, for saving."""
        figure = self._drawing(self.canvas()._replace(colourless=colourless))
        return stacked([Text(figure.title or self._title, "bold")], figure, gap=1)

    def say(self, caption: str) -> None:
        set_titles(self, self.figure.title or self._title, caption)

    def canvas(self) -> Canvas:
        """The last column is kept for a scrollbar, so that its coming changes nothing."""
        return Canvas(*workbench(self).canvas(self.size.width - 1, self.size.height))

    def _draw(self) -> None:
        canvas = self.canvas()
        if canvas == self._drawn_on or canvas.width < 1 or canvas.height < 1:
            return
        self._drawn_on, self.figure = canvas, self._drawing(canvas)
        self._strips.clear()
        self.say(self.figure.caption)
        self.virtual_size = Size(self.figure.width, len(self.figure.lines))
        if region := self.figure.spots.get(self.figure.chosen):
            region = region.grow((1, 0, 0, 0))
            self.scroll_to_region(region, animate=False, force=True, immediate=True)
        if self.scroll_y:  # a scrollbar that is not showing yet has not heard
            self.vertical_scrollbar.position = self.scroll_y
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._draw()  # on a Resize event would be a frame too late
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        left, top = self.scroll_offset
        if (strip := self._strips.get(row := top + y)) is None:
            line = Text.assemble(*self.figure.lines[row : row + 1])
            strip = Strip(line.render(self.app.console)).apply_style(self.rich_style)
            self._strips[row] = strip = strip.simplify()
        return strip.crop_extend(left, left + self.size.width, self.rich_style)

    def action_move(self, right: int, down: int) -> None:
        self.post_message(self.Moved(self, right, down))

    def on_click(self, event: events.Click) -> None:
        self._point(event, clicked=True)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._point(event, clicked=False)

    def on_leave(self) -> None:
        self.say(self.figure.caption)

    def _point(self, event: events.MouseEvent, clicked: bool) -> None:
        if (offset := event.get_content_offset(self)) is not None:
            spot = self.figure.spot_at(*(offset + self.scroll_offset))
            self.post_message(self.Pointed(self, spot, clicked))
