"""A model to question beside its own training. Importing this does not load torch."""

import gc
import time
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.decoding.translator import NewestTranslator, Translator


class LiveModel:
    """One model's newest weights. The disk is checked at most every `tolerance` seconds."""

    def __init__(self, model: str) -> None:
        self._newest = _load_torch()(model)
        self._translator: Translator | None = None
        self._looked = 0.0

    def translator(self, tolerance: float) -> "Translator":
        if self._translator is None or time.monotonic() - self._looked >= tolerance:
            self._translator, self._looked = self._newest.current(), time.monotonic()
        return self._translator


@cache
def _load_torch() -> "type[NewestTranslator]":
    import torch

    from engine.decoding.translator import NewestTranslator

    torch.set_num_threads(1)  # the other cores are the trainer's
    gc.freeze()  # else every full collection walks torch's objects, which takes 0.1 s
    return NewestTranslator
