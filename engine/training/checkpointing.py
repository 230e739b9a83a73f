"""Saves a run's weights: for resuming (last), for keeping (best) and for viewers (live)."""

import math
import time
from concurrent import futures
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec.structs import replace

from engine.errors import UserError
from engine.model.file import TRAINER, Metadata, ModelFile, named_weights
from engine.runs.metrics import StepRecord
from engine.runs.writer import RunWriter
from engine.training.budget import TrainState
from engine.training.step import TrainStep

_SAVE_SECONDS = 30.0
_LIVE_SECONDS = 2.5
_BYTES_A_SECOND = 2.5e6  # for each of those two: a larger model is written less often
_LARGE_MODEL = 32e6  # bytes; it is written while training goes on


class Checkpointer:
    def __init__(
        self, writer: RunWriter, metadata: Metadata, train_step: TrainStep, state: TrainState
    ) -> None:
        self._writer, self._train_step, self._state = writer, train_step, state
        self._metadata = replace(metadata, code="")  # the run's folder has it
        self._config = metadata.config.training
        self.saved_step = state.step
        self._saved_at = self._next_live = time.monotonic()
        self._size = train_step.parameters.master.nbytes
        size = self._size + sum(tensor.nbytes for tensor in train_step.state_dict().values())
        self._interval = self._config.checkpoint_seconds or max(
            _SAVE_SECONDS, size / _BYTES_A_SECOND
        )
        self._thread = futures.ThreadPoolExecutor(1, "save")  # one, so files are written in order
        self._writing: dict[str, futures.Future[None]] = {}
        writer.cut_back(state.log_sizes)
        self._recall_best()

    def save_due(self) -> bool:
        for name in [name for name, write in self._writing.items() if write.done()]:
            self._writing.pop(name).result()  # a failure is raised without delay
        return time.monotonic() - self._saved_at >= self._interval and "last" not in self._writing

    def publish_due(self) -> bool:
        return time.monotonic() >= self._next_live and "live" not in self._writing

    def save(self) -> None:
        state, train_step = self._state, self._train_step
        state.log_sizes = self._writer.mark()
        tensors = {TRAINER + name: tensor for name, tensor in train_step.state_dict().items()}
        metadata = replace(self._metadata, step=state.step, trainer=msgspec.to_builtins(state))
        self._write("last", ModelFile(metadata, named_weights(train_step.model) | tensors))
        self.saved_step, self._saved_at = state.step, time.monotonic()

    def keep_if_best(self, scored: StepRecord | None = None) -> None:
        """If the present weights have been scored: by default, in the latest evaluation."""
        state, scored = self._state, scored or self._state.latest
        if scored is None or scored.step != state.step or scored.dev_bleu is None:
            return
        if state.best is None or self._merit(scored) > self._merit(state.best):
            if not self.saved_step:
                self.save()  # a run with best weights can always be resumed
            self._write("best", self._weights(dev_loss=scored.dev_loss, dev_bleu=scored.dev_bleu))
            state.best = scored

    def publish(self) -> None:
        self._write("live", self._weights())
        self._next_live = time.monotonic() + max(_LIVE_SECONDS, self._size / _BYTES_A_SECOND)

    def withdraw_live(self) -> None:
        self.wait()
        self._writer.run.weights_file("live").unlink(missing_ok=True)

    def wait(self) -> None:
        """Until every file is written."""
        writes, self._writing = list(self._writing.values()), {}
        futures.wait(writes)
        for write in writes:
            write.result()

    def _write(self, name: Literal["last", "best", "live"], file: ModelFile) -> None:
        """A file replaces the old one only when it is whole, so a kill at any moment is safe."""

        def write(file: ModelFile) -> None:
            file.save(self._writer.run.weights_file(name), durable=name != "live")

        if self._size < _LARGE_MODEL:
            write(file)
            return
        if name in self._writing:  # or a slow disk would let copies pile up in memory
            self._writing.pop(name).result()
        copies = {key: tensor.detach().to("cpu", copy=True) for key, tensor in file.tensors.items()}
        self._writing[name] = self._thread.submit(write, ModelFile(file.metadata, copies))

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
