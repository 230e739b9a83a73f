"""`attentui doctor`: the engine's findings, and the terminal's."""

import os
import shutil
import textwrap
from typing import TYPE_CHECKING

from tui.cli import terminal
from tui.cli.common import Ascii, Json, RunsDir, say, say_json

if TYPE_CHECKING:
    from engine.system.doctor import Finding

_ROOMY = os.terminal_size((80, 24))
_COLOURS = {"standard": "16 colours", "256": "256 colours", "truecolor": "true colour"}


def doctor(as_json: Json = False, runs_dir: RunsDir = None, ascii_only: Ascii = False) -> None:
    """Check the device, precision, threads and terminal."""
    from engine.system.doctor import examine

    findings = [*examine(runs_dir), *_terminal_findings(ascii_only)]
    if as_json:
        say_json([finding._asdict() for finding in findings], indent=2)
        return
    margin = max(len(finding.subject) for finding in findings) + 2
    for subject, found, remedy in findings:
        say(f"{subject:<{margin}}{found}")
        advice, *commands = (remedy or "").split("\n")
        for line in textwrap.wrap(advice, _ROOMY.columns - margin - 3, break_on_hyphens=False):
            say(f"{'':<{margin}}! {line}")
        for command in commands:  # whole, so that it can be copied
            say(command)
    if not any(finding.remedy for finding in findings):
        say("No problems found.")


def _terminal_findings(ascii_only: bool) -> list["Finding"]:
    from rich.console import Console

    from engine.system.doctor import Finding

    if not terminal.is_interactive():
        return [Finding("Terminal", "none, so commands print plain UTF-8 lines")]
    size, console, encoding = shutil.get_terminal_size(), Console(), terminal.encoding()
    colours = _COLOURS.get("" if console.no_color else console.color_system or "", "no colour")
    cramped = size.columns < _ROOMY.columns or size.lines < _ROOMY.lines
    return [
        Finding(
            "Terminal",
            f"{os.environ.get('TERM', 'TERM unset')}, {size.columns}x{size.lines}, {colours}",
            "The workbench shows more in a window of 80x24 or larger." if cramped else None,
        ),
        Finding(
            "Drawing",
            f"{'ASCII' if ascii_only else 'Unicode'}, with text in {encoding}",
            None if encoding == "utf-8" else "If the terminal can show UTF-8, set LANG=C.UTF-8.",
        ),
    ]
