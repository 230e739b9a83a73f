"""`attentui runs`, `pause`, `stop` and `delete`."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.errors import UserError
from tui.cli.common import Json, RunOrSweep, RunsDir, say, say_json, say_table, show_progress, warn
from tui.safe_text import printable

if TYPE_CHECKING:
    from engine.runs import Run, Status
    from engine.runs.sweeps import Sweep

_COLUMNS = ("name", "state", "step", "best dev BLEU", "arch", "corpus")
_LIVE = ("queued", "preparing", "training", "paused")
_SCORES = ("loss", "dev_loss", "dev_bleu", "best_dev_loss", "best_dev_bleu")
_PATIENCE = 30.0  # seconds


def runs(as_json: Json = False, runs_dir: RunsDir = None) -> None:
    """List the runs in the runs folder."""
    from engine.runs import list_runs
    from engine.runs.cache import prune_cache
    from engine.runs.sweeps import list_sweeps
    from engine.system.paths import runs_folder

    prune_cache()  # a run's folder may have been removed by hand
    found = [_summary(run) for run in list_runs(runs_dir)]
    if as_json:
        say_json(found, indent=2)
    elif found:
        _print_table(found)
        for sweep in list_sweeps(runs_dir):
            with suppress(UserError):
                if (status := sweep.status()).state != "finished":
                    warn(f"The sweep {_standing(sweep)} {status.message}".rstrip())
    else:
        warn(f"No runs in {runs_folder(runs_dir)}. `attentui demo` starts two.")


def pause(name: RunOrSweep, runs_dir: RunsDir = None) -> None:
    """Save a run, or a sweep's runs, and let it wait, using no CPU."""
    from engine.runs import control, open_run, sweep_control
    from engine.runs.sweeps import find_sweep

    if sweep := find_sweep(name, runs_dir):
        sweep_control.pause(sweep)
        _report_sweep(sweep, "preparing", "training")
    else:
        control.pause(run := open_run(name, runs_dir))
        _report(run, wait_while(run, "preparing", "training"), "paused")


def stop(name: RunOrSweep, runs_dir: RunsDir = None) -> None:
    """Save a run, or a sweep's runs, and end its worker."""
    from engine.runs import control, open_run, sweep_control
    from engine.runs.sweeps import find_sweep

    if sweep := find_sweep(name, runs_dir):
        sweep_control.stop(sweep)
        _report_sweep(sweep, *_LIVE)
    else:
        control.stop(run := open_run(name, runs_dir))
        _report(run, wait_while(run, *_LIVE), "stopped")


def delete(
    name: RunOrSweep,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    runs_dir: RunsDir = None,
) -> None:
    """Remove a run's folder, or a sweep with all of its runs, stopping it first."""
    from engine.runs import control, open_run, sweep_control
    from engine.runs.sweeps import Sweep, find_sweep

    found = find_sweep(name, runs_dir) or open_run(name, runs_dir)
    what = str(found.path)
    if isinstance(found, Sweep):
        what += f" and its {len(found.runs())} runs"
    if not yes and sys.stdin.isatty():
        typer.confirm(printable(f"Delete {what} for good?"), abort=True, err=True)
    if isinstance(found, Sweep):
        sweep_control.delete(found)
    else:
        control.delete(found)
    say(f"Deleted {what}.")


def wait_while(run: "Run", *states: str, patience: float = _PATIENCE) -> "Status":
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


def _report_sweep(sweep: "Sweep", *states: str) -> None:
    deadline = time.monotonic() + _PATIENCE
    for run in (*sweep.runs(), sweep.supervisor):
        wait_while(run, *states, patience=deadline - time.monotonic())
    say(_standing(sweep))


def _standing(sweep: "Sweep") -> str:
    from tui.render.status import tally

    return f"{sweep.name} is {sweep.status().state}: {tally(r.status() for r in sweep.runs())}."


def _summary(run: "Run") -> dict[str, Any]:
    summary: dict[str, Any] = {"name": run.name, "state": "unreadable", "step": 0, "pid": None}
    summary |= {"path": str(run.path), "arch": None, "corpus": None, "notes": []}
    summary |= {"sweep": None, "settings": {}, "seconds": None, **dict.fromkeys(_SCORES)}
    try:
        sweep, status, corpus = run.manifest().sweep, run.status(), run.corpus()
        return summary | {
            "state": status.state,
            "step": status.step,
            "pid": status.pid,
            "arch": run.settings().get("arch"),
            "corpus": corpus and corpus.name,
            "sweep": sweep,
            "settings": run.settings(),
            "seconds": status.seconds,
            **{name: getattr(status, name) for name in _SCORES},
            "message": status.message,
            "notes": corpus.notes if corpus else [],
        }
    except (UserError, OSError) as error:
        return summary | {"message": str(error)}


def _print_table(found: list[dict[str, Any]]) -> None:
    keys = [column.lower().replace(" ", "_") for column in _COLUMNS]
    rows = [[_cell(run[key]) for key in keys] for run in found]
    say_table([list(_COLUMNS), *rows])
    for run in found:
        if run["state"] in ("failed", "unreadable"):
            warn(f"{run['name']}: {run['message']}")
    if noted := ", ".join(run["name"] for run in found if run["notes"]):
        warn(f"Warnings about the corpus of {noted}: see `attentui attach`, or `runs --json`.")


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)
