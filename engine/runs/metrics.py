"""What a run measures as it trains, and how that is plotted.

A number added to StepRecord reaches metrics.jsonl, the CSV export and TensorBoard. An entry added
to PLOTS reaches History, the PNG export and the workbench's charts.
"""

import math
from typing import NamedTuple, SupportsFloat

from msgspec import Struct


class DevScore(Struct, frozen=True):
    loss: float | None
    bleu: float


class StepRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of metrics.jsonl. JSON has no NaN, so a number that is not finite is null.

    A fine-tune's first line is step 0, which has only the starting model's dev scores.
    """

    step: int
    loss: float | None  # nats per target token, without label smoothing
    lr: float
    seconds: float = 0.0
    tokens: int = 0  # target tokens in this step
    grad_norm: float | None = None
    layer_grad_norms: dict[str, float | None] | None = None  # "encoder.1" and so on; now and then
    dev_loss: float | None = None  # with several dev sets, the mean of those that decide
    dev_bleu: float | None = None
    dev_sets: dict[str, DevScore] | None = None  # by name, if there are several


def recordable(number: SupportsFloat) -> float | None:
    value = float(number)
    return float(f"{value:.7g}") if math.isfinite(value) else None


_TABLES = ("layer_grad_norms", "dev_sets")
SCALARS = tuple(name for name in StepRecord.__struct_fields__ if name not in _TABLES)


class Plot(NamedTuple):
    name: str
    title: str
    remark: str = ""  # follows the title where there is room
    train: str | None = None  # a field of StepRecord that every step has
    dev: str | None = None  # a field that only evaluated steps have
    noisy: bool = False  # whether smoothing and a logarithmic axis are offered


PLOTS = (
    Plot("loss", "Loss", "nats per token", train="loss", dev="dev_loss", noisy=True),
    Plot("bleu", "Dev BLEU", "greedy", dev="dev_bleu"),
    Plot("rate", "Learning rate", train="lr"),
)


class PinRecord(Struct, frozen=True):
    """One line of pinned.jsonl: a pinned sentence as the model translated it at one step."""

    step: int
    source: str
    translation: str
    source_words: list[str]
    target_words: list[str]
    attention: list[list[float]]  # a row for each target word
