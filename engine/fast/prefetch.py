"""Make the next steps' batches in helper processes, while the card works on this one.

A thread would not do: augmentation is Python, and holds the lock that launching kernels needs.
"""

import gc
import os
import pickle
import signal
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

type Request = tuple[int, int]  # a step, and the number of parts that its batch is split into

_PATIENCE = 120  # seconds


class Prefetcher[T]:
    """Gives what `load(step, parts)` gives. If a helper is lost, this process does the work."""

    def __init__(self, load: Callable[[int, int], T], helpers: int) -> None:
        self._load = load
        self._helpers: list[_Helper] = []
        if helpers and sys.platform == "linux":  # elsewhere it is not safe to fork
            load(1, 1)  # what it computes on first use is then shared
            with suppress(OSError):
                self._helpers = [_Helper(load) for _ in range(helpers)]

    def __call__(self, step: int, parts: int) -> T:
        if count := len(self._helpers):
            try:
                for coming in range(step, step + count):
                    self._helpers[coming % count].ask((coming, parts))
                loaded: T = self._helpers[step % count].answer()
                self._helpers[step % count].ask((step + count, parts))
                return loaded
            except (OSError, EOFError):
                self._helpers = []
        return self._load(step, parts)


class _Helper:
    """Forked, to share the corpus. It answers in a file, as a pipe holds too little to be quick."""

    def __init__(self, load: Callable[[int, int], Any]) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._connection, far_end = Pipe()
        self._asked: Request | None = None
        with warnings.catch_warnings(action="ignore"):  # of threads, whose locks it never takes
            pid = os.fork()
        if not pid:
            try:
                self._serve(load, far_end)
            finally:
                os._exit(0)
        far_end.close()
        weakref.finalize(self, _end, pid, self._file.close)

    def ask(self, request: Request) -> None:
        if request != self._asked:
            self._wait()
            self._connection.send(request)
            self._asked = request

    def answer(self) -> Any:
        self._wait()
        self._file.seek(0)
        return pickle.load(self._file)

    def _wait(self) -> None:
        if self._asked:
            if not self._connection.poll(_PATIENCE):
                raise TimeoutError
            self._connection.recv_bytes()
            self._asked = None

    def _serve(self, load: Callable[[int, int], Any], connection: Connection) -> None:
        """However the worker ends, the pipe closes, and that ends the helper."""
        gc.freeze()  # the worker's garbage may be on the card
        torch.set_num_threads(1)  # the others did not survive the fork
        inherited = {int(path.name) for path in Path("/proc/self/fd").iterdir()}
        for descriptor in inherited - {connection.fileno(), self._file.fileno()}:
            with suppress(OSError):  # among them the run's lock, and the other end of the pipe
                os.close(descriptor)
        while True:
            loaded = load(*connection.recv())
            with open(self._file.fileno(), "wb", closefd=False) as file:
                file.seek(0)
                pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
                pickler.dispatch_table = {torch.Tensor: lambda t: (torch.from_numpy, (t.numpy(),))}
                pickler.dump(loaded)
            connection.send_bytes(b"")


def _end(pid: int, close_file: Callable[[], None]) -> None:
    close_file()
    with suppress(ChildProcessError):
        if not os.waitpid(pid, os.WNOHANG)[0]:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
