"""Everything that relies on Textual's private names. Check these when upgrading Textual."""

import codecs
import os
import select
import sys
from contextlib import suppress
from typing import Any

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Paste
from textual.screen import Screen

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"


def screen_text(screen: Screen[Any]) -> str:
    """Textual's only public screenshot is SVG."""
    return "\n".join(strip.text for strip in screen._compositor.render_strips())


class TolerantDriver(LinuxDriver):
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
