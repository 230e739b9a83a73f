"""A model to question beside its own training. Importing this does not load torch.

A model is named as on the command line, direction and all: "hf:google-t5/t5-small --langs en-fr".
"""

import gc
import time
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import UserError
from engine.importers.cache import canonical, converted_file, is_published
from engine.runs import Run, live_runs
from engine.system.machine import usable_cores
from engine.system.paths import PRETRAINED

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

_LANGS = " --langs "


def split_direction(model: str) -> tuple[str, str]:
    name, _, langs = model.partition(_LANGS)
    return name.strip(), langs.strip()


def with_direction(model: str, langs: str | None) -> str:
    return split_direction(model)[0] + _LANGS + langs if langs else model


def lasting_name(name: str, found: Run | Path) -> str:
    """What to call a model that `find_model` has found, whatever the working or runs folder."""
    if isinstance(found, Run):
        return str(found.path)
    return name if name == PRETRAINED else canonical(name)


def short_name(model: str) -> str:
    """Such as "preln-1", or "t5-small en-fr"."""
    name, langs = split_direction(model)
    return f"{Path(name).name.removesuffix('.safetensors')} {langs}".strip()


class LiveModel:
    """One model's newest weights. The disk is checked at most every `tolerance` seconds."""

    def __init__(self, name: str) -> None:
        _load_torch()
        from engine.decoding.translator import NewestTranslator, Translator

        self._name, self._looked = name, 0.0
        self._following = lru_cache(1)(NewestTranslator)
        self._directed = lru_cache(2)(Translator.directed)
        self._translator: Translator | None = None

    def translator(self, tolerance: float, langs: str = "") -> "Translator":
        if self._translator is None or time.monotonic() - self._looked >= tolerance:
            self._translator, self._looked = self._newest(), time.monotonic()
            _share_cores(self._translator)
        return self._directed(self._translator, langs) if langs else self._translator

    def _newest(self) -> "Translator":
        """This never downloads: a published model is read from its converted copy."""
        if not is_published(self._name):
            return self._following(self._name).current()
        if (copy := converted_file(self._name)).exists():
            return self._following(copy).current()
        if self._translator is None:
            raise UserError(f"{self._name} is no longer in the cache. Open it again.")
        return self._translator


@cache
def _load_torch() -> None:
    import torch

    import engine.decoding.torch_backend  # noqa: F401

    torch.set_num_threads(1)  # the search takes more where they help
    gc.freeze()  # else every full collection walks torch's objects, which takes 0.1 s


def _share_cores(translator: "Translator") -> None:
    """The search may use every core, unless a run is training."""
    from engine.decoding.torch_backend import TorchBackend

    if isinstance(translator.backend, TorchBackend):
        alone = all(run.status().state == "paused" for run in live_runs())
        translator.backend.workers = usable_cores() if alone else 1
