"""Writes each step's metrics, and keeps the run's status up to date for its viewers."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from msgspec.structs import replace

from engine.runs.metrics import PinRecord, StepRecord, recordable
from engine.runs.tensorboard import TensorBoard
from engine.runs.writer import RunWriter
from engine.training.budget import Budget, TrainState
from engine.training.plan import Plan
from engine.training.step import StepResult, TrainStep

_FLUSH_SECONDS = 0.25
_FLUSHES_IN_A_SPEED = 40


class Logger:
    """Steps are added as they are taken, collected from the device now and then, and flushed."""

    def __init__(
        self,
        writer: RunWriter,
        plan: Plan,
        train_step: TrainStep,
        state: TrainState,
        budget: Budget,
    ) -> None:
        self._writer, self._train_step = writer, train_step
        self._state, self._budget, self._lr = state, budget, plan.config.training.lr
        self._on_device: list[tuple[StepRecord, StepResult]] = []
        self._records: list[StepRecord] = []
        self._flushed_at = time.monotonic()
        self._recent: deque[tuple[float, int, int]] = deque(maxlen=_FLUSHES_IN_A_SPEED)
        tensorboard = plan.config.training.tensorboard
        self._tensorboard = TensorBoard(writer.run, state.step) if tensorboard else None
        self._announce(plan)

    def add(self, result: StepResult, lr_factor: float) -> None:
        state, lr = self._state, float(f"{self._lr * lr_factor:.6g}")
        record = StepRecord(state.step, None, lr, round(state.seconds, 3), result.tokens)
        self._on_device.append((record, result))

    def due(self) -> bool:
        return time.monotonic() - self._flushed_at >= _FLUSH_SECONDS

    def collect(self) -> list[StepRecord]:
        self._records = [self._with_numbers(*each) for each in self._on_device]
        self._on_device = []
        return self._records

    def add_scores(self, scores: Mapping[str, Any], pins: Sequence[PinRecord]) -> None:
        """To the newest step that was collected, or before the first, to step 0."""
        self._writer.add_pins(pins)
        if scores:
            self._records = self._records or [self.scored({})]
            self._state.latest = self._records[-1] = self.scored(scores, self._records[-1])

    def scored(self, scores: Mapping[str, Any], record: StepRecord | None = None) -> StepRecord:
        record = record or StepRecord(self._state.step, None, 0.0)
        return replace(record, **scores)

    def flush(self) -> None:
        records, self._records, self._flushed_at = self._records, [], time.monotonic()
        if not records:
            return
        self._writer.add_steps(records)
        if self._tensorboard:
            self._tensorboard.add(records)
        if notices := self._train_step.notices:
            self._writer.say(" ".join(notices))
            notices.clear()
        self._writer.status = replace(self._writer.status, loss=records[-1].loss, lr=records[-1].lr)

    def close(self, finished: bool) -> None:
        if self._tensorboard:
            self._tensorboard.close()
        ending = "finished" if finished else "stopped"
        self._writer.log(f"{ending} at step {self._state.step}")
        total = self._state.step if finished else self._writer.status.total_steps
        self.show(state=ending, seconds_left=None, total_steps=total)

    def show(self, **changes: object) -> None:
        state, schedule = self._state, self._budget.schedule
        self._recent.append((state.seconds, state.step, state.tokens))
        seconds, steps, tokens = (
            b - a for a, b in zip(self._recent[0], self._recent[-1], strict=True)
        )
        total, left = self._budget.outlook(seconds / steps if steps else None)
        latest, best = state.latest, state.best
        figures = {
            "step": state.step,
            "total_steps": total,
            "epoch": state.step / schedule.steps_per_epoch,
            "seconds": state.seconds,
            "seconds_left": left,
            "tokens_per_second": tokens / seconds if seconds else None,
            "dev_step": latest and latest.step,
            "dev_loss": latest and latest.dev_loss,
            "dev_bleu": latest and latest.dev_bleu,
            "dev_sets": latest and latest.dev_sets,
            "best_dev_loss": best and best.dev_loss,
            "best_dev_bleu": best and best.dev_bleu,
        }
        self._writer.update(**figures | changes)

    def _with_numbers(self, record: StepRecord, result: StepResult) -> StepRecord:
        loss, norm = recordable(result.loss), recordable(result.grad_norm)
        if norm is None:
            cause = "loss" if loss is None else "gradient"
            self._writer.say(
                f"Skipped the batch of step {record.step}: its {cause} was not finite."
            )
        by_layer = {
            name: recordable(each) for name, each in (result.layer_grad_norms or {}).items()
        }
        return replace(record, loss=loss, grad_norm=norm, layer_grad_norms=by_layer or None)

    def _announce(self, plan: Plan) -> None:
        train_step, hardware = self._train_step, self._train_step.hardware
        device, ranks = train_step.device, train_step.world.world_size
        long, most = plan.facts.train_pairs - len(train_step.dataset), plan.config.data.max_length
        note = f"Left out {long:,} pairs of over {most} tokens." if long else ""
        where = f"{device} {hardware.precision}"
        where += f" x{hardware.threads}" if device.type == "cpu" else ""
        where += f", {ranks} ranks" if ranks > 1 else ""
        start = f"From step {self._state.step} on {where}: {plan.summary()}."
        self._writer.log(" ".join([start, *plan.facts.notes, note]).strip())
        card = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
        self.show(
            state="training",
            message=note,
            progress=None,
            device=where,
            gpu_uuid=str(card.uuid) if card else None,
            plan=plan.summary(),
            parameters=len(train_step.parameters.master),
        )
