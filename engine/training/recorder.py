"""What rank 0 does around a step: logs it, and evaluates and saves when that is due."""

import math
import time
from collections.abc import Sequence

import msgspec
import torch
from msgspec.structs import replace

from engine.corpus import Pair
from engine.errors import UserError
from engine.runs.metrics import StepRecord
from engine.runs.tensorboard import TensorBoard
from engine.runs.writer import RunWriter
from engine.training.budget import Budget, TrainState
from engine.training.checkpointing import Checkpointer
from engine.training.plan import Plan
from engine.training.reporter import Reporter
from engine.training.step import StepResult, TrainStep
from engine.training.validation import Validator

_REPORT_SECONDS = 0.25
_LAYER_NORM_STEPS = 50
_SKIPS_BY_CHANCE = 2  # in a row; after more, the weights are not trusted
_MOST_SKIPS_IN_A_ROW = 20


class Recorder:
    def __init__(
        self, writer: RunWriter, plan: Plan, learner: TrainStep, dev: Sequence[Pair], ranks: int
    ) -> None:
        run, self._config = writer.run, plan.config.training
        saved = plan.start.metadata.trainer if plan.start else None
        self._at = at = msgspec.convert(saved or {}, TrainState)
        self._writer, self._learner = writer, learner
        self._keeper = Checkpointer(run, plan.metadata(0), learner)
        self._examiner = Validator(learner, plan.metadata(0), dev, run)
        self._board = TensorBoard(run, at.step) if self._config.tensorboard else None
        self.budget = Budget(
            self._config, at, run.manifest().budgets, learner.order.steps_per_epoch
        )
        self._reporter = Reporter(writer, at, self.budget.schedule)
        self._unreported: list[tuple[StepRecord, StepResult]] = []
        self._saved_step, self._skips, self._parts = at.step, 0, learner.parts
        self._rate_factor, self._reported = 0.0, time.monotonic()
        writer.cut_back(at.log_sizes)
        if at.best and at.best.step == at.step:  # a kill may have come between the two saves
            self._keeper.keep_best(at.step)
        self._reporter.announce(plan, learner, ranks)
        self.budget.stopwatch.restart()

    def begin_step(self) -> tuple[int, float]:
        """The next step's number, and its share of the peak learning rate."""
        if self._writer.status.state == "paused":
            self._writer.update(state="training")
            self.budget.stopwatch.restart()
        self._rate_factor = self.budget.next_rate_factor()
        return self._at.step + 1, self._rate_factor

    def wants_layer_norms(self) -> bool:
        return self._at.step % _LAYER_NORM_STEPS == 0

    def end_step(self, result: StepResult) -> None:
        at, keeper = self._at, self._keeper
        self.budget.count_step(result.tokens)
        rate, seconds = float(f"{self._config.lr * self._rate_factor:.6g}"), round(at.seconds, 3)
        self._unreported.append((StepRecord(at.step, None, rate, seconds, result.tokens), result))

        evaluate = self.budget.evaluation_due(
            self._examiner.cost, repeatable_device=self._learner.device.type == "cpu"
        )
        report = time.monotonic() - self._reported >= _REPORT_SECONDS
        if evaluate or report or keeper.live_due() or keeper.checkpoint_due():
            self._report(evaluate)
            if keeper.checkpoint_due():
                self._checkpoint()
            if keeper.live_due() and self._healthy():
                keeper.publish(at.step)

    def save(self) -> bool:
        """Whether the checkpoint is now of this step. Bad weights never replace good ones."""
        self._report()
        if saved := self._checkpoint():
            self._keeper.withdraw_live()
        return saved

    def pause(self) -> None:
        if self._writer.status.state != "paused":
            self.save()
            self._writer.update(state="paused", tokens_per_second=None)

    def close(self) -> None:
        if not self.save():
            raise self._diverged()
        if self._board:
            self._board.close()
        finished = self.budget.is_spent()
        state = "finished" if finished else "stopped"
        total = self._at.step if finished else self._writer.status.total_steps
        self._writer.log(f"{state} at step {self._at.step}")
        self._writer.update(state=state, seconds_left=None, total_steps=total)

    def _report(self, evaluate: bool = False) -> None:
        records = [self._completed(record, result) for record, result in self._unreported]
        self._unreported, self._reported = [], time.monotonic()
        if not records:
            return
        if evaluate and self._healthy():
            records[-1] = self._evaluated(records[-1])
        self._writer.add_steps(records)
        if self._board:
            self._board.add(records)
        if records[-1] is self._at.latest and self._is_best(records[-1]):
            self._at.best = records[-1]
            if not self._saved_step:
                self._checkpoint()  # a run with best weights can always be resumed
            self._keeper.keep_best(self._at.step)
        if self._learner.parts != self._parts:
            self._parts = parts = self._learner.parts
            self._reporter.say(f"Memory ran out, so each batch is now computed in {parts} parts.")
        self._reporter.show(loss=records[-1].loss, lr=records[-1].lr)
        if self._skips >= _MOST_SKIPS_IN_A_ROW:
            raise self._diverged()

    def _completed(self, record: StepRecord, result: StepResult) -> StepRecord:
        loss, norm = _finite(result.loss), _finite(result.grad_norm)
        self._skips = self._skips + 1 if norm is None else 0
        if norm is None:
            cause = "loss" if loss is None else "gradient"
            self._reporter.say(
                f"Skipped the batch of step {record.step}: its {cause} was not finite."
            )
        by_layer = {name: _finite(each) for name, each in (result.layer_norms or {}).items()}
        return replace(record, loss=loss, grad_norm=norm, layer_grad_norms=by_layer or None)

    def _evaluated(self, record: StepRecord) -> StepRecord:
        loss, bleu = self._examiner.score()
        try:
            self._writer.add_pins(self._examiner.retranslate_pins(record.step))
        except UserError as error:  # someone's edit of pins.json is no reason to stop training
            self._reporter.say(str(error))
        self.budget.count_evaluation()
        if loss is None or bleu is None:
            return record
        self._at.latest = replace(record, dev_loss=_finite(loss), dev_bleu=round(bleu, 2))
        return self._at.latest

    def _is_best(self, new: StepRecord) -> bool:
        """BLEU on a few pairs is noisy, and loss turns up before BLEU does: either may win."""
        best = self._at.best
        if new.dev_loss is None:
            return False
        if best is None or best.dev_loss is None or new.dev_loss <= best.dev_loss:
            return True
        return self._config.keep_best != "loss" and (new.dev_bleu or 0) > (best.dev_bleu or 0)

    def _healthy(self) -> bool:
        """A step's own loss says nothing of the weights that its update left behind."""
        return (
            self._skips <= _SKIPS_BY_CHANCE
            and bool(self._learner.weights.master.sum().isfinite())
            and self._examiner.loss_is_finite()
        )

    def _checkpoint(self) -> bool:
        if self._saved_step != self._at.step and self._healthy():
            self._at.log_sizes = self._writer.mark()
            self._keeper.checkpoint(self._at.step, msgspec.to_builtins(self._at))
            self._saved_step = self._at.step
        return self._saved_step == self._at.step

    def _diverged(self) -> UserError:
        first = self._at.step - max(self._skips - 1, 0)
        kept = f" The checkpoint of step {self._saved_step} is kept." if self._saved_step else ""
        return UserError(
            f"Training diverged: the loss or its gradient has not been finite since step {first}."
            f"{kept}\nStart a new run with a lower lr or a longer warmup."
        )


def _finite(number: torch.Tensor | float) -> float | None:
    value = float(number)
    return float(f"{value:.7g}") if math.isfinite(value) else None
