"""The worker's side of a run folder: its status, and the logs that viewers follow."""

import errno
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from engine.errors import UserError
from engine.runs import locks
from engine.runs.folder import Run
from engine.runs.metrics import PinRecord, StepRecord
from engine.runs.records import Status
from engine.system.files import PARTIAL, is_open_at

OnStatus = Callable[[Status], None]


class RunWriter:
    """Only for whoever holds the run's lock."""

    def __init__(self, run: Run, lock: int, on_status: OnStatus | None = None) -> None:
        locks.keep(lock, run.worker_lock)  # it may have been inherited
        self._run, self.status = run, run.status()
        self.lock = lock, run.worker_lock  # the descriptor that is held, and the file it was
        self._on_status = on_status
        self._encoder = msgspec.json.Encoder()

    @property
    def run(self) -> Run:
        """Every write goes through here, since another run or worker may have taken the folder."""
        if not self.owns_folder():
            raise UserError(
                f"{self._run.path} was removed or moved, or resumed elsewhere, "
                "so this worker has ended."
            )
        return self._run

    def owns_folder(self) -> bool:
        return is_open_at(*self.lock)

    def update(self, **changes: Any) -> None:
        self.status = replace(self.status, **changes)
        self.run.write_status(self.status)
        self._tell()

    def relay(self) -> None:
        """Pass on the status that another process has written."""
        self.status = self.run.status()
        self._tell()

    def log(self, text: str) -> None:
        with suppress(OSError), self.run.log_file.open("a", errors="replace") as file:
            print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=file)

    def say(self, message: str) -> None:
        """Logged now, and shown from the next update on."""
        self.log(message)
        self.status = replace(self.status, message=message)

    def add_steps(self, records: Sequence[StepRecord]) -> None:
        self._append(self.run.metrics_file, records)

    def add_pins(self, records: Sequence[PinRecord]) -> None:
        self._append(self.run.pinned_file, records)

    def mark(self) -> tuple[int, int]:
        """The logs' lengths, once they are safely on disk: a checkpoint records them."""
        return _synced_size(self.run.metrics_file), _synced_size(self.run.pinned_file)

    def cut_back(self, mark: tuple[int, int]) -> None:
        """Forget whatever a killed worker did after its last checkpoint."""
        for path, size in zip((self.run.metrics_file, self.run.pinned_file), mark, strict=True):
            with path.open("a+b") as file:
                if file.tell() < size:  # copied while it grew, so it may end in half a line
                    file.seek(0)
                    size = sum(len(line) for line in file if line.endswith(b"\n"))
                file.truncate(size)
        for leftover in (*self.run.path.glob(f".*{PARTIAL}"), *self.run.path.glob(".tmp*")):
            leftover.unlink(missing_ok=True)
        self.run.weights_file("live").unlink(missing_ok=True)

    def _tell(self) -> None:
        try:
            if self._on_status:
                self._on_status(self.status)
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            self._on_status = None  # the terminal or the pipe has closed, and training goes on

    def _append(self, path: Path, records: Sequence[object]) -> None:
        with path.open("ab") as file:
            file.write(self._encoder.encode_lines(records))


def _synced_size(path: Path) -> int:
    with path.open("ab") as file:
        os.fsync(file.fileno())
        return file.tell()
