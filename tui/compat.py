"""Everything that relies on Textual's private names. Check these when upgrading Textual."""

import codecs
import os
import re
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.events import Key, Paste
from textual.message import Message
from textual.screen import Screen

from tui.commands import COMMANDS

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_ALT_KEYS = {command.key for command in COMMANDS.values() if command.key.startswith("alt+")}
# An escape byte that does not begin an arrow, a function key, or Alt with B, F or Backspace.
_BARE_ESCAPE = re.compile(r"\x1b(?![\[bf\x7f]|O[A-Z]|O\Z)")


def screen_text(screen: Screen[Any]) -> str:
    """Textual's only public screenshot is SVG."""
    return "\n".join(strip.text for strip in screen._compositor.render_strips())


class TolerantDriver(LinuxDriver):
    """Textual's own input loop crashes on a byte that is not UTF-8, spins at a hang-up, reads
    escape bytes in a paste as keys, and garbles Escape or an Alt key with others close behind."""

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
            if ready and not opened and keys.endswith("\x1b"):  # the rest of a key may follow
                keys, text = keys[:-1], "\x1b"
            for message in (*_parse(parser, keys), *parser.tick()):
                self.process_message(message)
            if closed:
                self.process_message(Paste(pasted))

    def _read(self) -> bytes:
        with suppress(OSError):
            if data := os.read(self.fileno, 1 << 16):
                return data
        # No terminal is left to restore, and writing to it would block the shutdown for ever.
        os._exit(0)


def _parse(parser: XTermParser, text: str) -> Iterator[Message]:
    """Escape and then a letter are the same bytes as Alt with it. Only our own Alt keys count."""
    for index, piece in enumerate(_BARE_ESCAPE.split(text)):
        if index and (key := f"alt+{piece[:1]}") in _ALT_KEYS:
            yield Key(key, None)
            piece = piece[1:]
        elif index:
            yield Key("escape", "\x1b")
        if piece:
            yield from parser.feed(piece)
