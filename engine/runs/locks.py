"""Lock files that say whether a process lives, to any machine that shares their folder.

The system lets go of a file lock however its holder dies, which settles the matter on that machine.
But a network file system may keep each machine's locks apart, or have none. So the holder also
signs the file, and touches it every second as a heartbeat.
"""

import errno
import fcntl
import math
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

import msgspec
import psutil
from msgspec.structs import replace

from engine.system.files import lock_file

HEARTBEAT_SECONDS = 1.0
TIMEOUT_SECONDS = 20.0  # without a heartbeat, until the holder counts as dead
_MOST_CLOCK_ERROR = 24 * 3600
_SIGNATURE_BYTES = 512

_watched: dict[Path, tuple[float, float]] = {}  # the heartbeat's stamp then, and when it last moved


class _Signature(msgspec.Struct):
    pid: int
    machine: str = ""
    locked: bool = True  # False if the file system has no locks


def acquire(path: Path) -> int | None:
    """A descriptor that holds the lock, or None if someone else holds it."""
    if holder(path) is not None or (is_elsewhere(path) and _is_seen_to_beat(path)):
        return None
    with _one_at_a_time(path), ExitStack() as unless_acquired:
        if holder(path) is not None:
            return None
        # A new file, so that a holder that was only suspended can tell that it has been replaced.
        path.unlink(missing_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        unless_acquired.callback(os.close, descriptor)
        keep(descriptor, path)
        unless_acquired.pop_all()
    return descriptor


def keep(descriptor: int, path: Path) -> None:
    """Sign the lock and keep its heartbeat going. A child calls this on a lock that it inherits."""
    lock_file(descriptor, fcntl.LOCK_EX)
    _, _, locked = _read(path)  # some file systems accept a lock and then ignore it
    _write(descriptor, _Signature(os.getpid(), _this_machine(), bool(locked)))
    arguments = descriptor, os.fstat(descriptor), path.parent
    threading.Thread(target=_beat, args=arguments, daemon=True).start()


def sign(descriptor: int, pid: int) -> None:
    """Name the child that has inherited the lock."""
    with suppress(msgspec.DecodeError):  # it has ended already
        ours = msgspec.json.decode(os.pread(descriptor, _SIGNATURE_BYTES, 0), type=_Signature)
        _write(descriptor, replace(ours, pid=pid))


def release(descriptor: int) -> None:
    """Merely closing it would leave other machines waiting for the timeout."""
    with suppress(OSError):
        os.ftruncate(descriptor, 0)
    os.close(descriptor)


def holder(path: Path) -> int | None:
    """The process that holds the lock, if any does. It may be on another machine."""
    signature, touched, locked = _read(path)
    if locked:
        return signature.pid if signature else 0
    if signature is None:
        return None
    if signature.machine == _this_machine():
        system_knows = signature.locked and locked is not None
        if system_knows or not _is_running(signature.pid):
            return None
    return signature.pid if signature.machine and _has_heartbeat(path, touched) else None


def is_elsewhere(path: Path) -> bool:
    """Whether the lock was signed on another machine."""
    signature, _, _ = _read(path)
    return signature is not None and signature.machine not in ("", _this_machine())


def _read(path: Path) -> tuple[_Signature | None, float, bool | None]:
    """The signature, the last heartbeat, and whether the system has it locked, if it can tell."""
    try:
        with path.open("rb") as file:
            try:
                locked = False if lock_file(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB) else None
            except BlockingIOError:
                locked = True
            signed, touched = file.read(), os.fstat(file.fileno()).st_mtime
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE):  # another machine has just removed it
            raise
        return None, 0.0, False
    if signed.strip().isdigit():  # as version 0.1 signed
        return _Signature(int(signed)), touched, locked
    try:
        return msgspec.json.decode(signed, type=_Signature), touched, locked
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None, touched, locked


def _write(descriptor: int, signature: _Signature) -> None:
    os.pwrite(descriptor, msgspec.json.encode(signature).ljust(_SIGNATURE_BYTES), 0)
    os.fsync(descriptor)  # NFS would keep the write on this machine until the file is closed


def _beat(descriptor: int, file: os.stat_result, folder: Path) -> None:
    """Until the descriptor is closed."""
    with suppress(OSError):
        while os.path.samestat(os.fstat(descriptor), file):
            with suppress(OSError):
                os.utime(descriptor)
                # NFS remembers a folder's names for up to a minute unless the folder is opened,
                # and a viewer's request is a new name.
                os.close(os.open(folder, os.O_RDONLY))
            time.sleep(HEARTBEAT_SECONDS)


def _has_heartbeat(path: Path, touched: float) -> bool:
    age = abs(_age(touched, path.parent))
    if not TIMEOUT_SECONDS <= age <= _MOST_CLOCK_ERROR:
        return age < TIMEOUT_SECONDS
    # Some file systems stamp files by the writer's clock, which may be wrong, so watch to be sure.
    stamp, moved = _watched.get(path, (None, -math.inf))
    if stamp != touched and time.monotonic() - moved >= TIMEOUT_SECONDS:
        if _is_seen_to_beat(path):
            moved = time.monotonic()
        else:
            with suppress(OSError):
                os.utime(path, (0, 0))  # spares later viewers the wait; a heartbeat would undo it
        _watched[path] = touched, moved
    return time.monotonic() - moved < TIMEOUT_SECONDS


def _is_seen_to_beat(path: Path) -> bool:
    _, before, _ = _read(path)
    for _ in range(30):
        time.sleep(HEARTBEAT_SECONDS / 10)
        signature, touched, _ = _read(path)
        if signature and touched not in (before, 0):
            return True
    return False


@contextmanager
def _one_at_a_time(path: Path) -> Iterator[None]:
    """Creating a file exclusively is atomic among machines, even where locking is not."""
    guard, waiting_since = path.with_name(f".{path.name}.guard"), time.monotonic()
    while True:
        with suppress(FileExistsError):
            guard.touch(exist_ok=False)
            break
        with suppress(FileNotFoundError):
            age = max(_age(guard.stat().st_mtime, path.parent), time.monotonic() - waiting_since)
            if age > TIMEOUT_SECONDS:  # its maker was killed
                guard.unlink()
        time.sleep(0.02)
    try:
        yield
    finally:
        guard.unlink(missing_ok=True)


def _age(touched: float, folder: Path) -> float:
    """By the file server's clock, which stamps the files, since each machine's own may differ."""
    return time.time() + _clock_offset(folder, time.time() // 60) - touched


@lru_cache(maxsize=64)
def _clock_offset(folder: Path, _minute: float) -> float:
    """Measured with a new file, once a minute. A viewer that may not write trusts its own clock."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as probe:
        return os.fstat(probe.fileno()).st_mtime - time.time()
    return 0.0


def _is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@cache
def _this_machine() -> str:
    """Cloned machines can share a name, but not Linux's boot id."""
    with suppress(OSError):
        return f"{socket.gethostname()} {Path('/proc/sys/kernel/random/boot_id').read_text()[:8]}"
    return socket.gethostname()
