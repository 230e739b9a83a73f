"""All that rank 0 does around a step: keeps time, logs, and evaluates and saves when it is due."""

import math
import time
from collections import deque
from collections.abc import Sequence

import msgspec
import torch
from msgspec import Struct
from msgspec.structs import replace

from engine.corpus import Pair
from engine.decoding.translator import Translator
from engine.errors import UserError
from engine.runs.journal import Journal
from engine.runs.records import StepRecord
from engine.runs.tensorboard import TensorBoard
from engine.training.examiner import Examiner
from engine.training.keeper import Keeper
from engine.training.learner import Learner, StepResult
from engine.training.plan import Plan
from engine.training.schedule import Schedule

_REPORT_SECONDS = 0.25
_LAYER_NORM_STEPS = 50
_MOST_SKIPS_IN_A_ROW = 20
_EVALUATION_SHARE = 0.04  # of the time
_LONGEST_GAP = 0.02  # of the run so far: a long run need not be evaluated every few seconds


class Standing(Struct):
    """What a checkpoint holds besides tensors. The step is also the position in the data."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    budgets: int = 1  # which of the run's budgets is being spent, and where it began
    budget_step: int = 0
    budget_second: float = 0.0
    evaluated_tokens: int = 0
    evaluation_seconds: float = 0.0  # in all
    latest: StepRecord | None = None  # the latest step that was evaluated
    best: StepRecord | None = None
    log_sizes: tuple[int, int] = (0, 0)


class Recorder:
    def __init__(
        self,
        journal: Journal,
        plan: Plan,
        learner: Learner,
        dev: Sequence[Pair],
        standing: Standing,
        ranks: int,
    ) -> None:
        run, self._config = journal.run, plan.config.training
        self._journal, self._learner, self._at = journal, learner, standing
        self._keeper = Keeper(run, plan, learner)
        translator = Translator(learner.model, plan.description(0), len(learner.lanes))
        self._examiner = Examiner(translator, dev, run)
        self._board = TensorBoard(run, standing.step) if self._config.tensorboard else None
        if (budgets := run.manifest().budgets) != standing.budgets:
            standing.budgets = budgets
            standing.budget_step, standing.budget_second = standing.step, standing.seconds
        self._schedule = Schedule(
            self._config,
            learner.order.steps_per_epoch,
            standing.budget_step,
            standing.budget_second,
        )
        self._unreported: list[tuple[StepRecord, StepResult]] = []
        self._recent = deque([(standing.seconds, standing.step, standing.tokens)], maxlen=40)
        self._saved_step, self._skips, self._parts = standing.step, 0, learner.parts
        self._rate_factor = self._evaluation_cost = self._step_cost = 0.0
        journal.cut_back(standing.log_sizes)
        self._announce(plan, ranks)
        self._ticked = self._reported = time.monotonic()

    def budget_spent(self) -> bool:
        return self._at.step > self._at.budget_step and self._spent() >= 1

    def begin_step(self) -> tuple[int, float]:
        """The next step's number, and its share of the peak learning rate."""
        if self._journal.status.state == "paused":
            self._journal.update(state="training")
            self._ticked = time.monotonic()
        self._rate_factor = self._schedule.rate_factor(
            self._at.step + 1, min(self._spent(), 0.9999)
        )
        return self._at.step + 1, self._rate_factor

    def wants_layer_norms(self) -> bool:
        return self._at.step % _LAYER_NORM_STEPS == 0

    def end_step(self, result: StepResult) -> None:
        at = self._at
        at.step, at.tokens = at.step + 1, at.tokens + result.tokens
        elapsed = time.monotonic() - self._ticked
        # Ctrl+Z, or a laptop's sleep, is a pause and not one very long step.
        suspended = self._step_cost and elapsed > 10 + 20 * self._step_cost
        self._step_cost = self._step_cost if suspended else elapsed
        at.seconds, self._ticked = at.seconds + self._step_cost, self._ticked + elapsed
        rate, seconds = float(f"{self._config.lr * self._rate_factor:.6g}"), round(at.seconds, 3)
        self._unreported.append((StepRecord(at.step, None, rate, seconds, result.tokens), result))

        evaluate = self._evaluation_due()
        if evaluate or self._keeper.live_due() or self._ticked - self._reported >= _REPORT_SECONDS:
            self._report(evaluate)
            if self._keeper.checkpoint_due():
                self._checkpoint()
            if self._keeper.live_due() and self._healthy():
                self._keeper.publish(at.step)

    def pause(self) -> None:
        if self._journal.status.state != "paused":
            self._report()
            if self._checkpoint():
                self._keeper.withdraw_live()
            self._journal.update(state="paused", tokens_per_second=None)

    def close(self) -> None:
        finished = self.budget_spent()
        self._report()
        self._checkpoint()
        if self._skips and finished:
            raise self._diverged()
        self._keeper.withdraw_live()
        state = "finished" if finished else "stopped"
        total = self._at.step if finished else self._journal.status.total_steps
        self._journal.log(f"{state} at step {self._at.step}")
        self._journal.update(state=state, seconds_left=None, total_steps=total)

    def _spent(self) -> float:
        """The last evaluation is part of a budget of minutes, so time is kept back for it."""
        return self._schedule.spent(self._at.step, self._at.seconds + self._evaluation_cost)

    def _evaluation_due(self) -> bool:
        at, when = self._at, self._config.evaluate
        if self.budget_spent() or when != "often":
            ends_epoch = at.step % self._learner.order.steps_per_epoch == 0
            return self.budget_spent() or (when == "epoch" and ends_epoch)
        # Scoring a token costs about as much as training on it, so counting tokens keeps to the
        # share, and repeats exactly. Where a run cannot repeat anyway, the clock has a say too.
        gap = max(self._examiner.tokens / _EVALUATION_SHARE, at.tokens * _LONGEST_GAP, 20_000)
        exact = self._schedule.steps and self._learner.device.type == "cpu"
        in_time = at.evaluation_seconds + self._evaluation_cost <= at.seconds * _EVALUATION_SHARE
        return at.tokens - at.evaluated_tokens >= gap and bool(exact or in_time)

    def _report(self, evaluate: bool = False) -> None:
        records = [self._completed(record, result) for record, result in self._unreported]
        self._unreported, self._reported = [], time.monotonic()
        if not records:
            return
        if evaluate and self._healthy():
            records[-1] = self._evaluated(records[-1])
        self._journal.add_steps(records)
        if self._board:
            self._board.add(records)
        if records[-1] is self._at.latest and self._is_best(records[-1]):
            self._at.best = records[-1]
            if not self._journal.run.weights_file("last").exists():
                self._checkpoint()  # a run with best weights can always be resumed
            self._keeper.keep_best(self._at.step)
        if self._learner.parts != self._parts:
            self._parts = self._learner.parts
            self._say(f"Memory ran out, so each batch is now computed in {self._parts} parts.")
        self._show(loss=records[-1].loss, lr=records[-1].lr)
        if self._skips >= _MOST_SKIPS_IN_A_ROW:
            raise self._diverged()

    def _completed(self, record: StepRecord, result: StepResult) -> StepRecord:
        loss, norm = _finite(result.loss), _finite(result.grad_norm)
        self._skips = self._skips + 1 if norm is None else 0
        if norm is None:
            cause = "loss" if loss is None else "gradient"
            self._say(f"Skipped the batch of step {record.step}: its {cause} was not finite.")
        by_layer = {name: _finite(each) for name, each in (result.layer_norms or {}).items()}
        return replace(record, loss=loss, grad_norm=norm, layer_grad_norms=by_layer or None)

    def _evaluated(self, record: StepRecord) -> StepRecord:
        at, started = self._at, time.monotonic()
        loss, bleu, pinned = self._examiner.examine(at.step)
        self._journal.add_pins(pinned)
        was_last = self.budget_spent()
        cost = time.monotonic() - started
        at.seconds, self._ticked = at.seconds + cost, self._ticked + cost
        at.evaluation_seconds, at.evaluated_tokens = at.evaluation_seconds + cost, at.tokens
        self._evaluation_cost = self._evaluation_cost if was_last else cost
        if loss is None or bleu is None:
            return record
        at.latest = replace(record, dev_loss=_finite(loss), dev_bleu=round(bleu, 2))
        return at.latest

    def _is_best(self, new: StepRecord) -> bool:
        """BLEU on a few pairs is noisy, and loss turns up before BLEU does: either may win."""
        best = self._at.best
        if best is None or (new.dev_loss or math.inf) <= (best.dev_loss or math.inf):
            return True
        return self._config.keep_best != "loss" and (new.dev_bleu or 0) > (best.dev_bleu or 0)

    def _healthy(self) -> bool:
        return not self._skips and self._keeper.weights_are_finite()

    def _checkpoint(self) -> bool:
        """Whether the last checkpoint is now of this step. Bad weights never replace good ones."""
        if self._saved_step != self._at.step and self._healthy():
            self._at.log_sizes = self._journal.mark()
            self._keeper.checkpoint(self._at.step, msgspec.to_builtins(self._at))
            self._saved_step = self._at.step
        return self._saved_step == self._at.step

    def _diverged(self) -> UserError:
        kept = f" The checkpoint of step {self._saved_step} is kept." if self._saved_step else ""
        return UserError(
            f"Training diverged: the loss or its gradient has not been finite since step "
            f"{self._at.step - self._skips + 1}. Try a lower lr or a longer warmup.{kept}"
        )

    def _say(self, message: str) -> None:
        self._journal.log(message)
        self._journal.status = replace(self._journal.status, message=message)

    def _announce(self, plan: Plan, ranks: int) -> None:
        hardware, device = plan.config.hardware, self._learner.device
        notes = list(plan.facts.notes)
        if long := plan.facts.train_pairs - len(self._learner.dataset):
            notes.append(f"Left out {long:,} pairs of over {plan.config.data.max_length} tokens.")
        where = f"{device} {hardware.precision}"
        where += f" x{hardware.threads}" if device.type == "cpu" else ""
        where += f", {ranks} ranks" if ranks > 1 else ""
        self._journal.log(
            " ".join([f"From step {self._at.step} on {where}: {plan.summary()}.", *notes])
        )
        card = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
        self._show(
            state="training",
            message=" ".join(notes),
            progress=None,
            device=where,
            gpu_uuid=str(card.uuid) if card else None,
            plan=plan.summary(),
            parameters=len(self._learner.weights.master),
        )

    def _show(self, **changes: object) -> None:
        at, schedule = self._at, self._schedule
        self._recent.append((at.seconds, at.step, at.tokens))
        seconds, steps, tokens = (
            b - a for a, b in zip(self._recent[0], self._recent[-1], strict=True)
        )
        total, left = schedule.outlook(at.step, at.seconds, seconds / steps if steps else None)
        latest, best = at.latest, at.best
        self._journal.update(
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


def _finite(number: torch.Tensor | float) -> float | None:
    value = float(number)
    return float(f"{value:.7g}") if math.isfinite(value) else None
