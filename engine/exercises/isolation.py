"""Run a job in a forked process, so that whatever it does, all that comes back is a message.

This guards against accidents. It is no sandbox: the job can do all that the user can.
"""

import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import NamedTuple, NoReturn

import psutil

_MOST_MEMORY = 1 << 30  # bytes, on top of what the process has as it is forked
_PRINTS_KEPT = 2000  # bytes
_POLL_SECONDS = 0.02


class Ending(NamedTuple):
    result: bytes = b""
    failure: str = ""  # why there is no result
    printed: str = ""  # the end of it


def run_isolated(job: Callable[[], bytes], seconds: int, caller: Connection) -> Ending:
    """Anything that arrives from `caller` ends the job early, and so does its hanging up."""
    results, prints = os.pipe(), os.pipe()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if not (pid := os.fork()):
            caller.close()
            _work(job, seconds, scratch, results[1], prints[1])
        os.close(results[1])
        os.close(prints[1])
        try:
            return _watch(psutil.Process(pid), seconds, results[0], prints[0], caller)
        finally:
            for kill in (os.killpg, os.kill):  # its own processes too, if it has got that far
                with suppress(ProcessLookupError, PermissionError):
                    kill(pid, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
            os.close(results[0])
            os.close(prints[0])


def _work(
    job: Callable[[], bytes], seconds: int, folder: str, results: int, prints: int
) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.chdir(folder)
        os.dup2(prints, 1)
        os.dup2(prints, 2)
        sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "replace")  # noqa: SIM115
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # ends an endless loop even if the watcher has been killed
            resource.setrlimit(resource.RLIMIT_CPU, (2 * seconds, 2 * seconds))
        result = job()
        with suppress(Exception):  # the job may have closed or replaced it
            sys.stdout.flush()
        with open(results, "wb") as pipe:
            pipe.write(result + b"\n")
    finally:
        os._exit(0)


def _watch(
    child: psutil.Process, seconds: int, results: int, prints: int, caller: Connection
) -> Ending:
    received = {results: b"", prints: b""}
    pipes, most_memory = list(received), psutil.Process().memory_info().rss + _MOST_MEMORY
    asleep, looked_at, failure = 0.0, time.monotonic(), ""
    deadline = looked_at + 60 * seconds  # for systems that do not tell sleeping from running
    while not failure and not received[results].endswith(b"\n"):
        state = child.status()
        ready = wait([*pipes, caller], _POLL_SECONDS)
        for pipe in set(pipes).intersection(ready):
            received[pipe] += (chunk := os.read(pipe, 1 << 16))
            if not chunk:
                pipes.remove(pipe)
        received[prints] = received[prints][-_PRINTS_KEPT:]

        # Time spent waiting for a busy machine's CPU is not the job's fault, and is not counted.
        now = time.monotonic()
        if state in (psutil.STATUS_SLEEPING, psutil.STATUS_STOPPED):
            asleep += min(now - looked_at, 2 * _POLL_SECONDS)
        looked_at = now
        if caller in ready:
            failure = "Interrupted."
        elif state == psutil.STATUS_ZOMBIE:
            failure = "" if results in ready and results in pipes else _death(child.wait())
        else:
            with suppress(psutil.ZombieProcess):
                if child.memory_info().rss > most_memory:
                    failure = "Your code took over 1 GB of memory. Is a tensor or a list too large?"
                elif sum(child.cpu_times()[:2]) + asleep > seconds or now > deadline:
                    failure = f"Your code was stopped after {seconds} seconds. Is a loop endless?"
    printed = received[prints].decode(errors="replace")
    return Ending(b"" if failure else received[results], failure, printed)


def _death(status: int | None) -> str:
    if status is not None and status < 0:
        return f"Your code crashed Python ({signal.strsignal(-status)})."
    return "Your code exits, which would end the whole program."
