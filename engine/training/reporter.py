"""Keeps a training run's status up to date for its viewers."""

from collections import deque

import torch
from msgspec.structs import replace

from engine.runs.writer import RunWriter
from engine.training.budget import TrainState
from engine.training.plan import Plan
from engine.training.schedule import Schedule
from engine.training.step import TrainStep

_REPORTS_IN_A_SPEED = 40


class Reporter:
    def __init__(self, writer: RunWriter, standing: TrainState, schedule: Schedule) -> None:
        self._writer, self._at, self._schedule = writer, standing, schedule
        self._recent: deque[tuple[float, int, int]] = deque(maxlen=_REPORTS_IN_A_SPEED)

    def announce(self, plan: Plan, learner: TrainStep, ranks: int) -> None:
        hardware, device = plan.config.hardware, learner.device
        notes = list(plan.facts.notes)
        if long := plan.facts.train_pairs - len(learner.dataset):
            notes.append(f"Left out {long:,} pairs of over {plan.config.data.max_length} tokens.")
        where = f"{device} {hardware.precision}"
        where += f" x{hardware.threads}" if device.type == "cpu" else ""
        where += f", {ranks} ranks" if ranks > 1 else ""
        self._writer.log(
            " ".join([f"From step {self._at.step} on {where}: {plan.summary()}.", *notes])
        )
        card = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
        self.show(
            state="training",
            message=" ".join(notes),
            progress=None,
            device=where,
            gpu_uuid=str(card.uuid) if card else None,
            plan=plan.summary(),
            parameters=len(learner.weights.master),
        )

    def say(self, message: str) -> None:
        """Logged now, and shown from the next update on."""
        self._writer.log(message)
        self._writer.status = replace(self._writer.status, message=message)

    def show(self, **changes: object) -> None:
        at, schedule = self._at, self._schedule
        self._recent.append((at.seconds, at.step, at.tokens))
        seconds, steps, tokens = (
            b - a for a, b in zip(self._recent[0], self._recent[-1], strict=True)
        )
        total, left = schedule.outlook(at.step, at.seconds, seconds / steps if steps else None)
        latest, best = at.latest, at.best
        self._writer.update(
            step=at.step,
            total_steps=total,
            epoch=at.step / schedule.steps_per_epoch,
            seconds=at.seconds,
            seconds_left=left,
            tokens_per_second=tokens / seconds if seconds else None,
            dev_step=latest and latest.step,
            dev_loss=latest and latest.dev_loss,
            dev_bleu=latest and latest.dev_bleu,
            best_dev_loss=best and best.dev_loss,
            best_dev_bleu=best and best.dev_bleu,
            **changes,
        )
