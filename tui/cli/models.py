"""Open a model to translate with, at full speed."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from engine.decoding.results import Precision
from engine.errors import UserError

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

MODEL_HELP = "A run's name or path, a model's file or folder, hf:OWNER/NAME, or pretrained."
PrecisionOption = Annotated[
    Precision, Option(help="int8 is faster and nearly the same. It needs ctranslate2.")
]


def open_model(
    model: str,
    runs_dir: Path | None,
    device: str | None,
    threads: int | None,
    precision: Precision = "fp32",
) -> "Translator":
    from engine.config.parsing import checked
    from engine.runs.registry import find_weights

    checked({"device": device or "cpu"})  # mistakes are refused before the wait for torch
    if not (weights := find_weights(model, runs_dir)).exists():
        raise UserError(f"{weights} is missing. Reinstall attentui, or choose a run with --model.")

    # Importing torch makes a great many lasting objects, and the collector would sift them in vain.
    gc.disable()
    from engine.decoding.translator import Translator
    from engine.system.machine import usable_cores

    threads = threads or usable_cores()
    try:
        if precision == "fp32":
            from engine.system.hardware import configure_process

            configure_process(threads=1)  # the search takes more where they help
        return Translator.load(model, runs_dir, device or "cpu", threads, precision)
    finally:
        gc.freeze()
        gc.enable()
