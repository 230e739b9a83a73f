"""The tasks of training: the schedule and the loss."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from engine.exercises.task import Layer, Task, seeded_randn

TASKS: dict[str, Task] = {}

_randn = seeded_randn()


# The schedule


def learning_rate(
    step: int,
    warmup: int,
    peak: float,
    *,
    ahead: int = 0,
    rise: Callable[[int, int], float] = lambda step, warmup: step / warmup,
    fall: Callable[[int, int], float] = lambda step, warmup: math.sqrt(warmup / step),
    swapped: bool = False,
    top: Callable[[float, int], float] = lambda peak, warmup: peak,
) -> float:
    piece = rise if (step + ahead <= warmup) != swapped else fall
    return top(peak, warmup) * piece(step + ahead, warmup)


TASKS["learning_rate"] = Task(
    learning_rate,
    ["the rate"],
    [
        (step, warmup, peak)
        for warmup, peak in ((4, 0.5), (30, 3.0))
        for step in (1, 2, warmup - 1, warmup, warmup + 1, 2 * warmup, 25 * warmup)
    ],
    {
        "ahead": {
            1: "The rate is one step early: the first step is already step 1.",
            -1: "The rate is one step late: step 1 should not have the rate 0.",
        },
        "rise": {
            lambda step, warmup: 1: "There is no warm-up: the rate starts at its peak.",
            lambda step, warmup: (
                (warmup / step) ** 0.5
            ): "There is no warm-up: the rate only falls.",
            lambda step, warmup: step // warmup: "The rate is rounded down to 0 in the warm-up.",
        },
        "fall": {
            lambda step, warmup: 1: "The rate never falls after the warm-up.",
            lambda step, warmup: step / warmup: "The rate goes on rising after the warm-up.",
            lambda step, warmup: (step / warmup) ** 0.5: "The rate rises after the warm-up.",
            lambda step, warmup: warmup / step: "The rate falls too fast, like 1 / step.",
            lambda step, warmup: step**-0.5: "The rate drops with a jump as the warm-up ends.",
            lambda step, warmup: (step - warmup) ** -0.5: "The fall counts its steps afresh.",
        },
        "swapped": {True: "The two pieces are swapped: the rate falls first, and then rises."},
        "top": {
            lambda peak, warmup: 1: "`peak` is left out: your rate peaks at 1.",
            lambda peak, warmup: peak / warmup**0.5: "The shape is right, but the peak is too low.",
        },
    },
    [("the warm-up is one step", (1, 1, 0.5)), ("the step is very late", (10**6, 4000, 40.0))],
)


# The loss


def smoothed_loss(
    logits: Tensor,
    labels: Tensor,
    smoothing: float,
    pad: int,
    *,
    log_p: Layer = lambda logits: logits.log_softmax(-1),
    target: Callable[..., Tensor] = lambda label, e, v: label * (1 - e) + e / v,
    sign: int = -1,
    mean: Callable[[Tensor, Tensor], Tensor] = lambda losses, real: losses[real].mean(),
) -> Tensor:
    size = logits.shape[-1]
    q = target(torch.nn.functional.one_hot(labels, size), smoothing, size)
    return mean(sign * (q * log_p(logits)).sum(-1), labels != pad)


_OVER_OTHERS = "The smoothing is spread over the other V - 1 tokens, and not over all V."
_NOT_ONE = "Your target distribution does not sum to 1."

TASKS["smoothed_loss"] = Task(
    smoothed_loss,
    ["the loss, of shape ()"],
    [
        (_randn(2, 4, 6) * 2, torch.tensor([[3, 1, 5, 2], [4, 2, 0, 0]]), 0.3, 0),
        (_randn(3, 2, 5) * 2, torch.tensor([[1, 2], [4, 0], [3, 0]]), 0.1, 0),
    ],
    {
        "log_p": {
            lambda logits: logits.log_softmax(1): "The softmax is over the wrong axis: positions.",
            lambda logits: logits.log_softmax(0): "The softmax is over the wrong axis: sentences.",
            lambda logits: logits.softmax(-1): "The logarithm is left out.",
            lambda logits: logits.softmax(-1).log_softmax(-1): "The softmax is taken twice.",
            lambda logits: logits: "The logits are used as they are, with no softmax.",
        },
        "target": {
            lambda label, e, v: label: "There is no smoothing: the label has all of the target.",
            lambda label, e, v: label * (1 - e) + (1 - label) * e / (v - 1): _OVER_OTHERS,
            lambda label, e, v: label * (1 - e) + (1 - label) * e / v: _NOT_ONE,
            lambda label, e, v: label * (1 - e) + e: _NOT_ONE,
            lambda label, e, v: label * (1 - e): _NOT_ONE,
            lambda label, e, v: label + e / v: _NOT_ONE,
            lambda label, e, v: label * e + (1 - e) / v: "The smoothing has the label's share.",
        },
        "sign": {1: "The sign is turned round, so training would make the model worse."},
        "mean": {
            lambda losses, real: losses.mean(): "The padding is counted.",
            lambda losses, real: (losses * real).mean(): "The padding is counted in the divisor.",
            lambda losses, real: losses[real].sum(): "That is the sum, and not the mean.",
            lambda losses, real: losses.sum(): "That is the sum, and the padding is counted.",
            lambda losses, real: ((losses * real).sum(1) / real.sum(1)).mean(): (
                "Every sentence counts the same, where every position should."
            ),
        },
    },
    [
        ("`pad` is not 0", (_randn(2, 2, 4), torch.tensor([[0, 3], [3, 3]]), 0.2, 3)),
        ("there is no smoothing or padding", (_randn(1, 1, 4), torch.tensor([[2]]), 0.0, 0)),
        ("logits are hundreds apart", (_randn(1, 3, 5) * 200, torch.tensor([[1, 2, 3]]), 0.1, 0)),
    ],
    ["label_smoothing"],
)
