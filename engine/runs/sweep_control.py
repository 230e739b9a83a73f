"""Start, pause, stop, resume and delete sweeps, from outside their supervisors."""

import itertools
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from engine.config.parsing import merged
from engine.config.schema import BUDGETS, Settings
from engine.errors import UserError
from engine.runs import control, locks
from engine.runs.folder import Request, Run
from engine.runs.grid import Arm
from engine.runs.records import STARTING, SWEEP_FILE, State, Status
from engine.runs.registry import LONGEST_NAME, check_name, create_run, making_folders
from engine.runs.sweeps import Member, Sweep, SweepManifest
from engine.system.files import write_json
from engine.system.paths import runs_folder
from engine.system.versions import FORMAT


def start(
    arms: Sequence[Arm],
    settings: Settings,
    seeds: Sequence[int],
    name: str | None = None,
    runs_dir: str | Path | None = None,
    *,
    jobs: int | None = None,
    experiment: str | None = None,
    pins: Sequence[str] = (),
    planned: bool = False,
) -> Sweep:
    """Queue a run for each arm and seed, under a detached supervisor; or, if one is refused, none.

    Without a name it takes the next free number. An experiment's runs are ARM-N, as in fg-cold-1.
    `planned` says that `settings` and `jobs` leave nothing to choose, so the runs start at once.
    """
    folder = runs_folder(runs_dir)
    if name is not None:
        check_name(name)
    for number in itertools.count(1):
        sweep = Sweep(folder.resolve() / (name or f"{experiment or 'sweep'}-{number}"))
        before, after = ("", str(number)) if experiment else (sweep.name, "")
        members = _members(arms, seeds, before, after)
        paths = [sweep.path, *(folder / member.name for member in members)]
        taken = next((path.name for path in paths if path.exists()), None)
        if not taken:
            break
        if name:
            raise UserError(f"The name {taken} is taken in {folder}. Choose another, or resume it.")
    varied = {setting for arm in arms for setting in arm.settings}
    replaced = varied | set(BUDGETS if varied.intersection(BUDGETS) else ())
    shared = {setting: value for setting, value in settings.items() if setting not in replaced}
    with making_folders(folder), ExitStack() as undo:
        sweep.path.mkdir(parents=True)
        undo.callback(shutil.rmtree, sweep.path)
        for member in members:
            own = shared | member.values | {"seed": member.seed}
            run = create_run(own, member.name, runs_dir, sweep.name)
            undo.callback(shutil.rmtree, run.path)
            if pins:
                run.set_pins(list(pins))
        manifest = SweepManifest(FORMAT, time.time(), shared, members, jobs, experiment, planned)
        write_json(sweep.path / SWEEP_FILE, manifest)
        _enqueue(sweep, sweep.runs(), plan_first=not planned)
        undo.pop_all()
    return sweep


def _members(arms: Sequence[Arm], seeds: Sequence[int], before: str, after: str) -> list[Member]:
    """Arms whose names are too long for a folder, or alike, are numbered instead."""
    for names in ([arm.name for arm in arms], [str(n + 1) for n in range(len(arms))]):
        members = []
        for (name, arm), seed in itertools.product(zip(names, arms, strict=True), seeds):
            parts = before, name, f"s{seed}" if len(seeds) > 1 or not name else "", after
            members.append(Member("-".join(filter(None, parts)), arm.label, arm.settings, seed))
        folders = {member.name.casefold() for member in members}
        if len(folders) == len(members) and max(map(len, folders)) <= LONGEST_NAME:
            return members
    raise UserError(f"Its runs' names would be over {LONGEST_NAME} characters. Shorten {before}.")


def pause(sweep: Sweep) -> None:
    """Pause the runs that are training, and start no more."""
    _ask(sweep, "pause")


def stop(sweep: Sweep) -> None:
    """Stop the runs that are training, and empty the queue."""
    _ask(sweep, "stop")


