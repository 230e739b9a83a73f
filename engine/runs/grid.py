"""From `--vary KEY=A,B` to the arms of a sweep."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from engine.config.parsing import checked, from_assignments, merged
from engine.config.schema import Settings
from engine.errors import UserError
from engine.runs.sweeps import written

MOST_RUNS = 200


class Arm(NamedTuple):
    name: str  # for its runs' folders
    label: str
    settings: Settings


def parse_varied(assignments: Iterable[str]) -> dict[str, list[str]]:
    """Read `lr=1e-3,3e-3`. A value with a comma of its own goes in double quotes."""
    varied: dict[str, list[str]] = {}
    for assignment in assignments:
        if "=" not in assignment or not assignment.isprintable():
            raise UserError(f"--vary takes KEY=A,B, such as lr=1e-3,3e-3; got {assignment!r}.")
        [(name, listed)] = from_assignments([assignment]).items()
        if name in varied:
            raise UserError(f"{name} is varied twice. List all of its values in one --vary.")
        values = [value.strip() for value in next(csv.reader([listed], skipinitialspace=True))]
        if not (values and all(values)):
            raise UserError(f"--vary {assignment} has an empty value. Write none for no value.")
        varied[name] = values
    return varied


def grid(
    varied: Mapping[str, Sequence[Any]], settings: Settings, seeds: int | None = None
) -> tuple[list[Arm], list[int]]:
    """An arm for each combination of the varied values, and the seeds that each is run with."""
    if seeds and "seed" in varied:
        raise UserError("Give --seeds or --vary seed=A,B, but not both.")
    runs = math.prod(map(len, varied.values())) * (seeds or 1)
    if runs > MOST_RUNS:
        raise UserError(f"That makes {runs:,} runs, and a sweep takes {MOST_RUNS}. Vary less.")
    points = []
    for values in itertools.product(*varied.values()):
        typed = checked(merged(settings, dict(zip(varied, values, strict=True))))
        if (point := {name: typed[name] for name in varied}) in points:
            raise UserError(f"--vary gives {_label(point)} twice. List each value once.")
        points.append(point)
    first = typed.get("seed", 1)
    listed = dict.fromkeys(point.pop("seed", first) for point in points)
    arms = [Arm(_name(point), _label(point), point) for point in points]
    distinct = list({arm.label: arm for arm in arms}.values())
    return distinct, list(range(first, first + seeds) if seeds else listed)


def _label(point: Settings) -> str:
    return " ".join(f"{name}={written(value)}" for name, value in point.items())


def _name(point: Settings) -> str:
    """Such as "fg-lr0.001": a word speaks for itself, and a number needs its setting's name."""
    parts = []
    for name, value in point.items():
        text = written(value)
        if text in ("none", "true", "false"):
            parts.append(f"{name}-{text}")
        else:
            parts.append(Path(text).stem if isinstance(value, str) else name + text)
    return re.sub(r"[^\w.]+", "-", "-".join(parts)).strip("-.")
