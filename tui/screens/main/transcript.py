"""The scrolling record of what was typed and what came back."""

from dataclasses import dataclass
from functools import partial

from rich.text import Text
from textual.containers import VerticalScroll
from textual.message import Message

from tui.commands import COMMANDS
from tui.render.attention_map import legend
from tui.render.canvas import Canvas
from tui.render.figure import Drawing, Figure, stacked
from tui.safe_text import printable
from tui.widgets.figure_view import FigureView

_MOST_ENTRIES = 60
_WORDMARK = """\
╭─╮╶┬╴╶┬╴╭─╴╭╮╷╶┬╴╷ ╷╷
├─┤ │  │ ├╴ │││ │ │ ││
╵ ╵ ╵  ╵ ╰─╴╵╰╯ ╵ ╰─╯╵"""
_INVITATION = (
    "Type a sentence and press Enter. Under its translation, a map shows how much the model "
    "looked at each of your words as it wrote each of its own:"
)
_RACE = (
    "Two Transformers, FG and PreLN, are racing to learn to translate.",
    "Watch their loss (error) fall, and their BLEU (score out of 100) rise.",
)
_FIRST_STEPS = {
    "demo": "watch two Transformers learn the synthetic demo corpus",
    "new": "train on Tatoeba, or on your own sentence pairs",
    "open": "download OPUS-MT, the way to translate general English",
    "attention": "look inside every layer and head",
    "lessons": "short lessons, on a sentence of yours",
}


class Transcript(VerticalScroll, can_focus=False):
    @dataclass
    class Grew(Message):
        """The newest entry needs this many rows."""

        rows: int

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[FigureView] = []
        self._greeting: FigureView | None = None

    def greet(self, first_time: bool) -> None:
        self._greeting = self.add(_welcome if first_time else _invitation)

    def shorten_greeting(self) -> None:
        if self._greeting:
            self.redraw(self._greeting, _invitation)

    def introduce_demo(self, sentence: str) -> None:
        """In place of the greeting, if nothing has followed that."""
        drawing = partial(_demo, sentence)
        if self._greeting and self._entries == [self._greeting]:
            self.redraw(self._greeting, drawing)
        else:
            self.add(drawing)
        self._greeting = None

    def add(self, drawing: Drawing | None = None) -> FigureView:
        """Without a drawing, this keeps a place for an answer that is still to come."""
        self._entries.append(entry := FigureView())
        entry.display = False
        self.mount(entry)
        if len(self._entries) > _MOST_ENTRIES:
            self._entries.pop(0).remove()
        if drawing:
            self.redraw(entry, drawing)
        return entry

    def redraw(self, entry: FigureView, drawing: Drawing) -> None:
        if entry in self._entries:
            entry.display = True
            entry.show(drawing)
            self.reveal()

    def clear(self) -> None:
        self._entries = []
        self.remove_children()
        self.reveal()

    def reveal(self) -> None:
        """Ask for room for the newest entry, and show as much of it as fits, from its top."""
        width, newest = self.scrollable_content_region.width, self._newest()
        rows = len(newest.draw(width).lines) if newest else 0
        self.screen.post_message(self.Grew(rows))  # bubbling up, it would arrive a frame late
        self.anchor()
        self.call_after_refresh(self._show_top_of_newest)

    def _newest(self) -> FigureView | None:
        return next((entry for entry in reversed(self._entries) if entry.display), None)

    def _show_top_of_newest(self) -> None:
        if (newest := self._newest()) and newest.size.height > self.size.height:
            self.scroll_to(y=newest.virtual_region.y, animate=False)


def _invitation(canvas: Canvas) -> Figure:
    return stacked(canvas.wrapped(_INVITATION, style="dim"), legend(canvas))


def _demo(sentence: str, canvas: Canvas) -> Figure:
    offer = printable(sentence), f"bold {canvas.tone('primary')}"
    lines = *_RACE, Text.assemble("Type this now, and again in a minute: ", offer)
    hint = "Under its translation, a map shows where the model looked for each word."
    return stacked(map(canvas.wrapped, lines), canvas.wrapped(hint, style="dim"))


def _welcome(canvas: Canvas) -> Figure:
    bright = f"bold {canvas.tone('primary')}"
    motto = Text("Train a Transformer, talk to it, see into it.", "bold")
    name = "attentui" if canvas.ascii_only else _WORDMARK
    lines = [Text(name, canvas.tone("primary")), canvas.wrapped(motto), Text()]
    for command, purpose in _FIRST_STEPS.items():
        lead = Text.assemble((f"{COMMANDS[command].key_name:8}", bright))
        typed = (f"/{command:11}", "dim") if canvas.width >= 60 else ""
        lines.append(canvas.wrapped(Text(purpose), Text.assemble(lead, typed)))
    return stacked(lines, _invitation(canvas), gap=1)
