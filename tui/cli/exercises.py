"""`attentui exercises`: make, open or mark a student's folder, or train the model in it."""

import os
import shlex
import textwrap
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from engine.errors import UserError
from tui.cli.common import Ascii, Assignments, Json, RunsDir, progress_bar, say, say_json, warn
from tui.cli.terminal import is_interactive

if TYPE_CHECKING:
    from engine.exercises.checker import Checker, Verdict
    from engine.exercises.folder import Folder


def exercises(
    path: Annotated[Path, Argument(metavar="DIR", help="The student's folder.")],
    check: Annotated[bool, Option("--check", help="Mark it; status 1 unless all pass.")] = False,
    as_json: Json = False,
    train: Annotated[bool, Option("--train", help="Train a model made of its code.")] = False,
    assignments: Assignments = None,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Write the Transformer's parts, and see a trained model translate through them.

    Makes the folder if it is new. A file that is there already is never changed.
    """
    from engine.exercises.checker import Checker
    from engine.exercises.folder import Folder

    if check and train:
        raise UserError("--check marks a folder, and --train trains its model. Choose one.")
    if as_json and not check:
        raise UserError("--json goes with --check.")
    if assignments and not train:
        raise UserError("--set goes with --train.")
    folder, command = Folder(path), f"attentui exercises {shlex.quote(str(path))}"
    if not (check or train):
        _open(folder, command, runs_dir, ascii_only)
        return
    if not folder.path.is_dir():
        raise UserError(f"There is no folder {path}. Check the name, or make it: {command}")
    with closing(Checker()) as checker:
        if train:
            _train(folder, checker, assignments or [], runs_dir)
            return
        verdicts = _marked(folder, checker)
    _report(verdicts, as_json)
    if not all(verdict.passed for verdict in verdicts.values()):
        raise typer.Exit(1)


def _open(folder: "Folder", command: str, runs_dir: Path | None, ascii_only: bool) -> None:
    from engine.exercises.folder import EXERCISES, FOLDER_VARIABLE

    written = folder.fill()
    if is_interactive():
        from tui.app import open_workbench

        os.environ[FOLDER_VARIABLE] = str(folder.path)
        open_workbench(runs_dir=runs_dir, ascii_only=ascii_only, start="exercises")
        return
    kept = len(EXERCISES) - len(written)
    left = f", and left the {kept} already there" * bool(kept)
    say(f"Put {len(written)} of {len(EXERCISES)} exercises in {folder.path}{left}.")
    warn(f"In a terminal, this command checks them as you save. Without one: {command} --check")


def _marked(folder: "Folder", checker: "Checker") -> dict[str, "Verdict"]:
    from engine.exercises.folder import EXERCISES

    verdicts: dict[str, Verdict] = {}
    with progress_bar() as progress:
        for name in EXERCISES:
            progress(f"Checking {name}", len(verdicts), len(EXERCISES))
            verdicts[name] = checker.check(folder, name)
    return verdicts


def _report(verdicts: dict[str, "Verdict"], as_json: bool) -> None:
    if as_json:
        marks = [{"name": n, "passed": v.passed, "message": v.message} for n, v in verdicts.items()]
        say_json(marks, indent=2)
        return
    for name, verdict in verdicts.items():
        say(f"{'pass' if verdict.passed else 'FAIL'}  {name}")
        for line in [] if verdict.passed else verdict.message.split("\n"):
            for part in textwrap.wrap(line, 74):
                say(f"      {part}")
    say(f"{sum(verdict.passed for verdict in verdicts.values())} of {len(verdicts)} pass.")


def _train(
    folder: "Folder", checker: "Checker", assignments: list[str], runs_dir: Path | None
) -> None:
    from engine.config.parsing import from_assignments
    from engine.exercises.own_model import create_own_run
    from engine.runs import delete
    from tui.cli.foreground import train_here

    settings = from_assignments(assignments)
    run = create_own_run(_marked(folder, checker), settings, runs_dir)
    try:
        train_here(run)
    except UserError:
        if run.never_began():
            delete(run)
        raise
    say("With your own greedy search:")
    for sentence in run.pins() or []:
        preview = checker.translate(str(run.path), sentence)
        if preview.error:
            raise UserError(preview.error)
        say(f"  {sentence} => {preview.translation}")
    progress = folder.progress()
    progress.run = str(run.path)
    folder.keep(progress)
