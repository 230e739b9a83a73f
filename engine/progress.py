"""How slow preparation reports to whoever is watching."""

from collections.abc import Callable

# Called with what is being done, how much is done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


def silent(task: str, done: int, total: int | None) -> None:
    """Report to nobody."""
