"""File locks that say whether a process lives: the system lets go of them however it dies."""

import fcntl
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

_TRIES, _PAUSE = 25, 0.02  # `holder` takes the lock for a moment, so one try is not enough


def acquire(path: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if someone else holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    with ExitStack() as unless_acquired:
        unless_acquired.callback(os.close, descriptor)
        for _ in range(_TRIES):
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                sign(descriptor, os.getpid())
                unless_acquired.pop_all()
                return descriptor
            time.sleep(_PAUSE)
    return None


def sign(descriptor: int, pid: int) -> None:
    os.pwrite(descriptor, f"{pid:<12}\n".encode(), 0)


def holder(path: Path) -> int | None:
    """The process that holds the lock, if any does."""
    try:
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0)
    except FileNotFoundError:
        pass
    return None
