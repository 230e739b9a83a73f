"""attentui's engine: corpora, models, training and decoding, with no front end.

Importing it is quick: torch is loaded when something first needs it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.api import load as load
    from engine.api import resolve as resolve
    from engine.api import resume as resume
    from engine.api import train as train
    from engine.decoding.results import AttentionMap as AttentionMap
    from engine.decoding.results import Translation as Translation
    from engine.decoding.translator import Translator as Translator
    from engine.errors import UserError as UserError
    from engine.runs import Run as Run
    from engine.runs import Status as Status

_HOMES = {
    "AttentionMap": "decoding.results",
    "Run": "runs",
    "Status": "runs",
    "Translation": "decoding.results",
    "Translator": "decoding.translator",
    "UserError": "errors",
    "load": "api",
    "resolve": "api",
    "resume": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(f"engine.{_HOMES[name]}"), name)
