"""What a drawing is told of the place where it will be shown."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from tui.render.colours import series_colour

_CONSOLE = Console()


class Canvas(NamedTuple):
    width: int
    height: int = 0  # 0 where the drawing may be as tall as it likes
    ascii_only: bool = False
    light: bool = False
    colourless: bool = False
    tones: Mapping[str, str] = {}  # the theme's "primary", "warning", "success" and "error"

    def tone(self, name: str) -> str:
        return self.tones.get(name, "")

    def series(self, index: int) -> str:
        return series_colour(index, self.light)

    def wrapped(self, text: Text, lead: Text | str = "") -> Text:
        """The text after `lead`, folded to the width with a hanging indent."""
        lead = Text.assemble(lead)
        lines = text.wrap(_CONSOLE, max(1, self.width - lead.cell_len), overflow="fold")
        return Text.assemble(lead, Text("\n" + " " * lead.cell_len).join(lines))

    def spread(self, left: Text, right: Text) -> Text:
        """`right` at the end of the last line of `left`, or under it if there is no room."""
        gap = self.width - left.split("\n", allow_blank=True)[-1].cell_len - right.cell_len
        space = " " * gap if gap >= 2 else "\n" + " " * (self.width - right.cell_len)
        return Text.assemble(left, space, right)


def stacked(parts: Iterable[Text]) -> Text:
    return Text("\n").join(parts)


def indented(text: Text, margin: int = 2) -> Text:
    return stacked(Text.assemble(" " * margin, line) for line in text.split("\n"))
