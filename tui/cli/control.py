"""`attentui runs`, `pause`, `stop` and `delete`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.errors import UserError
from tui.cli.common import Json, RunName, RunsDir, say, say_json, show_progress, warn
from tui.safe_text import printable

if TYPE_CHECKING:
    from engine.runs import Run, Status

_COLUMNS = ("name", "state", "step", "dev BLEU", "arch", "corpus")


def runs(as_json: Json = False, runs_dir: RunsDir = None) -> None:
    """List the runs in the runs folder."""
    from engine.runs import list_runs
    from engine.runs.cache import prune_cache
    from engine.system.paths import runs_folder

    prune_cache()  # a run's folder may have been removed by hand
    found = [_summary(run) for run in list_runs(runs_dir)]
    if as_json:
        say_json(found, indent=2)
    elif found:
        _print_table(found)
    else:
        warn(f"No runs in {runs_folder(runs_dir)}. `attentui demo` starts two.")


def pause(name: RunName, runs_dir: RunsDir = None) -> None:
    """Save a run and let it wait, using no CPU."""
    import engine.runs

    run = engine.runs.open_run(name, runs_dir)
    engine.runs.pause(run)
    _report(run, wait_while(run, "preparing", "training"), "paused")


def stop(name: RunName, runs_dir: RunsDir = None) -> None:
    """Save a run and end its worker."""
    import engine.runs

    run = engine.runs.open_run(name, runs_dir)
    engine.runs.stop(run)
    _report(run, wait_while(run, "preparing", "training", "paused"), "stopped")


def delete(
    name: RunName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    runs_dir: RunsDir = None,
) -> None:
    """Remove a run's folder, stopping it first."""
    import engine.runs

    run = engine.runs.open_run(name, runs_dir)
    if not yes and sys.stdin.isatty():
        typer.confirm(printable(f"Delete {run.path} for good?"), abort=True, err=True)
    engine.runs.delete(run)
    say(f"Deleted {run.path}.")


def wait_while(run: "Run", *states: str, patience: float = 30.0) -> "Status":
    """The run's status once it has left these states, and an ended worker has let go of it."""
    deadline = time.monotonic() + patience
    while True:
        status = run.status()
        leaving = not status.live and status.pid is not None
        if not (status.state in states or leaving) or time.monotonic() > deadline:
            show_progress("", None)
            return status
        if status.state == "preparing":
            show_progress(status.message, status.progress)
        time.sleep(0.05)


def _report(run: "Run", status: "Status", wanted: str) -> None:
    if status.state in ("failed", "dead"):
        raise UserError(status.message)
    if status.state in (wanted, "finished", "stopped"):
        say(f"{run.name} {status.state} at step {status.step}.")
    else:
        say(f"{run.name} is still {status.state}, and will be {wanted} as soon as it can be.")


def _summary(run: "Run") -> dict[str, Any]:
    summary: dict[str, Any] = {"name": run.name, "state": "unreadable", "step": 0, "pid": None}
    summary |= {"path": str(run.path), "arch": None, "corpus": None, "dev_bleu": None, "notes": []}
    try:
        run.manifest()
        status, corpus = run.status(), run.corpus()
        return summary | {
            "state": status.state,
            "step": status.step,
            "pid": status.pid,
            "arch": run.settings().get("arch"),
            "corpus": corpus and corpus.name,
            "dev_bleu": status.dev_bleu,
            "message": status.message,
            "notes": corpus.notes if corpus else [],
        }
    except (UserError, OSError) as error:
        return summary | {"message": str(error)}


def _print_table(found: list[dict[str, Any]]) -> None:
    from rich.cells import cell_len, set_cell_size

    keys = [column.lower().replace(" ", "_") for column in _COLUMNS]
    rows = [list(_COLUMNS)]
    rows += [
        ["-" if run[key] is None else printable(str(run[key])) for key in keys] for run in found
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(set_cell_size, row, widths)).rstrip())
    sys.stdout.flush()
    for run in found:
        if run["state"] in ("failed", "unreadable"):
            warn(f"{run['name']}: {run['message']}")
    if noted := ", ".join(run["name"] for run in found if run["notes"]):
        warn(f"Warnings about the corpus of {noted}: see `attentui attach`, or `runs --json`.")
