"""The scrolling record of what was typed and what came back."""

from dataclasses import dataclass
from weakref import WeakSet

from rich.text import Text
from textual.containers import VerticalScroll
from textual.message import Message

from tui.commands import COMMANDS
from tui.render.attention_map import legend
from tui.render.canvas import Canvas, stacked
from tui.widgets.figure import Draw, Figure

_MOST_ENTRIES = 60
_WORDMARK = """\
╭─╮╶┬╴╶┬╴╭─╴╭╮╷╶┬╴╷ ╷╷
├─┤ │  │ ├╴ │││ │ │ ││
╵ ╵ ╵  ╵ ╰─╴╵╰╯ ╵ ╰─╯╵"""
_INVITATION = (
    "Type a sentence and press Enter. Under its translation, a map shows how much the model "
    "looked at each of your words as it wrote each of its own:"
)
_FIRST_STEPS = {
    "demo": "watch two Transformers learn the synthetic demo corpus",
    "new": "train on Tatoeba, or on your own sentence pairs",
    "attention": "look inside every layer and head",
    "lessons": "eight short lessons, on a sentence of yours",
}


class Transcript(VerticalScroll, can_focus=False):
    @dataclass
    class Grew(Message):
        """The newest entry needs this many rows."""

        rows: int

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[Figure] = []
        self._seen: WeakSet[Figure] = WeakSet()
        self._greeting: Figure | None = None

    def greet(self, first_time: bool) -> None:
        self._greeting = self.add(_welcome if first_time else _invitation)

    def shorten_greeting(self) -> None:
        if self._greeting in self._entries:
            self.redraw(self._greeting, _invitation)

    def add(self, draw: Draw) -> Figure:
        self.redraw(figure := Figure(), draw)
        return figure

    def redraw(self, figure: Figure, draw: Draw) -> None:
        """A figure that has never been in the transcript joins it at the end."""
        figure.show(draw)
        if figure not in self._seen:
            self._seen.add(figure)
            self._entries.append(figure)
            self.mount(figure)
        if len(self._entries) > _MOST_ENTRIES:
            self._entries.pop(0).remove()
        self.reveal()

    def clear(self) -> None:
        self._entries = []
        self.remove_children()
        self.reveal()

    def reveal(self) -> None:
        """Ask for room for the newest entry, and show as much of it as fits, from its top."""
        width = self.scrollable_content_region.width
        self.screen.post_message(  # bubbling up, it would arrive after the next frame
            self.Grew(self._entries[-1].rows(width) if self._entries and width else 0)
        )
        self.anchor()
        self.call_after_refresh(self._show_top_of_newest)

    def _show_top_of_newest(self) -> None:
        if self._entries and self._entries[-1].size.height > self.size.height:
            self.scroll_to(y=self._entries[-1].virtual_region.y, animate=False)


def _invitation(canvas: Canvas) -> Text:
    key = legend(ascii_only=canvas.ascii_only, light=canvas.light)
    return stacked([canvas.wrapped(Text(_INVITATION, "dim")), key])


def _welcome(canvas: Canvas) -> Text:
    bright = f"bold {canvas.tone('primary')}"
    motto = Text("Train a Transformer, talk to it, see into it.", "bold")
    name = "attentui" if canvas.ascii_only else _WORDMARK
    lines = [Text(name, canvas.tone("primary")), canvas.wrapped(motto), Text()]
    for command, purpose in _FIRST_STEPS.items():
        lead = Text.assemble((f"{COMMANDS[command].key_name:8}", bright))
        typed = (f"/{command:11}", "dim") if canvas.width >= 60 else ""
        lines.append(canvas.wrapped(Text(purpose), Text.assemble(lead, typed)))
    return stacked([*lines, Text(), _invitation(canvas)])
