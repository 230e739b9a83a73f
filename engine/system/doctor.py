"""What a run would use on this machine, and what to do about anything that holds it back."""

import os
import platform
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from engine.config.schema import HardwareConfig
from engine.system.machine import gpus, load, usable_cores
from engine.system.paths import cache_folder, pretrained_folder, runs_folder

_GIB = 1 << 30
_EXTRAS = {
    "ctranslate2": "export --format ctranslate2",
    "matplotlib": "export --format png",
    "tensorboard": "train --tensorboard",
}


class Finding(NamedTuple):
    subject: str
    found: str
    remedy: str | None = None  # only for a problem


def examine(runs_dir: str | Path | None = None) -> list[Finding]:
    memory = load()
    free, total = (memory.memory_total - memory.memory_used) / _GIB, memory.memory_total / _GIB
    return [
        Finding("Python", f"{platform.python_version()} on {platform.platform(terse=True)}"),
        *_torch_findings(),
        Finding("Memory", f"{free:.1f} of {total:.1f} GiB free"),
        _folder("Runs", runs_folder(runs_dir), "--runs-dir or ATTENTUI_RUNS"),
        _folder("Cache", cache_folder(), "ATTENTUI_CACHE"),
        _pretrained(),
        *(
            Finding(package, f"{'installed' if find_spec(package) else 'absent'}; for `{use}`")
            for package, use in _EXTRAS.items()
        ),
    ]


def _torch_findings() -> list[Finding]:
    try:
        import torch
    except (ImportError, OSError) as error:
        return [Finding("torch", f"does not load: {error}", "Reinstall it: pip install torch")]
    from engine.system.hardware import resolve_hardware

    cards, chosen = gpus(), resolve_hardware(HardwareConfig())
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    unused = bool(cards) and not chosen.device.startswith("cuda")
    precision: str = chosen.precision
    if chosen.device == "cpu":
        precision += " (this CPU " + ("has" if precision == "bf16" else "lacks") + " fast bf16)"
    return [
        Finding("torch", f"{torch.__version__}, {build}"),
        *(
            Finding(
                f"GPU {index}",
                f"{card.name}, {card.percent:.0f}% busy, "
                f"{card.memory_used / _GIB:.1f} of {card.memory_total / _GIB:.1f} GiB in use",
            )
            for index, card in enumerate(cards)
        ),
        Finding("Device", chosen.device, _why_no_gpu(torch.version.cuda) if unused else None),
        Finding("Precision", precision),
        Finding("Threads", f"{chosen.threads}, of {usable_cores()} usable cores"),
    ]


def _why_no_gpu(cuda_version: str | None) -> str:
    if cuda_version is None:
        return (
            "This machine has a GPU, but its torch is the CPU-only build. "
            "Replace it with one for CUDA: pip install --force-reinstall torch"
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES={visible!r} may be hiding the GPUs from torch. Unset it."
    return (
        f"torch cannot use the GPU: the driver may be too old for CUDA {cuda_version}. "
        "Update it, or install a torch built for the CUDA version that nvidia-smi shows."
    )


def _folder(subject: str, path: Path, chosen_by: str) -> Finding:
    existing = next(folder for folder in (path, *path.parents) if os.access(folder, os.F_OK))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        return Finding(subject, f"{path}, not writable", f"Choose another folder with {chosen_by}.")
    free = shutil.disk_usage(existing).free / _GIB
    remedy = f"Free some space, or choose another folder with {chosen_by}." if free < 1 else None
    return Finding(subject, f"{path}, {free:.1f} GiB free", remedy)


def _pretrained() -> Finding:
    if (pretrained_folder() / "model.safetensors").exists():
        return Finding("pretrained", "installed")
    return Finding("pretrained", "absent", "Reinstall attentui, or name a run with --model.")
