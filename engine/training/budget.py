"""Where a run stands against its budget: its clock, its rate, and when to evaluate."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct
from torch import Tensor

from engine.config.schema import TrainingConfig
from engine.runs.metrics import StepRecord
from engine.training.schedule import Schedule

# Of the time. A small model's curves are watched as it trains; a large one's time is dear.
_EVALUATION_SHARE, _FOR_A_LARGE_MODEL, _LARGE = 0.04, 0.01, 15_000_000
_BORROWED = 0.3  # of the time that is left
_LONGEST_GAP = 0.02  # of the run so far: a long run need not be evaluated every few seconds
_SHORTEST_GAP = 20_000  # tokens
_ANNEALING = 0.2  # of the steps so far: what an early ending takes to bring the rate down

OwnSchedule = Callable[[int, TrainingConfig], float]


class TrainState(Struct):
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
    records: tuple[float, float] | None = None  # this budget's highest dev BLEU and lowest loss
    stalled: int = 0  # evaluations since either was beaten
    annealing: tuple[int, int] | None = None  # the step at which patience ran out, and the last
    first_loss: float = 0.0
    log_sizes: tuple[int, int] = (0, 0)


class Stopwatch:
    def __init__(self) -> None:
        self._previous: dict[str, float] = defaultdict(float)
        self.restart()

    def restart(self) -> None:
        self._started = time.monotonic()

    def lap(self, task: str) -> float:
        """The seconds that the task has taken, since the last lap of any task."""
        now, previous = time.monotonic(), self._previous[task]
        elapsed = self._previous[task] = now - self._started
        self._started = now
        # Ctrl+Z, or a laptop's sleep, is a pause and not one very long step.
        return previous if previous and elapsed > 10 + 20 * previous else elapsed


class Budget:
    def __init__(
        self, config: TrainingConfig, state: TrainState, number: int, steps_per_epoch: int
    ) -> None:
        """`number` counts the run's budgets. A new one begins where the run stands."""
        self._config, self._state = config, state
        if number != state.budgets:
            state.budgets = number
            state.budget_step, state.budget_second = state.step, state.seconds
            state.records, state.stalled, state.annealing = None, 0, None
        self.schedule = Schedule(config, steps_per_epoch, state.budget_step, state.budget_second)
        self.stopwatch = Stopwatch()
        self._evaluation_cost = 0.0

    def is_spent(self) -> bool:
        begun = self._state.step > self._state.budget_step
        return begun and max(self._share_spent(), self._share_annealed()) >= 1

    def next_rate_factor(self, own: OwnSchedule | None = None) -> float:
        """`own` is a schedule from the user's parts."""
        step, spent = self._state.step + 1, min(self._share_spent(), 0.9999)
        factor = float(own(step, self._config)) if own else self.schedule.rate_factor(step, spent)
        return factor * (1 - self._share_annealed())

    def lose_patience(self) -> str | None:
        """Call after each evaluation. When patience runs out, begins the ending and says why."""
        state, latest = self._state, self._state.latest
        if latest is None or latest.dev_loss is None or state.annealing or self.is_spent():
            return None
        bleu = 0.0 if self._config.keep_best == "loss" else latest.dev_bleu or 0.0
        highest, lowest = state.records or (-1.0, latest.dev_loss)
        state.stalled = 0 if bleu > highest or latest.dev_loss < lowest else state.stalled + 1
        state.records = max(bleu, highest), min(latest.dev_loss, lowest)
        if not 0 < self._config.patience <= state.stalled:
            return None
        steps = math.ceil(_ANNEALING * (state.step - state.budget_step))
        if self._share_spent() * (1 + _ANNEALING) >= 1:  # the budget ends as soon
            return None
        state.annealing = state.step, state.step + steps
        return f"{self._stalled()}, so the rate now falls to zero, by step {state.step + steps}."

    def early_ending(self) -> str:
        return f"Stopped early. {self._stalled()}; patience=0 spends the whole budget."

    def outlook(self, step_seconds: float | None) -> tuple[int | None, float | None]:
        """The last step and the seconds left."""
        state = self._state
        if state.annealing:
            last = state.annealing[1]
            return last, step_seconds and (last - state.step) * step_seconds
        return self.schedule.outlook(state.step, state.seconds, step_seconds)

    def count_step(self, tokens: int) -> None:
        self._state.step += 1
        self._state.tokens += tokens
        self._state.seconds += self.stopwatch.lap("step")

    def count_evaluation(self) -> None:
        state, cost = self._state, self.stopwatch.lap("evaluation")
        if not self.is_spent():  # a quick last evaluation must not reopen the budget
            self._evaluation_cost = cost
        state.seconds += cost
        state.evaluation_seconds += cost
        state.evaluated_tokens = state.tokens

    def evaluation_due(self, cost_in_tokens: int, parameters: Tensor) -> bool:
        state, when = self._state, self._config.evaluate
        if self.is_spent():
            return True
        if self._config.evaluate_steps:
            return state.step % self._config.evaluate_steps == 0
        if when != "often":
            return when == "epoch" and state.step % self.schedule.steps_per_epoch == 0
        # Spacing by tokens lets a resumed run repeat exactly. On a GPU, or under a budget of
        # minutes, it would not anyway, so there the time that evaluations take is limited too.
        share = _EVALUATION_SHARE if len(parameters) < _LARGE else _FOR_A_LARGE_MODEL
        gap = max(cost_in_tokens / share, state.tokens * _LONGEST_GAP, _SHORTEST_GAP)
        exact = parameters.is_cpu and self.schedule.steps is not None
        # The first evaluations are slow, as the model rambles, so they may borrow from later ones.
        left = max(0.0, 1 - self._share_spent()) * 60 * (self._config.minutes or 0)
        allowed = (state.seconds + left * _BORROWED) * share
        in_time = state.evaluation_seconds + self._evaluation_cost <= allowed
        return state.tokens - state.evaluated_tokens >= gap and (exact or in_time)

    def _stalled(self) -> str:
        count = self._config.patience
        return f"The dev scores had not improved for {count} evaluation{'s' * (count > 1)}"

    def _share_annealed(self) -> float:
        first, last = self._state.annealing or (self._state.step, math.inf)
        return (self._state.step - first) / (last - first)

    def _share_spent(self) -> float:
        """The last evaluation is part of a budget of minutes, so time is kept back for it."""
        return self.schedule.spent(self._state.step, self._state.seconds + self._evaluation_cost)
