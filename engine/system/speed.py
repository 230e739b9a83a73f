"""How fast this machine's cores really are, so that `auto` picks a model that they can train."""

import math
import time

import torch
from torch import nn

from engine.system.hardware import DTYPES

_SECONDS = 0.06  # long enough to feel other programs' share of the core
_USUAL_PASSES = {
    "fp32": 810,
    "bf16": 2430,
    "fp16": 810,
}  # a second, on the core that auto's speeds were taken on


def relative_core_speed(precision: str) -> float:
    """In steps of two, so that one command on one machine nearly always chooses alike."""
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
    return float(2 ** round(math.log2(passes / seconds / _USUAL_PASSES[precision])))
