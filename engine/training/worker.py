"""A process's life as a run's worker: signals, failures, and handing over to one rank a device.

torch is imported late, so that a signal or an error during that import is handled too.
"""

import errno
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from engine.config.presets import with_preset
from engine.config.schema import Config
from engine.errors import UserError
from engine.runs import locks
from engine.runs.folder import Run
from engine.runs.records import Status
from engine.runs.writer import OnStatus, RunWriter
from engine.training.ranks import (
    RankInfo,
    communication_error,
    is_lost_rank,
    own_rank_info,
    start_ranks,
)

if TYPE_CHECKING:
    from engine.batching.preparation import HeadStart

_CANNOT_WRITE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES


def work(run: Run, lock: int, on_status: OnStatus | None = None) -> Status:
    """Train a run in this process, holding `lock` from `engine.runs.control.claim` until it ends.

    A failure is written to the run's status, for its viewers, and then raised.
    """
    with _stop_signals() as told_to_stop, ExitStack() as held:
        held.callback(locks.release, lock)
        writer = RunWriter(run, lock, on_status)
        with _failures_recorded(writer):
            ranks, devices = own_rank_info(), (run.settings().get("devices") or "").split(",")
            if len(devices) > 1 and ranks.world_size == 1:
                _swap_for_launcher_lock(writer, held)
                _supervise(writer, len(devices), told_to_stop)
            else:
                if head_start := _head_start(run):
                    held.callback(head_start.close)
                from engine.training.startup import train_on_main_rank

                train_on_main_rank(writer, ranks, told_to_stop, head_start)
    return run.status()


def work_as_other_rank(ranks: RankInfo) -> None:
    """Be a rank other than 0. It ignores signals: rank 0 saves, and then tells it to end."""
    with _stop_signals():
        from engine.training.startup import train_on_other_rank

        try:
            train_on_other_rank(ranks)
        except RuntimeError as error:
            if is_lost_rank(error):
                raise UserError(f"Rank {ranks.rank} ends, because another rank has.") from error
            if explained := communication_error(error):
                raise explained from error
            raise


def _head_start(run: Run) -> "HeadStart | None":
    """Only for a new model: what any other needs of its corpus depends on its weights' file."""
    from engine.batching.token_cache import head_start_on

    settings = run.settings()
    if settings.get("init") or run.config_file.exists():
        return None
    return head_start_on(Config.of(with_preset(settings)).data)


def _swap_for_launcher_lock(writer: RunWriter, held: ExitStack) -> None:
    """Leave the worker's lock to rank 0, without the run looking dead in between."""
    run = writer.run
    lock = locks.acquire(run.launcher_lock)
    if lock is None:
        raise UserError(f"{run.name} already has a launcher.")
    writer.lock = lock, run.launcher_lock
    held.close()
    held.callback(locks.release, lock)


def _supervise(writer: RunWriter, count: int, told_to_stop: Callable[[], bool]) -> None:
    """Start the ranks and wait for them."""
    run = writer.run
    with tempfile.TemporaryDirectory() as scratch:
        torchrun = start_ranks(run, count, Path(scratch))
        # If torchrun itself is killed, its ranks train on.
        while torchrun.poll() is None or locks.holder(run.worker_lock) is not None:
            if told_to_stop():
                writer.run.leave_request("stop")
            writer.relay()
            time.sleep(0.2)
    writer.relay()
    if writer.status.live:
        raise UserError(_rank_lost(run))
    if writer.status.state == "failed":
        raise UserError(writer.status.message)


@contextmanager
def _failures_recorded(writer: RunWriter) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        explained = _explained(error, writer.run)  # raises, with nothing written, if it is gone
        writer.log(str(error) if isinstance(error, UserError) else traceback.format_exc())
        message = str(explained or f"{type(error).__name__}: {error}\nSee {writer.run.log_file}.")
        unknown = dict.fromkeys(("seconds_left", "tokens_per_second", "progress"))
        with suppress(OSError):
            writer.update(state="failed", message=message, **unknown)
        if explained is None or explained is error:
            raise
        raise explained from error


def _explained(error: Exception, run: Run) -> UserError | None:
    if isinstance(error, UserError):
        return error
    if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
        kept = "The previous checkpoint is kept. " if run.weights_file("last").exists() else ""
        where = Path(error.filename).parent if error.filename else run.path
        return UserError(
            f"Cannot write to {where}: {error.strerror}.\n"
            f"{kept}Check the disk's free space and the folder's permissions, then resume."
        )
    if is_lost_rank(error):
        return UserError(_rank_lost(run))
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return UserError("The model does not fit in memory. Use a smaller preset.")
    return communication_error(error)


def _rank_lost(run: Run) -> str:
    return (
        f"One of the run's processes died or stopped answering (see {run.log_file}). "
        "Resume goes on from the last save."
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
