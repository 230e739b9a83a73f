"""The token cache's entries: a folder for each corpus, locked while a process works in it."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from engine.system.paths import cache_folder

KEY_LENGTH = 20  # hexadecimal digits in an entry's name


def entries_folder() -> Path:
    return cache_folder() / "tokens"


def entries() -> list[Path]:
    return list(entries_folder().glob("[0-9a-f]" * KEY_LENGTH))


@contextmanager
def using(entry: Path) -> Iterator[None]:
    """Make the entry if need be, and keep other processes out of it until the block ends."""
    lock = FileLock(entry / "lock")
    while True:  # the entry may be removed while we wait, and its lock with it
        entry.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the user's text
        with suppress(Timeout, FileNotFoundError):
            lock.acquire(blocking=False)
            break
        time.sleep(0.05)
    try:
        yield
    finally:
        lock.release()


def remove_if(entry: Path, unwanted: Callable[[], bool]) -> bool:
    """Remove an entry, unless it is in use. `unwanted` is asked while nobody can start using it."""
    with suppress(Timeout, OSError), FileLock(entry / "lock", blocking=False):
        if unwanted():
            shutil.rmtree(entry)
            return True
    return False


def size_of(path: Path) -> int:
    """In bytes, of a file or of the files in a folder."""
    total = 0
    for file in path.glob("*") if path.is_dir() else [path]:
        with suppress(OSError):
            total += 0 if file.is_symlink() else file.stat().st_size
    return total
