"""Save a figure or a screenshot in the current folder, never over another file."""

import io
import itertools
import re
from pathlib import Path
from typing import Any, Literal

from rich.console import Console
from textual.app import App

from tui.render.figure import Figure
from tui.safe_text import printable

Kind = Literal["txt", "svg"]
KINDS: tuple[Kind, ...] = ("txt", "svg")


def save_figure(app: App[Any], figure: Figure, stem: str, kind: Kind) -> None:
    content = "".join(f"{line.plain.rstrip()}\n" for line in figure.lines)
    if kind == "svg":
        width = max(20, figure.width)
        console = Console(file=io.StringIO(), record=True, width=width, color_system="truecolor")
        console.print(figure.text)
        content = console.export_svg(title=printable(stem), theme=app.ansi_theme)
    save(app, content, stem, kind)


def save(app: App[Any], content: str, stem: str, kind: Kind) -> None:
    """Write the first free name of stem.kind, stem-2.kind and so on, and notify the user."""
    stem = re.sub(r"\W+", "-", stem).strip("-")[:50] or "attentui"
    for name in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
        try:
            with (path := Path.cwd() / f"{name}.{kind}").open("x", encoding="utf-8") as file:
                file.write(content)
        except FileExistsError:
            continue
        except OSError as error:
            cause = f"Cannot save in the current folder: {error.strerror}."
            app.notify(f"{cause} Start attentui in another.", severity="error", markup=False)
        else:
            app.notify(printable(f"Saved {path}"), markup=False)
        return
