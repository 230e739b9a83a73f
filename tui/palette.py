"""The command palette's entries: what can be done on the screen that it was opened over."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from textual.app import SystemCommand
from textual.command import CommandPalette
from textual.screen import Screen

from tui.commands import COMMANDS
from tui.screens.brisk import Brisk

if TYPE_CHECKING:
    from tui.app import Workbench


class Palette(Brisk, CommandPalette):
    """Textual's palette, opening as briskly as the other screens."""


def entries(app: "Workbench", screen: Screen[object]) -> Iterator[SystemCommand]:
    if screen is not app.main:
        for node, binding, enabled, _ in screen.active_bindings.values():
            if node is screen and enabled and binding.description:
                action = partial(app.run_action, binding.action, screen)
                yield SystemCommand(binding.description, app.get_key_display(binding), action)
    for command in COMMANDS.values():
        if screen is app.main or command.owner == "app":
            title = f"{command.name.capitalize()}: {command.help}"
            action = partial(app.run_action, f"perform('{command.name}')")
            yield SystemCommand(title, f"{command.key_name}  {command.usage}", action)
