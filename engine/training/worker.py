"""A process's life as a run's worker: signals, failures, and handing over to one rank a device.

torch is imported late, so that a signal or an error during that import is handled too.
"""

import os
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.errors import UserError
from engine.runs import locks
from engine.runs.folder import Run
from engine.runs.journal import Journal, OnStatus
from engine.runs.records import Status
from engine.training.ranks import Place, own_place, start_ranks


def work(run: Run, lock: int, on_status: OnStatus | None = None) -> Status:
    """Train a run in this process, holding `lock` from `engine.runs.control.claim` until it ends.

    A failure is written to the run's status, for its viewers, and then raised.
    """
    with _stop_signals() as told_to_stop:
        devices = (run.settings().get("devices") or "").split(",")
        if len(devices) > 1 and own_place().size == 1:
            return _supervise(run, lock, len(devices), told_to_stop, on_status)
        journal = Journal(run, on_status)
        try:
            with _failures_recorded(journal):
                from engine.training.trainer import lead

                lead(journal, own_place(), told_to_stop)
        finally:
            os.close(lock)
    return run.status()


def assist(place: Place) -> None:
    """Be a rank other than 0. It ignores signals: rank 0 saves, and then tells it to end."""
    with _stop_signals():
        from engine.training.trainer import follow

        follow(place)


def _supervise(
    run: Run, lock: int, count: int, told_to_stop: Callable[[], bool], on_status: OnStatus | None
) -> Status:
    """Start the ranks and wait for them. Rank 0 takes over the run's lock."""
    own_lock = locks.acquire(run.launcher_lock)
    os.close(lock)
    assert own_lock is not None
    try:
        with tempfile.TemporaryDirectory() as scratch:
            ranks = start_ranks(run, count, Path(scratch))
            while ranks.poll() is None:
                if told_to_stop():
                    run.leave_request("stop")
                if on_status:
                    on_status(run.status())
                time.sleep(0.2)
        journal = Journal(run, on_status)
        if journal.status.live:
            journal.update(state="failed", message=_rank_lost(run))
        journal.update()
    finally:
        os.close(own_lock)
    if journal.status.state == "failed":
        raise UserError(journal.status.message)
    return run.status()


@contextmanager
def _failures_recorded(journal: Journal) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        explained = _explained(error, journal.run)
        journal.log(str(error) if isinstance(error, UserError) else traceback.format_exc())
        message = str(explained or f"{type(error).__name__}: {error}\nSee {journal.run.log_file}.")
        with suppress(OSError):
            journal.update(state="failed", message=message, seconds_left=None, progress=None)
        if explained is None or explained is error:
            raise
        raise explained from error


def _explained(error: Exception, run: Run) -> UserError | None:
    if isinstance(error, UserError):
        return error
    if isinstance(error, OSError):
        kept = "The previous checkpoint is kept. " if run.weights_file("last").exists() else ""
        where = Path(error.filename).parent if error.filename else run.path
        return UserError(
            f"Cannot write to {where}: {error.strerror}.\n"
            f"{kept}If the disk is full, free some space; then resume."
        )
    if isinstance(error, RuntimeError) and "gloo" in str(error):
        return UserError(_rank_lost(run))
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return UserError("The model does not fit in memory. Use a smaller preset.")
    return None


def _rank_lost(run: Run) -> str:
    return (
        f"One of the run's processes died (see {run.log_file}). Resume goes on from the last save."
    )


@contextmanager
def _stop_signals() -> Iterator[Callable[[], bool]]:
    """SIGTERM and Ctrl+C ask for a save and a stop. A lost terminal (SIGHUP) changes nothing."""
    received: list[int] = []
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            previous[number] = signal.signal(number, lambda number, _: received.append(number))
        previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
