"""Follow a run's growing logs, noticing when a resume has cut them back."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from engine.runs.folder import Run
from engine.runs.metrics import PLOTS, PinRecord, StepRecord

Column = NDArray[np.float64]

_CHUNK = 1 << 20  # bytes; short enough for other threads to get their turn
_COLUMNS = ("step", "seconds", *(plot.train for plot in PLOTS if plot.train))


@dataclass(frozen=True)
class History:
    """A run so far. Each column has an entry for every step, and a missing number is NaN."""

    columns: Mapping[str, Column] = field(
        default_factory=lambda: {name: np.empty(0) for name in _COLUMNS}
    )
    evaluations: tuple[StepRecord, ...] = ()  # the steps with dev_loss and dev_bleu
    gradients: tuple[StepRecord, ...] = ()  # the steps with layer_grad_norms
    pinned: tuple[PinRecord, ...] = ()

    def __getattr__(self, name: str) -> Column:
        """A column, as in `history.loss`."""
        if name not in _COLUMNS:
            raise AttributeError(name)
        return self.columns[name]

    @property
    def dev_sets(self) -> list[str]:
        """Their names, if there are several."""
        return list({name: 0 for record in self.evaluations for name in record.dev_sets or {}})

    def evaluated(self, name: str, dev_set: str | None = None) -> Column:
        """One field of each evaluation. A dev score is that of `dev_set`, if one is named."""
        if dev_set is None:
            return np.array([getattr(record, name) for record in self.evaluations], np.float64)
        scores = [(record.dev_sets or {}).get(dev_set) for record in self.evaluations]
        return np.array([s and getattr(s, name.removeprefix("dev_")) for s in scores], np.float64)

    def until(self, step: int) -> "History":
        count = int(self.step.searchsorted(step, side="right"))
        return History(
            {name: column[:count] for name, column in self.columns.items()},
            tuple(record for record in self.evaluations if record.step <= step),
            tuple(record for record in self.gradients if record.step <= step),
            tuple(record for record in self.pinned if record.step <= step),
        )


class HistoryReader:
    def __init__(self, run: Run) -> None:
        self._steps = LineFollower(run.metrics_file, StepRecord)
        self._pins = LineFollower(run.pinned_file, PinRecord)
        self._history = History()

    def read(self) -> History:
        """The whole history, reading only what is new. The same object if nothing has changed."""
        cut = self._steps.was_cut() or self._pins.was_cut()
        if cut:
            self._steps.rewind()
            self._pins.rewind()
            self._history = History()
        old = self._history
        columns = {name: [column] for name, column in old.columns.items()}
        evaluations, gradients = list(old.evaluations), list(old.gradients)
        for records in self._steps.new_records():
            steps = [record for record in records if record.step]
            for name, parts in columns.items():
                parts.append(np.array(list(map(attrgetter(name), steps)), dtype=np.float64))
            evaluations += [record for record in records if record.dev_bleu is not None]
            gradients += [record for record in records if record.layer_grad_norms]
        pinned = [record for records in self._pins.new_records() for record in records]
        if len(columns["step"]) > 1 or pinned:
            self._history = History(
                {name: np.concatenate(parts) for name, parts in columns.items()},
                evaluations=tuple(evaluations),
                gradients=tuple(gradients),
                pinned=(*old.pinned, *pinned),
            )
        return self._history


class LineFollower[Record]:
    """Reads the whole lines that a JSON Lines file has gained."""

    def __init__(self, path: Path, kind: type[Record]) -> None:
        self._path = path
        self._decoder = msgspec.json.Decoder(kind)
        self.rewind()

    def rewind(self) -> None:
        self._offset, self._tail = 0, b""

    def was_cut(self) -> bool:
        """Whether the last bytes read are gone, even if others have taken their place."""
        try:
            with self._path.open("rb") as file:
                start = self._offset - len(self._tail)
                return os.pread(file.fileno(), len(self._tail), start) != self._tail
        except FileNotFoundError:
            return self._offset > 0

    def new_records(self) -> Iterator[list[Record]]:
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return
        with file:
            file.seek(self._offset)
            while chunk := file.read(_CHUNK) + file.readline():
                whole = chunk[: chunk.rfind(b"\n") + 1]
                if whole:
                    self._offset, self._tail = self._offset + len(whole), whole[-256:]
                    yield self._decode(whole)
                if len(whole) < len(chunk):
                    return

    def _decode(self, lines: bytes) -> list[Record]:
        try:
            return self._decoder.decode_lines(lines)
        except (msgspec.DecodeError, UnicodeDecodeError):  # a torn line costs only itself
            each = lines.splitlines()
            return [r for line in each for r in self._decode(line)] if len(each) > 1 else []
