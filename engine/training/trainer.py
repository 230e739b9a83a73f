"""The training loop. Rank 0 runs it, and tells any other ranks which step to take."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from engine.batching.dataset import DevSet
from engine.errors import UserError
from engine.runs.writer import RunWriter
from engine.system.hardware import is_out_of_memory
from engine.training.budget import Budget, TrainState
from engine.training.checkpointing import Checkpointer
from engine.training.divergence import DivergenceCheck
from engine.training.logger import Logger
from engine.training.plan import Plan
from engine.training.ranks import is_lost_rank
from engine.training.step import TrainStep
from engine.training.timeline import is_timeline_step, save_snapshot
from engine.training.validation import Validator

_LAYER_GRAD_NORM_STEPS = 50
_PAUSE_SECONDS = 0.2  # between looks at the requests, while paused


class Instruction(NamedTuple):
    action: Literal["step", "wait", "end"]
    step: int = 0
    lr_factor: float = 0.0


class Trainer:
    def __init__(
        self, writer: RunWriter, plan: Plan, train_step: TrainStep, dev: Sequence[DevSet]
    ) -> None:
        saved = plan.start.metadata.trainer if plan.start else None
        self.state = state = msgspec.convert(saved or {}, TrainState)
        self.writer, self.train_step, self.world = writer, train_step, train_step.world
        budgets, epoch = writer.run.manifest().budgets, train_step.order.steps_per_epoch
        self.budget = Budget(plan.config.training, state, budgets, epoch)
        self.divergence = DivergenceCheck(train_step, state)
        self.validator = Validator(train_step, plan.metadata(0), dev, writer)
        self.checkpointer = Checkpointer(writer, plan.metadata(0), train_step, state)
        self.logger = Logger(writer, plan, train_step, state, self.budget)
        self._metadata, self._snapshots = plan.metadata(0), plan.config.training.snapshots
        self._parent = plan.start.metadata if plan.start and not saved else None

    def train(self, stop_requested: Callable[[], bool]) -> None:
        """Until the budget is spent or the run is stopped."""
        try:
            self._train(stop_requested)
        except (RuntimeError, MemoryError, UserError) as error:
            if not is_out_of_memory(error.__cause__ or error):
                raise
            self.logger.flush()
            self._save_if_healthy()
            step = self.checkpointer.saved_step
            remedy = f"Step {step} is saved: free some and resume, or use" if step else "Use"
            raise UserError(f"Out of memory. {remedy} a smaller preset.") from error
        finally:
            self.checkpointer.wait()

    def _train(self, stop_requested: Callable[[], bool]) -> None:
        if self._parent:
            self._score_starting_model(may_be_best=self._parent.origin is not None)
        self.budget.stopwatch.restart()
        try:
            while not self.budget.is_spent() and not stop_requested():
                if self.writer.run.request() == "pause":
                    self._pause(stop_requested)
                else:
                    self._step()
            self.world.broadcast(Instruction("end"))
        except RuntimeError as error:
            if is_lost_rank(error) and self.world.last_step_completed(self.train_step.device):
                self._save()
            raise
        if not self._save():
            raise self.divergence.error(self.checkpointer.saved_step)
        remarks = []
        if self.state.annealing and self.budget.is_spent():
            remarks.append(self.budget.early_ending())
        if self.state.best and self.state.best.step == 0 < self.state.step:
            remarks.append("No evaluation beat the starting model, so its weights are the best.")
        if remarks:
            self.writer.say(" ".join(remarks))
        self.logger.close(finished=self.budget.is_spent())

    def _score_starting_model(self, may_be_best: bool) -> None:
        """A published model may stay the best, so that fine-tuning cannot leave it worse."""
        self.logger.add_scores(self.validator.score(), self.validator.retranslate_pins(0))
        self.logger.flush()
        self.logger.show()
        if may_be_best:
            self.checkpointer.keep_if_best()
        self.state.latest = None  # or a resumed run would take it for the best

    def _step(self) -> None:
        own_schedule = getattr(self.train_step.model, "rate_factor", None)
        step, lr_factor = self.state.step + 1, self.budget.next_rate_factor(own_schedule)
        self.world.broadcast(Instruction("step", step, lr_factor))
        result = self.train_step(step, lr_factor, by_layer=step % _LAYER_GRAD_NORM_STEPS == 1)
        self.budget.count_step(result.tokens)
        self.logger.add(result, lr_factor)

        # What follows waits for the device, so it is done only a few times a second.
        parameters = self.train_step.parameters.master
        validate = self.budget.evaluation_due(self.validator.cost, parameters)
        save, publish = self.checkpointer.save_due(), self.checkpointer.publish_due()
        retranslate = is_timeline_step(step, dense=self._snapshots)
        uses_weights = validate or save or publish or retranslate
        if not (uses_weights or self.logger.due()):
            return
        self.divergence.watch(self.logger.collect())
        healthy = uses_weights and self.divergence.weights_are_healthy()
        if self._snapshots and (retranslate or self.budget.is_spent()) and healthy:
            metadata = replace(self._metadata, step=step)
            save_snapshot(self.writer.run, self.train_step.model, metadata)
        if retranslate and not validate and healthy:
            self.writer.add_pins(self.validator.retranslate_pins(step))
        if validate and healthy:
            self.logger.add_scores(self.validator.score(), self.validator.retranslate_pins(step))
            self.budget.count_evaluation()
            if reason := self.budget.lose_patience():
                self.writer.say(reason)
        self.logger.flush()
        if healthy:
            self.checkpointer.keep_if_best()
        self.logger.show()
        if self.divergence.has_diverged():
            raise self.divergence.error(self.checkpointer.saved_step)
        if save and healthy:
            self.checkpointer.save()
        if publish and healthy:
            self.checkpointer.publish()

    def _pause(self, stop_requested: Callable[[], bool]) -> None:
        self._save()
        self.writer.update(state="paused", tokens_per_second=None)
        while self.writer.run.request() == "pause" and not stop_requested():
            self.world.broadcast(Instruction("wait"))  # or the other ranks would time out
            time.sleep(_PAUSE_SECONDS)
        if not stop_requested():
            self.writer.update(state="training")
        self.budget.stopwatch.restart()

    def _save_if_healthy(self) -> bool:
        """False if the weights are bad: they never replace good ones."""
        self.divergence.watch(self.logger.collect())
        self.logger.flush()
        if self.checkpointer.saved_step != self.state.step:
            if not self.divergence.weights_are_healthy():
                return False
            self.checkpointer.save()
        return True

    def _save(self) -> bool:
        """Before training halts."""
        if not self._save_if_healthy():
            return False
        # From now on the best weights translate, so the newest get their chance to be those.
        # It comes after the save, so that a resumed run logs what an unbroken one would.
        if self.state.step > (self.state.latest.step if self.state.latest else 0):
            self.checkpointer.keep_if_best(self.logger.scored(self.validator.score()))
        self.logger.show()
        self.checkpointer.withdraw_live()
        return True
