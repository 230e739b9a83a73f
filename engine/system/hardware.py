"""Choose where a run trains and in what precision."""

import ctypes
import os
import platform
import time

import torch
from msgspec.structs import replace

from engine.config.schema import HardwareConfig
from engine.errors import UserError
from engine.system.machine import freest_gpu, usable_cores

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_MOST_THREADS = 16  # small matrices gain nothing from more


def resolve_hardware(asked: HardwareConfig, sharing: int = 1) -> HardwareConfig:
    """Replace each "auto" with a choice. `sharing` counts the processes that need these cores."""
    device = choose_device(asked.device, asked.devices)
    precision = best_precision(device) if asked.precision == "auto" else asked.precision
    threads = asked.threads or max(1, min(usable_cores() // sharing, _MOST_THREADS))
    return replace(asked, device=str(device), precision=precision, threads=threads)


def still_suits(recorded: HardwareConfig) -> bool:
    """Whether choices made for a run, perhaps on another machine, can be kept on this one."""
    try:
        device = choose_device(recorded.device, recorded.devices)
    except UserError:
        return False
    return recorded.precision != "bf16" or best_precision(device) == "bf16"


def choose_device(name: str = "auto", devices: str | None = None) -> torch.device:
    """With several devices, the first of them."""
    if devices:
        listed = ["cpu" if each == "cpu" else f"cuda:{each}" for each in devices.split(",")]
        return next(iter([choose_device(each) for each in listed]))
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"There is no {name} here: torch sees {torch.cuda.device_count()} CUDA devices. "
            "Use --device cpu, or run `attentui doctor`."
        )
    if device.type == "mps" and not torch.mps.is_available():
        raise UserError("There is no mps device here. Use --device cpu.")
    if device.type == "cuda" and device.index is None:
        cards = range(torch.cuda.device_count())
        uuids = [str(torch.cuda.get_device_properties(card).uuid) for card in cards]
        return torch.device("cuda", freest_gpu(uuids))
    return device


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
