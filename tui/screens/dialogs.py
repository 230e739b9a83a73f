"""The help, the palette, and a question before anything is lost or downloaded."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import CommandPalette, Hit, Hits, SimpleProvider
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.keys import key_to_character
from textual.screen import ModalScreen, Screen
from textual.widgets import Button, Static

from tui.commands import COMMANDS, GROUPS
from tui.render.attention_map import legend
from tui.render.canvas import Canvas
from tui.render.curves import DEV_MARK
from tui.render.figure import Figure, Part, stacked, widest
from tui.render.plot import NOT_FINITE
from tui.safe_text import printable, printable_lines
from tui.screens.base import BaseScreen, Result
from tui.services.saving import KINDS, Kind
from tui.widgets.pane import Pane

Row = tuple[str, str, str]  # a key, what may be typed instead, and what it does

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


class SaveChoices(SimpleProvider):
    """A palette's entries: text or SVG, under the usual name or under one that is typed."""

    def __init__(self, screen: Screen[Any], save: Callable[[Kind, str], None]) -> None:
        super().__init__(screen, [])
        self._save = save

    def discover(self) -> Hits:
        return self.search("")

    async def search(self, query: str) -> Hits:
        usual = zip(("Text", "SVG"), KINDS, strict=True)
        choices = [(n, kind, "") for n, kind in usual if n.lower().startswith(query.lower())]
        if query:
            named = [kind for kind in KINDS if PurePath(query).suffix.lower() == f".{kind}"]
            stem = query[:-4] if named else query
            choices += [(f"{stem}.{kind}", kind, stem) for kind in named or KINDS]
        for place, (shown, kind, name) in enumerate(choices, 1):
            yield Hit(1 / place, Content(printable(shown)), partial(self._save, kind, name))


class HelpScreen(Dialog[None]):
    """The keys of the screen under it."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,q", "dismiss", "Close")]

    def compose(self) -> ComposeResult:
        # Those over the main screen. This one may be composed before it joins the stack.
        others = [screen for screen in self.app.screen_stack[1:] if screen is not self]
        pane = Pane("Help", "help")
        pane.retitle("Help", "↑↓ scroll · Esc close")
        pane.add_class("dialog").show(partial(_keys, self._groups(others[-1])) if others else _help)
        yield pane

    def _groups(self, screen: Screen[Any]) -> dict[str, Sequence[Row]]:
        keys: dict[str, list[str]] = {}  # by what they do
        for node, binding, enabled, _ in screen.active_bindings.values():
            if node is screen and enabled and binding.description and "copy" not in binding.action:
                keys.setdefault(binding.tooltip or binding.description, []).append(_name(binding))
        unbound = screen.UNBOUND_KEYS if isinstance(screen, BaseScreen) else {}
        here = [(key, "", purpose) for key, purpose in unbound.items()]
        here += [(" ".join(dict.fromkeys(names)), "", does) for does, names in keys.items()]
        taken = {key for key, active in screen.active_bindings.items() if active.node is screen}
        everywhere = [c for c in COMMANDS.values() if c.owner == "app" and c.key not in taken]
        return {
            "On this screen": here,
            "On every screen": [
                _AT_THE_PROMPT[-1],
                *((c.key_name, "", c.help) for c in everywhere),
            ],
        }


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


def _name(binding: Binding) -> str:
    """In words, where Textual's own name for the key would be a symbol."""
    character = key_to_character(binding.key) or ""
    return character if character.strip() and character.isprintable() else binding.key.title()


def _help(canvas: Canvas) -> Figure:
    groups: dict[str, Sequence[Row]] = {"At the prompt": _AT_THE_PROMPT}
    for title, commands in GROUPS.items():
        groups[title] = [(command.key_name, command.usage, command.help) for command in commands]
    reading = (
        f"In a plot, {DEV_MARK} is a score on the dev pairs and {NOT_FINITE} is a loss that was "
        "not finite. In a map, each row is a word written, shaded by how much the model looked "
        "at each source word:"
    )
    notes = stacked(Text("Reading the screen", "bold"), canvas.wrapped(reading), legend(canvas))
    return stacked(_keys(groups, canvas), notes, gap=1)


def _keys(groups: dict[str, Sequence[Row]], canvas: Canvas) -> Figure:
    columns = list(zip(*(row for rows in groups.values() for row in rows), strict=True))
    key_width, usage_width = (widest(column) + 2 * any(column) for column in columns[:2])

    def entry(key: str, usage: str, purpose: str) -> Part:
        lead = Text.assemble(
            (key.ljust(key_width), canvas.tone("primary")), usage.ljust(usage_width)
        )
        if canvas.width - lead.cell_len >= 24:
            return canvas.wrapped(purpose, lead, "dim" * bool(usage_width))
        return [lead, canvas.wrapped(purpose, "  ", "dim")]

    parts = (
        [Text(title, "bold"), *(entry(*row) for row in rows)] for title, rows in groups.items()
    )
    return stacked(*parts, gap=1)
