"""What this machine has and how busy it is, found without torch and without touching a GPU."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil


class Gpu(NamedTuple):
    name: str
    uuid: str
    percent: float
    memory_used: int  # bytes
    memory_total: int


class Load(NamedTuple):
    name: str  # "CPU", or "GPU 0" and so on
    percent: float
    memory_used: int  # bytes
    memory_total: int


def usable_cores() -> int:
    """Physical cores, within what a scheduler or a container allows this process."""
    cores = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):  # no such file, or no quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, quota // period))
    return cores


def gpus() -> list[Gpu]:
    """NVIDIA cards, in the order of nvidia-smi."""
    if not _driver_answers():
        return []
    import pynvml

    cards = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            memory = pynvml.nvmlDeviceGetMemoryInfo(card)
            name, uuid = pynvml.nvmlDeviceGetName(card), pynvml.nvmlDeviceGetUUID(card)
            percent = pynvml.nvmlDeviceGetUtilizationRates(card).gpu
            cards.append(Gpu(name, uuid.removeprefix("GPU-"), percent, memory.used, memory.total))
    return cards


def freest_gpu(uuids: Sequence[str]) -> int:
    """Which of these cards has most memory free. CUDA and the driver number cards differently."""
    free = {gpu.uuid: gpu.memory_total - gpu.memory_used for gpu in gpus()}
    return max(range(len(uuids)), key=lambda index: free.get(uuids[index], 0))


def load(gpu_uuid: str | None = None) -> Load:
    """That card's load, or else the CPU's since the last call, and the RAM's."""
    for index, gpu in enumerate(gpus() if gpu_uuid else []):
        if gpu.uuid == gpu_uuid:
            return Load(f"GPU {index}", gpu.percent, gpu.memory_used, gpu.memory_total)
    memory = psutil.virtual_memory()
    return Load("CPU", psutil.cpu_percent(), memory.total - memory.available, memory.total)


@cache
def _driver_answers() -> bool:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True
