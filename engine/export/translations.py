"""Translations as plain text: a line for each sentence, and a column for each model."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from engine.errors import UserError
from engine.system.files import explaining_os_errors, replacing


def check_destination(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse before the wait for translations. An input may be a folder, with all that it holds."""
    if str(out) == "-" or (out.exists() and not out.is_file()):
        raise UserError(f"{out} is a folder, a pipe or a terminal. Give --out a file name.")
    for path in filter(Path.exists, inputs if out.exists() else ()):
        if out.samefile(path):
            raise UserError(f"{out} is an input, and would be lost. Give --out a new name.")
        if any(
            path.samefile(folder) for folder in (*out.absolute().parents, *out.resolve().parents)
        ):
            raise UserError(f"{out} is a file of the input {path.name}. Give --out a new name.")
    with explaining_os_errors(f"Cannot write {out}", "Choose another --out."):
        out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out if out.exists() else out.parent, os.W_OK):
        raise UserError(f"Cannot write {out}: Permission denied. Choose another --out.")


def write(systems: Sequence[Sequence[str]], out: Path) -> None:
    """Tabs part the columns, which is how the sacrebleu command reads several systems."""
    rows = zip(*systems, strict=True)
    text = "".join("\t".join(cell.replace("\t", " ") for cell in row) + "\n" for row in rows)
    with (
        explaining_os_errors(f"Cannot write {out}", "Choose another --out."),
        replacing(out.resolve()) as scratch,
    ):
        scratch.write_text(text, "utf-8")
