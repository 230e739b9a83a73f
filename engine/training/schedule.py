"""How much of its budget a run has spent, and the learning rate that goes with that."""

import math
from dataclasses import dataclass

from engine.config.schema import TrainingConfig


@dataclass(frozen=True)
class Schedule:
    """For one budget. A run that is given another starts a new schedule from where it stands."""

    config: TrainingConfig
    steps_per_epoch: int
    first_step: int = 0
    first_second: float = 0.0

    @property
    def steps(self) -> int | None:
        """None under a budget of minutes."""
        return (
            self.config.epochs * self.steps_per_epoch if self.config.epochs else self.config.steps
        )

    def spent(self, step: int, seconds: float) -> float:
        """The share of the budget that is gone after this many steps and seconds."""
        if self.steps:
            return (step - self.first_step) / self.steps
        assert self.config.minutes is not None
        return (seconds - self.first_second) / (60 * self.config.minutes)

    def outlook(
        self, step: int, seconds: float, step_seconds: float | None
    ) -> tuple[int | None, float | None]:
        """The last step and the seconds left. The one that the budget does not fix is estimated."""
        if self.steps:
            last = self.first_step + self.steps
            return last, (last - step) * step_seconds if step_seconds else None
        left = max(0.0, 1 - self.spent(step, seconds)) * 60 * (self.config.minutes or 0)
        return step + round(left / step_seconds) if step_seconds else None, left

    def rate_factor(self, step: int, spent: float) -> float:
        """The share of the peak rate for a step, counted from 1."""
        config, warmup = self.config, max(1, self.config.warmup)
        match config.schedule:
            case "constant":
                return min(1.0, step / warmup)
            case "noam":  # Vaswani et al. 2017, equation 3, scaled so that it peaks at 1
                return min(step / warmup, math.sqrt(warmup / step))
            case "decay":  # up, level, then straight down to zero as the budget runs out
                rise = min(1.0, (step - self.first_step) / warmup)
                return rise * min(1.0, (1 - spent) / (1 - config.hold))
