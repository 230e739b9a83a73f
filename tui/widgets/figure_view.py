"""The widget that shows a figure, and sends the terminal only the lines that have changed."""

from rich.console import RenderableType
from rich.text import Text
from textual.content import Content
from textual.geometry import Region, Size
from textual.widget import Widget

from tui.render.canvas import Canvas
from tui.render.entries import note
from tui.render.figure import Drawing, Figure
from tui.safe_text import printable
from tui.services.models import describe

ASCII = "-ascii"  # the CSS class of an app that draws in 7-bit characters


def canvas_for(widget: Widget, width: int, height: int = 0) -> Canvas:
    """A canvas in the current theme."""
    app, theme = widget.app, widget.app.current_theme
    names = () if app.no_color else ("primary", "warning", "success", "error")
    tones = tuple((name, getattr(theme, name)) for name in names)
    return Canvas(width, height, app.has_class(ASCII), not theme.dark, app.no_color, tones)


def set_titles(widget: Widget, title: str, subtitle: str = "") -> None:
    """As plain text, and only on a change: setting a title repaints the whole widget."""
    for name, text in (("border_title", title), ("border_subtitle", subtitle)):
        content = Content(printable(text))
        if (getattr(widget, name) or "") != content.markup:
            setattr(widget, name, content if text else None)


class FigureView(Widget):
    """As tall as its figure, which it draws when seen and again when its canvas changes."""

    def __init__(self, drawing: Drawing = lambda _: [], *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.drawing, self.figure = drawing, Figure()
        self._drawn_on: Canvas | None = None

    def canvas(self, width: int) -> Canvas:
        return canvas_for(self, width)

    def show(self, drawing: Drawing) -> None:
        self.drawing, self._drawn_on, old = drawing, None, self.figure.lines
        new = self.draw(self.size.width).lines if self.size else None
        if new is None or len(new) != len(old):
            self.refresh(layout=self.styles.is_auto_height)
        elif changed := [y for y, line in enumerate(new) if _differ(line, old[y])]:
            top = self.scroll_offset.y
            self.refresh(*(Region(0, y - top, self.size.width, 1) for y in changed))

    def draw(self, width: int) -> Figure:
        if (canvas := self.canvas(width)) != self._drawn_on and width > 1:
            try:
                self.figure = Figure.of(self.drawing(canvas))
            except Exception as error:  # a user's own model may give numbers of any shape
                self.figure = note(describe(error), "error", canvas)
            self._drawn_on = canvas
            self.figure_changed()
        return self.figure

    def figure_changed(self) -> None:
        """For subclasses."""

    def render(self) -> RenderableType:
        return self.draw(self.size.width).text

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width).lines)


def _differ(one: Text, other: Text) -> bool:
    return one != other or one.style != other.style  # Text's equality leaves out its base style
