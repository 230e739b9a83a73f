"""What this machine has and how busy it is, found without torch and without touching a GPU."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

PCI_DEVICES = Path("/sys/bus/pci/devices")


class Gpu(NamedTuple):
    name: str
    uuid: str
    percent: float
    memory_used: int  # bytes
    memory_total: int
    capability: tuple[int, int] | None = None


class Driver(NamedTuple):
    answers: bool
    cuda: int | None = None  # the newest major version of CUDA that it runs
    error: str = ""  # why one that is installed does not answer


class Load(NamedTuple):
    name: str  # "CPU" or "GPU"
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
    """NVIDIA cards, in the order of nvidia-smi, which need not be CUDA's."""
    if not driver().answers:
        return []
    import pynvml

    cards = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            percent, used, total, capability = 0, 0, 0, None
            # Cards that are partitioned, or share the CPU's memory, do not report all of these.
            with suppress(pynvml.NVMLError):
                percent = pynvml.nvmlDeviceGetUtilizationRates(card).gpu
            with suppress(pynvml.NVMLError):
                memory = pynvml.nvmlDeviceGetMemoryInfo(card)
                used, total = memory.used, memory.total
            with suppress(pynvml.NVMLError):
                capability = pynvml.nvmlDeviceGetCudaComputeCapability(card)
            name, uuid = pynvml.nvmlDeviceGetName(card), pynvml.nvmlDeviceGetUUID(card)
            cards.append(Gpu(name, uuid.removeprefix("GPU-"), percent, used, total, capability))
    return cards


def has_nvidia_card() -> bool:
    """Even one without a driver, which Linux still lists as a display controller."""
    for device in PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith("0x10de") and kind.startswith("0x03"):
                return True
    return bool(gpus() or driver().error)


@cache
def driver() -> Driver:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        absent = pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED
        return Driver(False, error="" if error.value in absent else str(error))
    with suppress(pynvml.NVMLError):
        return Driver(True, pynvml.nvmlSystemGetCudaDriverVersion() // 1000)
    return Driver(True)


def load(gpu_uuid: str | None = None) -> Load:
    """That card's load, or else the CPU's since the last call, and the RAM's."""
    for gpu in gpus() if gpu_uuid else []:
        if gpu.uuid == gpu_uuid and gpu.memory_total:
            return Load("GPU", gpu.percent, gpu.memory_used, gpu.memory_total)
    memory = psutil.virtual_memory()
    return Load("CPU", psutil.cpu_percent(), memory.total - memory.available, memory.total)
