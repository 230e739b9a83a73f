"""Asks a worker process about a student's code, which never runs in the process that asks.

The worker keeps torch and the bundled model loaded, so an answer takes a fraction of a second.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import msgspec
from msgspec import Struct

from engine.errors import UserError
from engine.exercises.folder import Folder


class Request(Struct):
    exercise: str = ""
    sources: dict[str, str] = {}  # by exercise
    sentence: str | None = None  # asks for a Preview of this, and not for a Verdict
    run: str = ""  # whose weights and code translate, if not the bundled weights and `sources`


class Verdict(Struct):
    passed: bool
    message: str
    started: bool = True
    halted: bool = False  # the code could not be read, or it hung, crashed or took too much memory
    printed: str = ""
    source: str = ""  # the text that was checked

    @classmethod
    def failed(cls, why: str) -> "Verdict":
        return cls(False, why, halted=True)


class Preview(Struct):
    translation: str = ""
    rows: list[str] = []
    columns: list[str] = []
    weights: list[list[float]] = []
    rates: list[float] = []  # the schedule's share of the peak, by step
    remark: str = ""
    usual: "Preview | None" = None  # the same through attentui's own code
    error: str = ""

    @classmethod
    def failed(cls, why: str) -> "Preview":
        return cls(error=why)


class Checker:
    """Takes one question at a time. Another thread may interrupt or close it."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None
        self._connection: Connection | None = None
        self._sending = threading.Lock()

    def check(self, folder: Folder, name: str) -> Verdict:
        try:
            source = folder.source(name)
        except UserError as error:
            return Verdict.failed(str(error))
        verdict = self._ask(Request(name, {name: source}), Verdict)
        verdict.source = source
        return verdict

    def preview(self, sources: Mapping[str, str], exercise: str, sentence: str) -> Preview:
        return self._ask(Request(exercise, dict(sources), sentence), Preview)

    def translate(self, run: str, sentence: str) -> Preview:
        """With a model that the student has trained, and their own search."""
        return self._ask(Request(sentence=sentence, run=run), Preview)

    def interrupt(self) -> None:
        """Give up the question in hand, if there is one. Its answer is then worthless."""
        with self._sending, suppress(OSError):
            if self._connection:
                self._connection.send_bytes(b"")

    def close(self) -> None:
        worker, self._worker, self._connection = self._worker, None, None
        if worker:
            worker.terminate()
            worker.wait()

    def _ask[Answer: (Verdict, Preview)](self, request: Request, kind: type[Answer]) -> Answer:
        connection = self._connection or self._start()
        try:
            with self._sending:
                connection.send_bytes(msgspec.json.encode(request))
            return msgspec.json.decode(connection.recv_bytes(), type=kind)
        except (EOFError, OSError):
            self.close()  # the next question starts another
            return kind.failed("The process that runs your code has died.")

    def _start(self) -> Connection:
        self._connection, theirs = Pipe()
        # Forking is safe only while torch has started no threads and opened no GPU.
        alone = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        with theirs:
            self._worker = subprocess.Popen(
                # -P keeps a user's own engine.py off the import path.
                [sys.executable, "-P", "-m", "engine.exercises", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | alone,
                start_new_session=True,
            )
        return self._connection
