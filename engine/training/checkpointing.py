"""Saves a run's weights: for resuming (last), for keeping (best) and for the REPL (live)."""

import time
from typing import Any

from msgspec.structs import replace

from engine.model.file import TRAINER, Metadata, ModelFile
from engine.runs.folder import Run, Weights
from engine.training.step import TrainStep

_LIVE_SECONDS = 2.5
_LIVE_TIME_SHARE = 0.01  # a large model is published less often


class Checkpointer:
    def __init__(self, run: Run, metadata: Metadata, learner: TrainStep) -> None:
        self._run, self._metadata, self._learner = run, metadata, learner
        self._checkpointed = self._next_live = time.monotonic()

    def checkpoint_due(self) -> bool:
        waited = time.monotonic() - self._checkpointed
        return waited >= self._metadata.config.training.checkpoint_seconds

    def live_due(self) -> bool:
        return time.monotonic() >= self._next_live

    def checkpoint(self, step: int, standing: dict[str, Any]) -> None:
        state = {TRAINER + name: tensor for name, tensor in self._learner.state().items()}
        metadata = replace(self._metadata, step=step, trainer=standing)
        file = ModelFile(metadata, self._learner.weights.named() | state)
        file.save(self._run.weights_file("last"))
        self._checkpointed = time.monotonic()

    def keep_best(self, step: int) -> None:
        self._save("best", step)

    def publish(self, step: int) -> None:
        started = time.monotonic()
        self._save("live", step)
        cost = time.monotonic() - started
        self._next_live = started + max(_LIVE_SECONDS, cost / _LIVE_TIME_SHARE)

    def withdraw_live(self) -> None:
        self._run.weights_file("live").unlink(missing_ok=True)

    def _save(self, which: Weights, step: int) -> None:
        file = ModelFile(replace(self._metadata, step=step), self._learner.weights.named())
        file.save(self._run.weights_file(which), durable=which != "live")
