"""`attentui lessons`: open the classroom, or copy its text out for editing."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from engine.errors import UserError
from tui.cli.common import Ascii, Langs, RunsDir, say
from tui.cli.workbench import find_models, open_on


def lessons(
    name: Annotated[
        str | None,
        Argument(metavar="[MODEL]", help="A model to teach from. Else the newest run, if any."),
    ] = None,
    langs: Langs = None,
    source: Annotated[
        Path | None,
        Option("--from", metavar="FOLDER", help="Your own lesson text. Else $ATTENTUI_LESSONS."),
    ] = None,
    copy_to: Annotated[
        Path | None, Option(metavar="FOLDER", help="Copy the lessons' Markdown there, to edit.")
    ] = None,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Lessons on Transformers, with figures from a live model."""
    import shlex

    from tui.screens.lessons.texts import FILES, FOLDER_VARIABLE, copy_lessons, teachers_folder

    if copy_to:
        copied = copy_lessons(copy_to.expanduser())
        kept = f", and left the {len(FILES) - len(copied)} already there" * (copied != FILES)
        say(f"Copied {len(copied)} of {len(FILES)} lessons to {copy_to}{kept}.")
        say(f"Edit them, then: attentui lessons --from {shlex.quote(str(copy_to))}")
        return
    if source:
        os.environ[FOLDER_VARIABLE] = str(source)
    if (folder := teachers_folder()) and not any((folder / name).is_file() for name in FILES):
        raise UserError(
            f"{folder} has no lesson file, such as {FILES[1]}. "
            "Make them with `attentui lessons --copy-to FOLDER`."
        )
    runs, model = find_models([name] if name else [], langs, runs_dir)
    open_on(runs, runs_dir, ascii_only, start="lessons", model=model)
