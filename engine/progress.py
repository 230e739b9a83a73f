"""How slow preparation reports to whoever is watching."""

import math
import time
from collections.abc import Callable

# Called with what is being done, how much is done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]

_SECONDS_BEFORE_ESTIMATING = 3
_SECONDS_BETWEEN_ESTIMATES = 10  # a log gets a line for each


def silent(task: str, done: int, total: int | None) -> None:
    """Report to nobody."""


def with_time_left(progress: Progress, clock: Callable[[], float] = time.monotonic) -> Progress:
    """Adds to the name of a long task, as in "Splitting, about 9 s left"."""
    current, done_then, began, due, estimate = "", 0, 0.0, 0.0, ""

    def report(task: str, done: int, total: int | None) -> None:
        nonlocal current, done_then, began, due, estimate
        now = clock()
        if task != current or done <= done_then:
            current, done_then, began, estimate = task, done, now, ""
            due = now + _SECONDS_BEFORE_ESTIMATING
        elif total and now > due:
            left = (now - began) * max(0, total - done) / (done - done_then)
            amount = f"{math.ceil(left)} s" if left < 100 else f"{left / 60:.0f} min"
            estimate, due = f", about {amount} left", now + _SECONDS_BETWEEN_ESTIMATES
        progress(task + estimate, done, total)

    return report
