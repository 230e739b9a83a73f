"""Tells a bad batch, which is skipped, from weights that have blown up, which are never saved."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from engine.batching.batches import make_batch
from engine.errors import UserError
from engine.runs.metrics import StepRecord
from engine.system.hardware import is_out_of_memory
from engine.training.budget import TrainState
from engine.training.loss import batch_loss
from engine.training.step import TrainStep

_BAD_STEPS_BY_CHANCE = 2  # in a row; after more, the weights are not trusted
_MOST_BAD_STEPS = 20  # in a row
_TIMES_UNTRAINED = 3  # a loss this many times an untrained model's has blown up
_PROBE_PAIRS = 8


class DivergenceCheck:
    def __init__(self, train_step: TrainStep, state: TrainState) -> None:
        self._model, self._master = train_step.model, train_step.parameters.master
        self._state, self._bad_steps = state, 0
        dataset = train_step.dataset
        pairs = np.linspace(0, len(dataset) - 1, _PROBE_PAIRS).astype(np.int64)
        self._probe = make_batch(dataset, pairs, self._model.can_pack).to(train_step.device)

    def watch(self, records: Sequence[StepRecord]) -> None:
        for record in records:
            self._state.first_loss = self._state.first_loss or record.loss or 0.0
            good = record.grad_norm is not None and self._is_sane(record.loss)
            self._bad_steps = 0 if good else self._bad_steps + 1

    def has_diverged(self) -> bool:
        return self._bad_steps >= _MOST_BAD_STEPS

    @torch.no_grad()
    def weights_are_healthy(self) -> bool:
        """A step's loss was taken before its update, so a few training pairs are scored again."""
        if self._bad_steps > _BAD_STEPS_BY_CHANCE or not self._master.sum().isfinite():
            return False
        try:
            loss = batch_loss(self._model.eval(), self._probe, smoothing=0.0)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            return True  # as far as is known, and a run that is out of memory has to save
        finally:
            self._model.train()
        return self._is_sane(loss.item() / len(self._probe.labels))

    def error(self, saved_step: int) -> UserError:
        first = self._state.step - max(self._bad_steps - 1, 0)
        kept = f" The checkpoint of step {saved_step} is kept." if saved_step else ""
        return UserError(
            f"Training diverged: the loss or its gradient has been huge or not finite since step "
            f"{first}.{kept}\nStart a new run with a lower lr or a longer warmup."
        )

    def _is_sane(self, loss: float | None) -> bool:
        untrained = max(self._state.first_loss, math.log(self._model.sizes.target))
        return loss is not None and loss < _TIMES_UNTRAINED * untrained
