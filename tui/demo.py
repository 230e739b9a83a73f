"""FG and PreLN side by side on the synthetic demo corpus."""

from pathlib import Path

from engine.config.parsing import merged
from engine.config.schema import Settings
from engine.runs import Run, create_run, launch, list_runs
from engine.system.machine import usable_cores

_MINUTES = 2.0
_STEMS = {"demo-fg": "fg", "demo-preln": "preln"}


def start_demo(runs_dir: Path | None, settings: Settings | None = None) -> list[Run]:
    """The pair of demo runs that is live, or else a new pair."""
    demos = {run: number for run in list_runs(runs_dir) if (number := _number(run))}
    if live := [number for run, number in demos.items() if run.pid() is not None]:
        return [run for run, number in demos.items() if number == live[-1]]
    defaults = {"data": "demo", "minutes": _MINUTES, "threads": max(1, usable_cores() // 2)}
    shared, fresh = merged(defaults, settings or {}), 1 + max(demos.values(), default=0)
    runs = [
        create_run(shared | {"arch": arch}, f"{stem}-{fresh}", runs_dir)
        for stem, arch in _STEMS.items()
    ]
    for run in runs:
        launch(run)
    return runs


def _number(run: Run) -> int | None:
    stem, _, number = run.name.rpartition("-")
    return int(number) if stem in _STEMS and number.isdecimal() else None
