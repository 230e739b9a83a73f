"""Start, pause, stop, resume and delete runs, from outside their workers."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from msgspec.structs import replace

from engine.config.parsing import checked, merged
from engine.config.schema import BUDGETS, Config, DataConfig, Settings
from engine.corpus.facts import CORPUS_REMEDY, CorpusFacts
from engine.corpus.mixture import mixture_fingerprint, with_corpora_located
from engine.errors import UserError
from engine.runs import locks
from engine.runs.cache import prune_cache
from engine.runs.folder import Request, Run
from engine.runs.records import STARTING
from engine.runs.registry import register
from engine.runs.sweeps import sweep_of
from engine.system.files import explaining_os_errors, write_json

# What may change when a run is resumed: the rest would make it another run.
RESUMABLE = (*BUDGETS, "data", "dev", "device", "devices", "precision", "threads", "accumulate")
AUTO_HARDWARE: Settings = {"device": "auto", "devices": None, "precision": "auto", "threads": None}


def claim(run: Run, changes: Mapping[str, Any] | None = None) -> int:
    """Become the run's one worker. The returned descriptor holds its lock.

    A budget among `changes` is spent on top of what the run has done so far.
    """
    changes = {name: value for name, value in (changes or {}).items() if value is not None}
    wait_for_exit(run)
    if run.pid() is not None:
        raise _already_has_a_worker(run)
    changes = checked_changes(run, changes)
    with writing(run), ExitStack() as unless_claimed:
        lock = locks.acquire(run.worker_lock)
        if lock is None:
            raise _already_has_a_worker(run)
        unless_claimed.callback(locks.release, lock)
        if changes:
            save_changes(run, changes)
        run.leave_request(None)
        starting = replace(run.status(), state="preparing", message=STARTING, progress=None)
        run.write_status(replace(starting, cards=(), device_notice=""))
        unless_claimed.pop_all()
    register(run)
    return lock


def launch(run: Run, changes: Mapping[str, Any] | None = None) -> None:
    """Start a detached worker, which outlives this process and its terminal."""
    detach("engine.training", run, claim(run, changes))


def detach(module: str, run: Run, lock: int) -> None:
    """Run a module in a session of its own, and hand it the run's folder and lock."""
    try:
        with writing(run), run.log_file.open("ab") as log:
            # -P keeps a user's own engine.py off the import path.
            command = [sys.executable, "-P", "-m", module, str(run.path), str(lock)]
            worker = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock],  # the lock is never free in between, so the run never looks dead
                start_new_session=True,
            )
        locks.sign(lock, worker.pid)
    finally:
        os.close(lock)
    threading.Thread(target=worker.wait, daemon=True).start()  # leaves no zombie


def pause(run: Run) -> None:
    """Ask the worker to save and wait. It keeps its memory, and uses no CPU."""
    _ask(run, "pause")


def stop(run: Run) -> None:
    """Ask the worker to save and exit."""
    _ask(run, "stop")


def resume(run: Run, changes: Mapping[str, Any] | None = None) -> None:
    """Wake a paused run, or start a worker for one that has none."""
    if not wake(run, changes):
        launch(run, changes)


def wake(run: Run, changes: Mapping[str, Any] | None = None) -> bool:
    """Wake the run if it is paused. False means that it needs a new worker."""
    status = run.status()
    if status.state == "queued" and run.request() is None:
        raise UserError(f"{run.name} is waiting for its turn in {run.manifest().sweep}.")
    if run.request() != "pause" or not status.live:
        if (sweep := sweep_of(run)) and not sweep.manifest().planned:
            raise UserError(f"Its sweep has yet to choose its settings. Resume {sweep.name}.")
        return False
    if any(value is not None for value in (changes or {}).values()):
        raise UserError(f"{run.name} is paused, and its settings are in use. Stop it first.")
    _ask(run, None)
    return True


def delete(*runs: Run) -> None:
    """Stop runs, and remove their folders and any cached corpus that no other run uses."""
    for run in runs:
        _remove(run)
    prune_cache()


def _remove(run: Run) -> None:
    run.manifest()  # never a folder that is not a run
    sweep = sweep_of(run)
    with writing(run):
        if run.pid() is not None:
            run.leave_request("stop")
            wait_for_exit(run)
        if run.pid() is not None:
            raise UserError(f"{run.name} is still stopping. Delete it once it has.")
        shutil.rmtree(run.path)
        if sweep and not sweep.runs():
            shutil.rmtree(sweep.path)


def _ask(run: Run, request: Request | None) -> None:
    status = run.status()
    if not status.live:
        raise UserError(f"{run.name} is not running: its state is {status.state}.")
    if request != "stop" and run.request() == "stop":
        raise UserError(f"{run.name} is stopping.")
    with writing(run):
        run.leave_request(request)


def writing(run: Run) -> AbstractContextManager[None]:
    remedy = "Check the disk's free space and the folder's permissions."
    return explaining_os_errors(f"Cannot write to {run.path}", remedy)


def _already_has_a_worker(run: Run) -> UserError:
    return UserError(f"{run.name} already has a worker (pid {run.pid()}). Attach to it instead.")


def wait_for_exit(run: Run, patience: float = 60.0) -> None:
    """Wait for a worker that is on its way out."""
    deadline = time.monotonic() + patience
    while run.pid() is not None and time.monotonic() < deadline:
        leaving = run.request() == "stop" or not run.status().live
        if not leaving:
            return
        time.sleep(0.05)


def checked_changes(run: Run, changes: Settings) -> Settings:
    if fixed := [name for name in changes if name not in RESUMABLE]:
        raise UserError(f"{fixed[0]} cannot change in a run. Start a new one with --init.")
    if run.status().state == "finished" and not any(name in changes for name in BUDGETS):
        raise UserError(
            f"{run.name} has finished. Give it more with --minutes, --epochs or --steps."
        )
    changes = run.upgraded(with_corpora_located(changes))
    if "device" in changes or "devices" in changes:
        changes = AUTO_HARDWARE | changes
    settings = checked(merged(run.settings(), changes))
    if facts := run.corpus():
        _refuse_changed_corpus(run, Config.of(settings).data, facts)
    return {name: settings[name] for name in changes}


def _refuse_changed_corpus(run: Run, data: DataConfig, facts: CorpusFacts) -> None:
    try:
        found = mixture_fingerprint(data)
    except UserError as error:
        raise UserError(f"{error}\n{CORPUS_REMEDY}") from error
    facts.require_same(found, [*data.corpora, *data.dev])
    if run.manifest().format == 1 and not run.seen_file.exists():  # not resumed since then
        from engine.runs.lineage import format_1_training_pairs  # NumPy is slow to import

        if not format_1_training_pairs(run, data):
            raise UserError(
                f"The attentui that began {run.name} misread {data.data}, which now gives other "
                "pairs. Start a new run, with --init to keep what this one learned."
            )


def save_changes(run: Run, changes: Settings) -> None:
    """Also in the manifest, whose settings are used if the recorded hardware is missing."""
    manifest = run.manifest()
    if run.config_file.exists():
        write_json(run.config_file, merged(run.settings(), changes))
    budgets = manifest.budgets + any(name in changes for name in BUDGETS)
    asked = merged(manifest.settings, changes)
    write_json(run.manifest_file, replace(manifest, settings=asked, budgets=budgets))
