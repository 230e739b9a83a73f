"""The help, the palette, and a question before anything is lost or downloaded."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from tui.commands import COMMANDS, GROUPS
from tui.render.attention_map import legend
from tui.render.canvas import Canvas
from tui.render.curves import DEV_MARK
from tui.render.figure import Figure, stacked
from tui.render.plot import NOT_FINITE
from tui.safe_text import printable_lines
from tui.screens.base import BaseScreen, Result
from tui.widgets.pane import Pane

_AT_THE_PROMPT = (
    ("Enter", "a sentence", "Translate it and map its attention"),
    ("Enter", "source => target", "Score your own translation, word by word"),
    ("Up, Down", "", "Earlier lines; PgUp and PgDn scroll"),
    ("Tab", "", "Complete a command, or go to the next pane"),
    ("Ctrl+P", "", "Search the commands"),
)


class Dialog(ModalScreen[Result], BaseScreen[Result]):
    """A framed box over the screen."""


class Palette(CommandPalette, BaseScreen[None]):
    """Textual's palette, with keys that wait for its search."""


class HelpScreen(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,q", "dismiss", "Close")]

    def compose(self) -> ComposeResult:
        pane = Pane("Help", "help")
        pane.retitle("Help", "↑↓ scroll · Esc close")
        pane.add_class("dialog").show(_help)
        yield pane


class ConfirmScreen(Dialog[bool]):
    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "Yes"),
        Binding("escape,n", "dismiss(False)", "No"),
        Binding("left,right", "app.focus_next", "Other button"),
    ]

    def __init__(self, question: str, verb: str, refusal: str = "Keep") -> None:
        super().__init__()
        self._question, self._verb, self._refusal = question, verb, refusal

    def compose(self) -> ComposeResult:
        with Vertical(id="confirm", classes="pane dialog"):
            yield Static(printable_lines(self._question), markup=False)
            with Horizontal(classes="buttons"):
                yield Button(f"{self._verb} (y)", "warning", id="yes", compact=True)
                yield Button(f"{self._refusal} (n)", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


def _help(canvas: Canvas) -> Figure:
    margin = max(len(command.usage) for command in COMMANDS.values()) + 2
    groups = {"At the prompt": _AT_THE_PROMPT} | {
        title: tuple((command.key_name, command.usage, command.help) for command in commands)
        for title, commands in GROUPS.items()
    }
    lines = []
    for title, rows in groups.items():
        lines.append(Text(title, "bold"))
        for key, usage, purpose in rows:
            lead = Text.assemble((f"{key:10}", canvas.tone("primary")), usage.ljust(margin))
            if canvas.width >= 60:
                lines.append(canvas.wrapped(Text(purpose, "dim"), lead))
            else:
                lines += [lead, canvas.wrapped(Text(purpose, "dim"), "  ")]
        lines.append(Text())
    reading = (
        f"In a plot, {DEV_MARK} is a score on the dev pairs and {NOT_FINITE} is a loss that was "
        "not finite. In a map, each row is a word written, shaded by how much the model looked "
        "at each source word:"
    )
    lines += [Text("Reading the screen", "bold"), canvas.wrapped(Text(reading))]
    return stacked(lines, legend(canvas))
