"""How fast this machine's cores really are, so that `auto` picks a model that they can train."""

import math
import time
from functools import cache

import torch
from torch import nn

from engine.system.hardware import DTYPES

_SECONDS = 0.06  # long enough to feel other programs' share of the core
# Passes a second, and the training speed that goes with them.
_IN_BF16, _IN_FP32 = (2430, 3), (620, 1)


@cache  # the runs of a sweep are planned alike
def relative_core_speed(precision: str) -> float:
    """1 is the nominal speed in `auto`. It goes in steps of two, so one machine chooses alike."""
    x = torch.ones(512, 128, dtype=DTYPES[precision])
    expand, contract = x.new_ones(384, 128) / 128, x.new_ones(128, 384) / 384

    def feed_forward() -> None:
        inner = nn.functional.linear(nn.functional.layer_norm(x, (128,)), expand).relu()
        (x + nn.functional.linear(inner, contract)).softmax(-1)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    feed_forward()  # the first pass compiles its kernels
    started, passes = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < _SECONDS:
        feed_forward()
        passes += 1
    torch.set_num_threads(threads)
    usual_passes, usual_speed = _IN_BF16 if precision == "bf16" else _IN_FP32
    return usual_speed * 2.0 ** round(math.log2(passes / seconds / usual_passes))
