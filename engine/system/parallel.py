"""`map` on all cores, for work that holds the GIL.

The workers are fresh interpreters that talk through pipes. Unlike those of `multiprocessing`, they
never import the user's script or torch, can be started by a daemon, and end when their parent does.
"""

import gc
import os
import pickle
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from engine.errors import UserError
from engine.system.machine import usable_cores

_MOST_WORKERS = 8  # one process cannot feed more
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Worker[T, R]:
    """A process that applies a function to each item that it is sent. Both must be picklable."""

    def __init__(self, function: Callable[[T], R]) -> None:
        self._unsent: list[object] = [function]
        self._process = Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl+C is for the parent to handle
        )

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def send(self, item: T) -> None:
        assert self._process.stdin
        with _explaining_death():
            for message in (*self._unsent, item):
                self._process.stdin.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._process.stdin.flush()
        self._unsent = []

    def receive(self) -> R:
        assert self._process.stdout
        with _explaining_death():
            result: R | Exception = pickle.load(self._process.stdout)
        if isinstance(result, Exception):
            raise result
        return result


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """In order, with only one item for each worker in memory."""
    count = min(usable_cores(), _MOST_WORKERS)
    if count == 1:
        yield from map(function, items)
        return
    with ExitStack() as stack:
        idle = [stack.enter_context(closing(Worker(function))) for _ in range(count)]
        busy: deque[Worker[T, R]] = deque()
        for item in items:
            worker, results = (idle.pop(), []) if idle else (busy[0], [busy.popleft().receive()])
            worker.send(item)
            busy.append(worker)
            yield from results
        yield from (worker.receive() for worker in busy)


def serve() -> None:
    """A worker's life, which ends once a pipe has closed."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler sends it to a job's every process
    gc.set_threshold(100_000)  # the work makes many small lists, and no cycles
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    function: Callable[[Any], object] = pickle.load(requests)

    def reply(message: bytes) -> None:
        try:
            replies.write(message)
            replies.flush()
        except BrokenPipeError:
            os._exit(1)

    replying = ThreadPoolExecutor(1)  # so that the work goes on while the parent is busy
    while True:
        item = pickle.load(requests)
        try:
            result = function(item)
        except Exception as error:
            error.add_note(traceback.format_exc())  # which pickling would lose
            result = error
        replying.submit(reply, pickle.dumps(result, pickle.HIGHEST_PROTOCOL))


@contextmanager
def _explaining_death() -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        raise UserError(
            "A process that was preparing the corpus died, perhaps for lack of memory. Try again."
        ) from None
