"""Where runs, downloads and bundled assets live."""

import os
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

PRETRAINED = "pretrained"


def runs_folder(chosen: str | Path | None = None) -> Path:
    return Path(chosen or os.environ.get("ATTENTUI_RUNS") or "checkpoints").expanduser().absolute()


def cache_folder() -> Path:
    chosen = os.environ.get("ATTENTUI_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("attentui")


def demo_folder() -> Path:
    return Path(str(files("engine.bundled_data"))) / "demo"


def pretrained_folder() -> Path:
    return Path(str(files("engine.bundled_checkpoints"))) / PRETRAINED
