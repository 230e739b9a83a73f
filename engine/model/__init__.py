"""The models. Start with transformer.py.

These names load torch only when they are first used, so a file's metadata can be read without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.model.build import build_model, count_parameters
    from engine.model.tokens import Tokens, VocabularySizes
    from engine.model.transformer import Transformer

__all__ = ["Tokens", "Transformer", "VocabularySizes", "build_model", "count_parameters"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'engine.model' has no attribute {name!r}")
    home = "tokens" if name == "Tokens" else "build"
    return getattr(import_module(f"engine.model.{home}"), name)