def resume(sweep: Sweep, changes: Mapping[str, Any] | None = None) -> None:
    """Wake the paused runs, and queue the stopped, killed and failed ones again.

    A budget among `changes` goes to the runs of a finished sweep, on top of what they have done.
    """
    changes = {name: value for name, value in (changes or {}).items() if value is not None}
    for each in (sweep.supervisor, *sweep.runs()):
        control.wait_for_exit(each)
    states = {run: run.status() for run in sweep.runs()}
    live = [run for run, status in states.items() if status.live]
    paused = [run for run in (sweep.supervisor, *live) if run.request() == "pause"]
    more = any(name in changes for name in BUDGETS)
    wanted = ("finished",) if more else ("stopped", "dead", "failed")
    idle = [run for run, status in states.items() if status.state in wanted]
    if fixed := [name for name in changes if name in sweep.varied]:
        raise UserError(f"{sweep.name} varies {fixed[0]}. Resume its runs one at a time.")
    if more and any(status.state not in ("finished", "failed") for status in states.values()):
        raise UserError(
            f"The runs of {sweep.name} would get unequal budgets. Let it finish, then give it more."
        )
    if changes and live:
        raise UserError(f"The settings of {sweep.name} are in use. Stop it first.")
    if not (idle or paused) and sweep.supervisor.pid() is not None:
        raise UserError(f"{sweep.name} is already running. Attach to it instead.")
    if not (idle or live):
        raise UserError(
            f"{sweep.name} has finished. Give it more with --minutes, --epochs or --steps."
        )
    with control.writing(sweep.supervisor):
        if changes:
            _change(sweep, idle, changes)
        for run in (sweep.supervisor, *paused):
            run.leave_request(None)
        _enqueue(sweep, idle)


def _change(sweep: Sweep, runs: Sequence[Run], changes: Settings) -> None:
    """No run is changed unless all can be."""
    for run, own in [(run, control.checked_changes(run, dict(changes))) for run in runs]:
        control.save_changes(run, own)
    manifest = sweep.manifest()
    hardware = {name: value for name, value in changes.items() if name in control.AUTO_HARDWARE}
    asked = manifest.settings
    if "device" in hardware or "devices" in hardware:
        asked = {name: value for name, value in asked.items() if name not in control.AUTO_HARDWARE}
    write_json(sweep.path / SWEEP_FILE, replace(manifest, settings=merged(asked, hardware)))


def delete(sweep: Sweep) -> None:
    """Stop a sweep, and remove its folder and those of its runs."""
    runs = sweep.runs()
    with suppress(UserError):  # it has ended already
        stop(sweep)
    control.wait_for_exit(sweep.supervisor)
    control.delete(*runs)
    shutil.rmtree(sweep.path, ignore_errors=bool(runs))  # it went with the last of them


def _ask(sweep: Sweep, request: Request) -> None:
    live = [run for run in sweep.runs() if run.status().live]
    if not live and not sweep.supervisor.status().live:
        raise UserError(f"{sweep.name} is not running: its state is {sweep.status().state}.")
    with control.writing(sweep.supervisor):
        for run in (sweep.supervisor, *live):
            if run.request() != "stop":
                run.leave_request(request)


def _enqueue(sweep: Sweep, runs: Sequence[Run], plan_first: bool = True) -> None:
    """Start a supervisor too, unless there is one."""
    lock = locks.acquire(sweep.supervisor.worker_lock)
    with ExitStack() as then:
        if lock is not None:
            module = "engine.training.sweep_plan" if plan_first else "engine.runs.supervisor"
            then.callback(control.detach, module, sweep.supervisor, lock)
            sweep.supervisor.write_status(Status(message=STARTING))
        for run in runs:
            run.leave_request(None)
            mark(run, "queued")


def mark(run: Run, state: State, message: str = "") -> None:
    """Set the state of a run that has no worker."""
    run.write_status(replace(run.status(), state=state, message=message, progress=None))
