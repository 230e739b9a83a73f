"""The line that sentences and /commands are typed on."""

from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.suggester import SuggestFromList
from textual.widgets import Input

from tui.commands import COMMANDS
from tui.safe_text import printable


class Prompt(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "recall(-1)", "Earlier line", show=False),
        Binding("down", "recall(1)", "Later line", show=False),
        Binding("tab", "complete", "Complete the command", show=False),
    ]

    @dataclass
    class LineEntered(Message):
        line: str

    @dataclass
    class LinesPasted(Message):
        lines: list[str]

    def __init__(self) -> None:
        super().__init__(
            placeholder="Type a sentence, or / for commands",
            suggester=SuggestFromList([f"/{name}" for name in COMMANDS]),
            select_on_focus=False,
            compact=True,
        )
        self._history: list[str] = []
        self._back = 0  # how many lines back the prompt is
        self._draft = ""

    async def action_submit(self) -> None:
        if line := self.value.strip():
            self._remember([line])
            self.post_message(self.LineEntered(line))

    def action_recall(self, direction: int) -> None:
        if not self._back:
            self._draft = self.value
        self._back = min(max(self._back - direction, 0), len(self._history))
        self.value = self._history[-self._back] if self._back else self._draft
        self.action_end()

    def action_complete(self) -> None:
        if self.value.startswith("/"):
            self.action_cursor_right()
        else:
            self.screen.focus_next()

    def on_paste(self, event: events.Paste) -> None:
        """Textual's Input would silently keep only the first line."""
        event.prevent_default()
        event.stop()
        lines = [printable(line) for line in event.text.splitlines() if line.strip()]
        start, end = sorted(self.selection)
        if len(lines) > 1:
            lines[0], lines[-1] = self.value[:start] + lines[0], lines[-1] + self.value[end:]
            self._remember(lines)
            self.post_message(self.LinesPasted(lines))
        elif lines:
            self.replace(lines[0], start, end)

    def _remember(self, lines: list[str]) -> None:
        fresh = dict.fromkeys(lines)
        self._history = [line for line in self._history if line not in fresh] + list(fresh)
        self._back, self.value = 0, ""
