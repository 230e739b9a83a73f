"""The room, the characters and the colours that a drawing may use."""

from typing import NamedTuple

from rich.console import Console, RenderableType
from rich.text import Text
from rich.theme import Theme

from tui.render.colours import series_colour
from tui.safe_text import printable

_CONSOLE = Console()
_BOXES_IN_ASCII = str.maketrans("─│├┌┐└┘┬┴", "-|+++++++")


class Canvas(NamedTuple):
    width: int
    height: int = 0  # 0 where the drawing may be as tall as it likes
    ascii_only: bool = False
    light: bool = False
    colourless: bool = False
    tones: tuple[tuple[str, str], ...] = ()  # the theme's primary, warning, success and error

    def tone(self, name: str) -> str:
        return dict(self.tones).get(name, "")

    def series(self, index: int) -> str:
        return series_colour(index, self.light)

    @property
    def plain(self) -> bool:
        """Whether characters alone must tell values and curves apart."""
        return self.ascii_only or self.colourless

    def sized(self, width: int | None = None, height: int | None = None) -> "Canvas":
        width = self.width if width is None else width
        height = self.height if height is None else height
        return self._replace(width=max(1, width), height=max(1, height))

    def boxes(self, diagram: str) -> str:
        """A diagram of box-drawing characters, in those that may be used."""
        return diagram.translate(_BOXES_IN_ASCII) if self.ascii_only else diagram

    def wrapped(self, text: Text | str, lead: Text | str = "", style: str = "") -> Text:
        """The text after `lead`, folded to the width with a hanging indent."""
        text, lead = Text.assemble(text, style=style), Text.assemble(lead)
        lines = text.wrap(_CONSOLE, max(1, self.width - lead.cell_len), overflow="fold")
        return Text.assemble(lead, Text("\n" + " " * lead.cell_len).join(lines))

    def spread(self, left: Text, right: Text) -> Text:
        """`right` at the end of the last line of `left`, or under it if there is no room."""
        gap = self.width - left.split("\n", allow_blank=True)[-1].cell_len - right.cell_len
        space = " " * gap if gap >= 2 else "\n" + " " * (self.width - right.cell_len)
        return Text.assemble(left, space, right)

    def rendered(self, content: RenderableType, theme: Theme | None = None) -> list[Text]:
        """The lines of a Rich table or Markdown page."""
        console = Console(width=max(10, self.width), theme=theme)
        return [
            Text.assemble(*((printable(part.text), part.style or "") for part in line))
            for line in console.render_lines(content, pad=False)
        ]
