"""Save a drawing beside the user's other files, never over one."""

import io
import itertools
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from engine.errors import UserError

Kind = Literal["txt", "svg"]
KINDS: tuple[Kind, ...] = ("txt", "svg")


def exported(text: Text, kind: Kind, title: str, theme: TerminalTheme) -> str:
    if kind == "txt":
        return "".join(f"{line.rstrip()}\n" for line in text.plain.split("\n"))
    width = max(20, *(line.cell_len for line in text.split("\n", allow_blank=True)))
    console = Console(file=io.StringIO(), record=True, width=width, color_system="truecolor")
    console.print(text)
    return console.export_svg(title=title, theme=theme)


def write_new(content: str, stem: str, kind: Kind) -> Path:
    """Write the first of stem.kind, stem-2.kind and so on that is free in the current folder."""
    stem = re.sub(r"\W+", "-", stem).strip("-")[:50] or "attentui"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    try:
        while True:
            path = Path.cwd() / f"{next(names)}.{kind}"
            with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
                file.write(content)
                return path
    except OSError as error:
        raise UserError(
            f"Cannot save in the current folder: {error.strerror}. Start attentui in another."
        ) from error
