"""The token cache's entries: a folder for each corpus, locked while a process works in it.

Where the file system has no locks, two processes may do the same work. Each file is written whole.
"""

import fcntl
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from engine.system.files import PARTIAL, is_open_at, lock_file
from engine.system.paths import cache_folder

KEY_LENGTH = 20  # hexadecimal digits in an entry's name
_ABANDONED_AFTER = 3600  # seconds


def entries_folder() -> Path:
    return cache_folder() / "tokens"


def entries() -> list[Path]:
    return list(entries_folder().glob("[0-9a-f]" * KEY_LENGTH))


@contextmanager
def using(entry: Path) -> Iterator[None]:
    """Make the entry if need be, and keep other processes out of it until the block ends."""
    while True:  # the entry may be removed while we wait, and its lock with it
        entry.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the user's text
        with ExitStack() as held:
            try:
                held.enter_context(_locked(entry, fcntl.LOCK_EX))
            except FileNotFoundError:
                continue
            yield
            return


def remove_if(entry: Path, unwanted: Callable[[], bool]) -> bool:
    """Remove an entry, unless it is in use. `unwanted` is asked while nobody can start using it."""
    with suppress(OSError), _locked(entry, fcntl.LOCK_EX | fcntl.LOCK_NB):
        if not unwanted():
            return False
        shutil.rmtree(entry, ignore_errors=True)
    with suppress(OSError):
        entry.rmdir()  # NFS keeps a removed file, here the lock, until it is closed
    return not entry.exists()


@contextmanager
def _locked(entry: Path, operation: int) -> Iterator[None]:
    with (entry / "lock").open("ab") as file:
        lock_file(file.fileno(), operation)
        if not is_open_at(file.fileno(), entry / "lock"):
            raise FileNotFoundError(entry)
        try:
            yield
        finally:
            lock_file(file.fileno(), fcntl.LOCK_UN)  # a forked child may still have it open


def remove_leftovers(entry: Path) -> None:
    """Of processes that were killed as they wrote. Going by age, since locks may not work."""
    for path in entry.glob(f".*{PARTIAL}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                path.unlink()


def size_of(path: Path) -> int:
    """In bytes, of a file or of the files in a folder."""
    total = 0
    for file in path.glob("*") if path.is_dir() else [path]:
        with suppress(OSError):
            total += 0 if file.is_symlink() else file.stat().st_size
    return total
