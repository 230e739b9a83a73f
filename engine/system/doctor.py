"""What a run would use on this machine, and what to do about anything that holds it back."""

import os
import platform
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from engine.config.schema import HardwareConfig
from engine.system import machine
from engine.system.paths import cache_folder, pretrained_folder, runs_folder

_GIB = 1 << 30
_EXTRAS = {
    "ctranslate2": "export --format ctranslate2",
    "tensorboard": "train --tensorboard",
}


class Finding(NamedTuple):
    subject: str
    found: str
    remedy: str | None = None  # only for a problem


def examine(runs_dir: str | Path | None = None) -> list[Finding]:
    memory = machine.load()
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
    from engine.system.cards import why_unused
    from engine.system.hardware import resolve_hardware

    chosen = resolve_hardware(HardwareConfig())
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    precision: str = chosen.precision
    if chosen.device == "cpu":
        precision += " (this CPU " + ("has" if precision == "bf16" else "lacks") + " fast bf16)"
    return [
        Finding("torch", f"{torch.__version__}, {build}"),
        *_card_findings(),
        Finding("Device", chosen.device, why_unused() or None),
        Finding("Precision", precision),
        Finding("Threads", f"{chosen.threads}, of {machine.usable_cores()} usable cores"),
    ]


def _card_findings() -> list[Finding]:
    """Under the numbers that --device and --devices take, which need not be nvidia-smi's."""
    import torch

    from engine.system.cards import cuda_cards

    unseen = {gpu.uuid: (index, gpu) for index, gpu in enumerate(machine.gpus())}
    findings = []
    for card in cuda_cards():
        index, gpu = unseen.pop(card.uuid, (card.number, None))
        found = _described(gpu) if gpu else torch.cuda.get_device_name(card.number)
        found += f"; {index} in nvidia-smi" if index != card.number else ""
        findings.append(Finding(f"GPU {card.number}", found))
    return findings + [
        Finding("GPU", f"{gpu.name}, not seen by torch") for _, gpu in unseen.values()
    ]


def _described(gpu: machine.Gpu) -> str:
    memory = f"{gpu.memory_used / _GIB:.1f} of {gpu.memory_total / _GIB:.1f} GiB in use"
    return f"{gpu.name}, {gpu.percent:.0f}% busy, {memory}" if gpu.memory_total else gpu.name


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
