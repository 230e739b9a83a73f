"""Keep the app usable on plain terminals, and let it end with one that has gone."""

import codecs
import os
import select
import sys
from contextlib import suppress

from rich.segment import Segment
from rich.style import Style
from textual._xterm_parser import XTermParser
from textual.color import Color
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Paste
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
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_NOT_DIM = Style(dim=False)


class AsciiFilter(LineFilter):
    """Borders, scroll bars and symbols in 7-bit characters. Text keeps its letters."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(text.replace(" · ", " | ").translate(_TO_ASCII), style)
            for text, style, _ in segments
        ]


class UndimFilter(LineFilter):
    """Faint text is the first thing that a projector loses."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text, style + _NOT_DIM if style else None) for text, style, _ in segments]


class SturdyDriver(LinuxDriver):
    """Textual's own input loop crashes on a byte that is not UTF-8, spins at a hang-up, and
    takes what follows an escape byte in a paste for keys."""

    def run_input_thread(self) -> None:
        parser = XTermParser()
        decode = codecs.getincrementaldecoder(sys.stdin.encoding)("replace").decode
        text = ""
        while not self.exit_event.is_set():
            ready, _, _ = select.select([self.fileno], [], [], 0.1)
            text += decode(self._read()) if ready else ""
            keys, opened, rest = text.partition(_PASTE_START)
            pasted, closed, after = rest.partition(_PASTE_END)
            text = after if closed else opened + rest
            for message in (*(parser.feed(keys) if keys else ()), *parser.tick()):
                self.process_message(message)
            if closed:
                self.process_message(Paste(pasted))

    def _read(self) -> bytes:
        with suppress(OSError):
            if data := os.read(self.fileno, 1 << 16):
                return data
        # No terminal is left to restore, and writing to it would block the shutdown for ever.
        os._exit(0)
