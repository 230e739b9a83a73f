"""Loads torch and the heavier screens, and collects garbage, while nobody types."""

import asyncio
import gc
import importlib
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from engine.errors import UserError
from tui.services.models import ModelService

_QUIET_SECONDS = 1.0
_GARBAGE_DUE = 10  # collections of the younger objects, after which Python would collect them all


class Preloader:
    def __init__(self, must_wait: Callable[[], bool]) -> None:
        self._keyed_at, self._must_wait = 0.0, must_wait

    def postpone(self) -> None:
        self._keyed_at = time.monotonic()

    async def run(self, models: ModelService, model: str, modules: Sequence[str]) -> None:
        """Never returns, and changes settings of the whole process."""
        sys.setswitchinterval(0.001)  # how long the screen may wait for another thread's GIL
        gc.set_threshold(2_000, 10, 20 * _GARBAGE_DUE)  # a full collection takes up to 0.1 s
        await self._quiet()
        while self._must_wait():
            await self._quiet()
        with suppress(UserError):  # a first translation reads much of torch from disk
            await models.call(model, lambda translator: translator.translate("A"))
        for module in modules:
            with suppress(UserError):  # reported when the module is needed
                await models.submit(partial(importlib.import_module, module))
        while True:
            await self._quiet()
            if gc.get_count()[2] >= _GARBAGE_DUE:
                gc.collect()

    async def _quiet(self) -> None:
        await asyncio.sleep(_QUIET_SECONDS)
        while time.monotonic() - self._keyed_at < _QUIET_SECONDS:
            await asyncio.sleep(_QUIET_SECONDS)
