"""Work that is done while nobody types, so that no key has to wait for it."""

import asyncio
import gc
import importlib
import sys
import time
from contextlib import suppress

from engine.errors import UserError
from tui.models import ModelService

_QUIET_SECONDS = 1.0
_SCREENS = ("new_run", "runs", "explorer.answering", "lessons.figures")
_GARBAGE_DUE = 10  # collections of the younger objects, after which Python would collect them all


class Upkeep:
    def __init__(self) -> None:
        self._keyed_at = 0.0

    def postpone(self) -> None:
        self._keyed_at = time.monotonic()

    async def run(self, models: ModelService, model: str) -> None:
        """Never returns, and changes settings of the whole process."""
        sys.setswitchinterval(0.001)  # what each system call may cost while another thread is busy
        gc.set_threshold(2_000, 10, 20 * _GARBAGE_DUE)  # a full collection takes up to 0.1 s
        await self._quiet()
        with suppress(UserError, OSError):  # a first translation reads much of torch from disk
            await models.call(model, lambda translator: translator.translate("A"))
        await models.submit(_import_screens)
        while True:
            await self._quiet()
            if gc.get_count()[2] >= _GARBAGE_DUE:
                gc.collect()

    async def _quiet(self) -> None:
        await asyncio.sleep(_QUIET_SECONDS)
        while time.monotonic() - self._keyed_at < _QUIET_SECONDS:
            await asyncio.sleep(_QUIET_SECONDS)


def _import_screens() -> None:
    for name in _SCREENS:
        importlib.import_module(f"tui.screens.{name}")
