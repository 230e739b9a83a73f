"""Filters on the app's output, for plain terminals and for projectors."""

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter

# Later entries win. Each stand-in is as wide as what it replaces.
_STAND_INS = {
    **dict.fromkeys(map(chr, range(0x2500, 0x2580)), "+"),  # box drawing
    **dict.fromkeys(map(chr, range(0x2580, 0x25A0)), "#"),  # blocks
    **dict.fromkeys(map(chr, range(0x25A0, 0x2600)), "*"),  # shapes
    **dict.fromkeys(map(chr, range(0x2801, 0x2900)), "*"),  # braille
    **dict.fromkeys("─╌┄╴╶▔▀–", "-"),
    **dict.fromkeys("━═╸╺", "="),
    **dict.fromkeys("│┃║╎┆▏▎▊▌▐▕", "|"),
    **dict.fromkeys("▁▂▃▄", "_"),
    **dict.fromkeys("→▶▸►›❯⏎", ">"),
    **dict.fromkeys("←◀◂", "<"),
    **dict.fromkeys("↑▲", "^"),
    **dict.fromkeys("↓▼", "v"),
    **dict(zip("·•…×✓░▒▓\u2800", ".*~xx:+# ", strict=True)),
    "🔎": "> ",
}
_TO_ASCII = str.maketrans(_STAND_INS)
_NOT_DIM = Style(dim=False)


class AsciiFilter(LineFilter):
    """Borders, scroll bars and symbols in 7-bit characters. Text keeps its letters."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(text.replace(" · ", " | ").translate(_TO_ASCII), style)
            for text, style, _ in segments
        ]


class UndimFilter(LineFilter):
    """Draws dim text at full brightness, because projectors wash it out."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text, style + _NOT_DIM if style else None) for text, style, _ in segments]
