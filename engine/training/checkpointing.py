"""Saves a run's weights: for resuming (last), for keeping (best) and for viewers (live)."""

import math
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from engine.errors import UserError
from engine.model.file import TRAINER, Metadata, ModelFile, named_weights
from engine.runs.metrics import StepRecord
from engine.runs.writer import RunWriter
from engine.training.budget import TrainState
from engine.training.step import TrainStep

_LIVE_SECONDS = 2.5
_LIVE_BYTES_A_SECOND = 8e6  # a large model is published less often: about 1% of a disk's speed


class Checkpointer:
    def __init__(
        self, writer: RunWriter, metadata: Metadata, train_step: TrainStep, state: TrainState
    ) -> None:
        self._writer, self._train_step, self._state = writer, train_step, state
        self._metadata = replace(metadata, code="")  # the run's folder has it
        self._config = metadata.config.training
        self.saved_step = state.step
        self._saved_at = self._next_live = time.monotonic()
        writer.cut_back(state.log_sizes)
        self._recall_best()

    def save_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._config.checkpoint_seconds

    def publish_due(self) -> bool:
        return time.monotonic() >= self._next_live

    def save(self) -> None:
        state, train_step = self._state, self._train_step
        state.log_sizes = self._writer.mark()
        tensors = {TRAINER + name: tensor for name, tensor in train_step.state_dict().items()}
        metadata = replace(self._metadata, step=state.step, trainer=msgspec.to_builtins(state))
        file = ModelFile(metadata, named_weights(train_step.model) | tensors)
        file.save(self._writer.run.weights_file("last"))
        self.saved_step, self._saved_at = state.step, time.monotonic()

    def keep_if_best(self, scored: StepRecord | None = None) -> None:
        """If the present weights have been scored: by default, in the latest evaluation."""
        state, scored = self._state, scored or self._state.latest
        if scored is None or scored.step != state.step or scored.dev_bleu is None:
            return
        if state.best is None or self._merit(scored) > self._merit(state.best):
            if not self.saved_step:
                self.save()  # a run with best weights can always be resumed
            file = self._weights(dev_loss=scored.dev_loss, dev_bleu=scored.dev_bleu)
            file.save(self._writer.run.weights_file("best"))
            state.best = scored

    def publish(self) -> None:
        self._weights().save(self._writer.run.weights_file("live"), durable=False)
        size = self._train_step.parameters.master.nbytes
        self._next_live = time.monotonic() + max(_LIVE_SECONDS, size / _LIVE_BYTES_A_SECOND)

    def withdraw_live(self) -> None:
        self._writer.run.weights_file("live").unlink(missing_ok=True)

    def _merit(self, scored: StepRecord) -> tuple[float, float]:
        """One order over all evaluations, so that the best can only get better."""
        bleu = 0.0 if self._config.keep_best == "loss" else scored.dev_bleu or 0.0
        return bleu, -math.inf if scored.dev_loss is None else -scored.dev_loss

    def _recall_best(self) -> None:
        """From the file itself: a kill can leave it newer or older than the checkpoint knows."""
        known, self._state.best = self._state.best, None
        with suppress(UserError, FileNotFoundError):
            kept = ModelFile.load(self._writer.run.weights_file("best")).metadata
            scored = StepRecord(kept.step, None, 0, dev_loss=kept.dev_loss, dev_bleu=kept.dev_bleu)
            self._state.best = known if kept.dev_bleu is None else scored  # format 1 has no scores
        self.keep_if_best()

    def _weights(self, **scores: float | None) -> ModelFile:
        metadata = replace(self._metadata, step=self._state.step, **scores)
        return ModelFile(metadata, named_weights(self._train_step.model))
