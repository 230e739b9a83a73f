"""Open a model to translate with, at full speed."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import UserError

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

MODEL_HELP = "A run's name or path, a model's file or folder, hf:OWNER/NAME, or pretrained."


def open_model(
    model: str, runs_dir: Path | None, device: str | None, threads: int | None
) -> "Translator":
    from engine.config.parsing import checked
    from engine.runs.registry import find_weights

    checked({"device": device or "cpu"})  # mistakes are refused before the wait for torch
    if not (weights := find_weights(model, runs_dir)).exists():
        raise UserError(f"{weights} is missing. Reinstall attentui, or choose a run with --model.")

    # Importing torch makes a great many lasting objects, and the collector would sift them in vain.
    gc.disable()
    import torch

    from engine.decoding.translator import Translator
    from engine.system.hardware import choose_device, keep_freed_memory
    from engine.system.machine import usable_cores

    gc.freeze()
    gc.enable()
    keep_freed_memory()
    torch.set_num_threads(1)  # whole batches side by side beat threads within small matrices
    chosen = choose_device(device or "cpu")
    workers = (threads or usable_cores()) if chosen.type == "cpu" else 1
    return Translator.load(model, runs_dir, str(chosen), workers)
