"""Everything that the workbench can be asked to do: each row is a key, a /command and a
palette entry, and a line of the help."""

import difflib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from textual.binding import Binding

from engine.errors import UserError


class Command(NamedTuple):
    name: str  # typed as /name, and carried out by its owner's do_name
    key: str
    help: str
    owner: Literal["app", "main", "repl"]  # the app's commands work on every screen
    argument: str = ""  # what may follow the name
    footer: str = ""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.argument}".rstrip()

    @property
    def key_name(self) -> str:
        return self.key.title()

    def binding(self, on_main_screen: bool) -> Binding:
        """On the main screen these keys outrank the prompt's. Others may rebind F and Ctrl keys."""
        return Binding(
            self.key,
            f"app.perform('{self.name}')",
            self.footer or self.help,
            show=on_main_screen and bool(self.footer),
            key_display=self.key_name.replace("Ctrl+", "^"),
            priority=on_main_screen or self.name == "quit" or self.key.startswith("alt+"),
        )


GROUPS = {
    "Screens": (
        Command("help", "f1", "Keys and commands", "app", footer="Help"),
        Command("new", "f2", "Set up and start a run", "app", footer="New run"),
        Command("runs", "f3", "List, compare and open runs", "app", footer="Runs"),
        Command("attention", "f4", "Explore the last sentence", "app", "[TEXT]", "Attention"),
        Command("lessons", "f5", "Lessons on the live model", "app", footer="Lessons"),
        Command("exercises", "alt+e", "Write the Transformer's parts yourself", "app", "[FOLDER]"),
        Command("timeline", "f6", "Step back through the pinned sentences", "app", "", "Timeline"),
        Command("gradients", "f7", "Each layer's gradient norm", "main"),
        Command("experiment", "f8", "The warmup or ablation experiment", "app", "[NAME]"),
        Command("replay", "f9", "Replay the run, sped up", "app"),
        Command("sweep", "f10", "A sweep's table and curves", "app", "[NAME]"),
    ),
    "Training": (
        Command("demo", "ctrl+t", "Train FG and PreLN on the synthetic demo", "main"),
        Command("pause", "alt+p", "Pause the run", "main", "[all]"),
        Command("resume", "alt+r", "Resume it, or give it more time", "main", "[all|MINUTES]"),
        Command("stop", "alt+s", "Save and stop it", "main", "[all]"),
        Command("delete", "alt+x", "Delete it, after asking", "main"),
    ),
    "Translating": (
        Command("model", "ctrl+n", "The next model, or a named one", "main", "[MODEL]"),
        Command("open", "ctrl+o", "Choose a model, or download one", "main"),
        Command("langs", "alt+d", "A multilingual model's direction", "main", "[XX-YY]"),
        Command("beam", "alt+w", "The beam's width", "repl", "[N]"),
        Command("layer", "alt+l", "The decoder layer that is mapped", "repl", "[N|auto]"),
        Command("head", "alt+h", "The head that is mapped", "repl", "[N|mean]"),
        Command("pin", "alt+i", "Retranslate it at each evaluation", "repl", "[TEXT]"),
        Command("unpin", "alt+u", "Unpin a sentence", "repl", "[TEXT|N]"),
        Command("save", "ctrl+s", "Save the last map", "repl", "[txt|svg]"),
        Command("clear", "ctrl+l", "Clear the translations", "repl"),
    ),
    "View": (
        Command("log", "alt+g", "Logarithmic or linear loss", "app"),
        Command("smooth", "alt+m", "Smoothed or raw loss", "app"),
        Command("axis", "alt+a", "Curves against steps or time", "app"),
        Command("zoom", "ctrl+f", "Fill the screen with a pane", "app", "[PANE]"),
        Command("theme", "alt+t", "Dark, light or high contrast", "app", "[NAME]"),
        Command("screenshot", "alt+c", "Save the screen", "app", "[svg|txt]"),
        Command("quit", "ctrl+q", "Leave; training goes on", "app", footer="Quit"),
    ),
}

COMMANDS = {command.name: command for group in GROUPS.values() for command in group}


def completions(start: str) -> list[Command]:
    return [command for name, command in COMMANDS.items() if name.startswith(start.lower())]


def parse(line: str) -> tuple[Command, str]:
    """The command and argument of a line such as "/beam 2". A name may be cut short."""
    name, _, argument = line.removeprefix("/").strip().partition(" ")
    found = completions(name or "help")
    if len(found) != 1:
        near = [c.name for c in found] or difflib.get_close_matches(name, COMMANDS, n=1)
        remedy = f"Did you mean /{' or /'.join(near)}?" if near else "/help lists them."
        raise UserError(f"There is no command /{name[:30]}. {remedy}")
    if argument and not found[0].argument:
        raise UserError(f"/{found[0].name} takes nothing after it.")
    return found[0], argument.strip()


def one_of[Choice: str](argument: str, choices: Sequence[Choice], command: str) -> Choice:
    """The choice that `argument` begins; the first, if it is empty."""
    for choice in choices:
        if choice.startswith(argument.lower()):
            return choice
    raise UserError(f"/{command} takes {', '.join(choices[:-1])} or {choices[-1]}.")
