"""What one of the student's functions should do, and the classic ways to get it wrong.

A solution's keyword options are the places where a mistake can be made, and their defaults are
right. A mistake is recognised when the student's function gives what the solution gives with that
option changed. Its message says what is wrong, but not what to write.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

type Layer = Callable[[Tensor], Tensor]


class Wrong(Exception):
    """What to tell the student."""


class Task(NamedTuple):
    solution: Callable[..., Any]
    returns: Sequence[str]  # a description of each value
    cases: Sequence[tuple[Any, ...]]  # the arguments of ordinary calls
    mistakes: Mapping[str, Mapping[Any, str]]  # by option and then by its wrong value
    edges: Sequence[tuple[str, tuple[Any, ...]]] = ()  # harder calls, each with what is hard in it
    ready_made: Sequence[str] = ()  # torch's functions that would do the whole task


def seeded_randn() -> Callable[..., Tensor]:
    """Each module has its own, so that its cases do not depend on the order of imports."""
    generator = torch.Generator().manual_seed(1)
    return lambda *shape: torch.randn(shape, generator=generator)
