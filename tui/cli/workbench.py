"""The commands that open the workbench."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from engine.errors import UserError
from tui.cli.common import Ascii, Assignments, Epochs, Langs, Minutes, RunsDir, Steps, given
from tui.cli.terminal import is_interactive

if TYPE_CHECKING:
    from engine.runs import Run
    from engine.runs.sweeps import Sweep
    from tui.app import Start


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
        list[str] | None,
        Argument(
            metavar="[MODEL]...", help="Runs or a sweep to watch, or a model to translate with."
        ),
    ] = None,
    langs: Langs = None,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Open the workbench on these runs, a sweep or a model, or on the newest run."""
    from engine.runs import list_runs, live_runs
    from engine.runs.registry import is_live
    from engine.runs.sweeps import find_sweep
    from engine.system.paths import runs_folder

    if names and len(names) == 1 and not langs and (sweep := find_sweep(names[0], runs_dir)):
        open_sweep(sweep, runs_dir, ascii_only)
        return
    runs, model = find_models(names or [], langs, runs_dir)
    if not names:
        here = list_runs(runs_dir)
        live_here = [run for run in here if is_live(run)]
        runs = live_here or (here[-1:] if runs_dir else []) or live_runs() or here[-1:]
    if not runs and not model:
        raise UserError(
            f"Nothing is training, and there are no runs in {runs_folder(runs_dir)}. "
            "Start one with `attentui demo` or `attentui train`."
        )
    open_on(runs, runs_dir, ascii_only, "main" if names else "newest", model)


def find_models(
    names: Sequence[str], langs: str | None, runs_dir: Path | None
) -> tuple[list["Run"], str | None]:
    """The runs among these, and what to translate with, unless that is just the last run."""
    from engine.analysis.live_model import lasting_name, with_direction
    from engine.runs import Run
    from engine.runs.registry import find_model

    found = {name: find_model(name, runs_dir) for name in names}
    runs = list(dict.fromkeys(each for each in found.values() if isinstance(each, Run)))
    others = [name for name, each in found.items() if not isinstance(each, Run)]
    if len(others) > 1:
        raise UserError(f"{others[0]} and {others[1]} are not runs. Name one; /model opens more.")
    if langs and not names:
        raise UserError("--langs is the direction of a model. Name the model too.")
    if not others and not langs:
        return runs, None
    name = (others or names)[-1]
    if isinstance(file := found[name], Path):
        from engine.model.file import HeldFile

        HeldFile(file)  # refuses what is not a model, without the wait for torch
    return runs, with_direction(lasting_name(name, found[name]), langs)


def open_on(
    runs: Sequence["Run"],
    runs_dir: Path | None,
    ascii_only: bool,
    start: "Start" = "main",
    model: str | None = None,
) -> None:
    require_terminal("Over SSH use `ssh -t`; `attentui --help` lists the commands that need none.")
    from tui.app import open_workbench

    open_workbench(runs, runs_dir=runs_dir, ascii_only=ascii_only, start=start, model=model)


def open_sweep(sweep: "Sweep", runs_dir: Path | None, ascii_only: bool) -> None:
    if not (runs := sweep.runs()):
        raise UserError(f"The runs of {sweep.name} are no longer beside it in {sweep.path.parent}.")
    open_on(runs, runs_dir, ascii_only, start="sweep")


def require_terminal(remedy: str) -> None:
    if not is_interactive():
        raise UserError(f"The workbench needs a terminal. {remedy}")
