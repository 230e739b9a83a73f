"""Saves a run's weights: for resuming (last), for keeping (best) and for the REPL (live)."""

import time
from typing import Any

from msgspec.structs import replace

from engine.runs.folder import Run, Weights
from engine.runs.weights import TRAINER, Description, ModelFile
from engine.training.learner import Learner

_LIVE_SECONDS = 2.5
_LIVE_TIME_SHARE = 0.01  # a large model is published less often


class Keeper:
    def __init__(self, run: Run, description: Description, learner: Learner) -> None:
        self._run, self._description, self._learner = run, description, learner
        self._checkpointed = self._next_live = time.monotonic()

    def checkpoint_due(self) -> bool:
        waited = time.monotonic() - self._checkpointed
        return waited >= self._description.config.training.checkpoint_seconds

    def live_due(self) -> bool:
        return time.monotonic() >= self._next_live

    def checkpoint(self, step: int, standing: dict[str, Any]) -> None:
        state = {TRAINER + name: tensor for name, tensor in self._learner.state().items()}
        description = replace(self._description, step=step, trainer=standing)
        file = ModelFile(description, self._learner.weights.named() | state)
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
        file = ModelFile(replace(self._description, step=step), self._learner.weights.named())
        file.save(self._run.weights_file(which), durable=which != "live")
