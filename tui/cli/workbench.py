"""The commands that open the workbench."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument

from engine.errors import UserError
from tui.cli.common import Ascii, Assignments, Epochs, Minutes, RunsDir, Steps, given
from tui.cli.terminal import is_interactive

if TYPE_CHECKING:
    from engine.runs import Run


def demo(
    minutes: Minutes = None,
    epochs: Epochs = None,
    steps: Steps = None,
    assignments: Assignments = None,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Watch FG and PreLN learn the synthetic demo corpus."""
    from engine.config.parsing import from_assignments, merged
    from engine.experiments import start_demo

    require_terminal("`attentui train --data demo` trains without one.")
    budget = given(minutes=minutes, epochs=epochs, steps=steps)
    runs = start_demo(merged(budget, from_assignments(assignments or [])), runs_dir)
    open_on(runs, runs_dir, ascii_only)


def attach(
    names: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Runs' names or paths.")
    ] = None,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Open the workbench on these runs, or on the newest."""
    from engine.runs import list_runs, live_runs, open_run
    from engine.system.paths import runs_folder

    runs = list(dict.fromkeys(open_run(name, runs_dir) for name in names or []))
    if not runs:
        here = list_runs(runs_dir)
        live_here = [run for run in here if run.pid() is not None]
        runs = live_here or (here[-1:] if runs_dir else []) or live_runs() or here[-1:]
    if not runs:
        raise UserError(
            f"Nothing is training, and there are no runs in {runs_folder(runs_dir)}. "
            "Start one with `attentui demo` or `attentui train`."
        )
    open_on(runs, runs_dir, ascii_only)


def open_on(
    runs: Sequence["Run"],
    runs_dir: Path | None,
    ascii_only: bool,
    start: Literal["main", "lessons", "experiment"] = "main",
) -> None:
    require_terminal("Over SSH use `ssh -t`; `attentui --help` lists the commands that need none.")
    from tui.app import open_workbench

    open_workbench(runs, runs_dir=runs_dir, ascii_only=ascii_only, start=start)


def require_terminal(remedy: str) -> None:
    if not is_interactive():
        raise UserError(f"The workbench needs a terminal. {remedy}")
