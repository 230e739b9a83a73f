"""Choose where a run trains and in what precision."""

import ctypes
import os
import platform
import time
from collections.abc import Sequence

import torch
from msgspec.structs import replace

from engine.config.schema import HardwareConfig
from engine.errors import UserError
from engine.system.cards import cuda_cards, freest_card, why_unused
from engine.system.machine import usable_cores

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_MOST_THREADS = 16  # small matrices gain nothing from more


def resolve_hardware(asked: HardwareConfig, sharing: int = 1) -> HardwareConfig:
    """Replace each "auto" with a choice. `sharing` counts the processes that need these cores."""
    device = choose_device(asked.device, asked.devices)
    precision = best_precision(device) if asked.precision == "auto" else asked.precision
    threads = asked.threads or max(1, min(usable_cores() // sharing, _MOST_THREADS))
    return replace(asked, device=str(device), precision=precision, threads=threads)


def choose_device(
    name: str = "auto", devices: str | None = None, taken: Sequence[str] = ()
) -> torch.device:
    """With several devices, the first of them. `taken` has the UUID of each other run's card."""
    if devices:
        listed = ["cpu" if each == "cpu" else f"cuda:{int(each)}" for each in devices.split(",")]
        return next(iter([choose_device(each) for each in listed]))
    if name == "auto":
        usable = any(card.usable for card in cuda_cards()) and torch.cuda.is_available()
        name = "cuda" if usable else "mps" if torch.mps.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind == "mps" and not torch.mps.is_available():
        raise UserError("There is no mps device here. Use --device cpu.")
    if kind != "cuda":
        return torch.device(name)
    cards = cuda_cards()
    named = [card for card in cards if not number or card.number == int(number)]
    if usable_cards := [card for card in named if card.usable]:
        return torch.device("cuda", freest_card(usable_cards, taken).number)
    if (named or not cards) and (cause := why_unused()):
        raise UserError(cause)
    raise UserError(
        f"There is no {name} here: torch sees {len(cards)} CUDA devices. "
        "Use --device cpu, or run `attentui doctor`."
    )


def best_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    return "bf16" if device.type == "cpu" and cpu_bf16_speedup() > 1.5 else "fp32"


def cpu_bf16_speedup() -> float:
    """Measured, because a CPU without bf16 units still accepts bf16, and emulates it slowly."""

    def seconds(dtype: torch.dtype) -> float:
        x = torch.ones(256, 256, dtype=dtype)
        started = time.perf_counter()
        x @ x.T
        return time.perf_counter() - started

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    fp32, bf16 = (min(seconds(d) for _ in range(8)) for d in (torch.float32, torch.bfloat16))
    torch.set_num_threads(threads)
    return fp32 / bf16


def is_out_of_memory(error: BaseException) -> bool:
    said = "out of memory" in str(error) or "can't allocate memory" in str(error)
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


def configure_process(threads: int) -> None:
    """For a process whose one job is to train or to translate."""
    keep_freed_memory()
    torch.set_num_threads(threads)


def keep_freed_memory() -> None:
    """Stop glibc handing big blocks back after each step, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(top_pad, 16 << 20)
        libc.mallopt(mmap_threshold, 1 << 28)
