"""The app's one thread for torch, so that neither loading it nor using it holds up a key."""

import asyncio
import gc
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, lru_cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from engine.errors import UserError

if TYPE_CHECKING:
    from engine.decoding.translator import NewestTranslator, Translator

T = TypeVar("T")

_MODELS_KEPT = 4
_FRAMES_SHOWN = 6
_FRESH_SECONDS = 1.5  # weights looked for this recently are used as they are


class ModelService:
    """Runs jobs one at a time on the CPU, with one torch thread: the rest is the trainer's."""

    def __init__(self) -> None:
        self.busy = False
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._follower = lru_cache(_MODELS_KEPT)(_Follower)
        # A daemon, unlike an executor's thread, is not waited for at exit.
        self._thread = threading.Thread(target=self._serve, name="models", daemon=True)

    async def call(self, model: str, fn: "Callable[[Translator], T]") -> T:
        """`fn` of the newest weights of a run's path, a model file or "pretrained".

        Every failure is a UserError. A call that is cancelled before its turn costs nothing.
        """
        return await self.submit(lambda: fn(self._follower(model).translator(_FRESH_SECONDS)))

    async def preload(self, model: str) -> "Translator":
        """Load any newer weights now, so that a `call` need not. Compute only through `call`."""
        return await self.submit(lambda: self._follower(model).translator(0))

    def close(self) -> None:
        self._jobs.put(None)

    async def submit(self, work: Callable[[], T]) -> T:
        future: Future[T] = Future()
        self._jobs.put((future, work))
        if self._thread.ident is None:
            self._thread.start()
        return await asyncio.wrap_future(future)

    def _serve(self) -> None:
        while job := self._jobs.get():
            future, work = job
            if future.set_running_or_notify_cancel():
                self.busy = True
                try:
                    _load_torch()
                    future.set_result(work())
                except UserError as error:
                    future.set_exception(error)
                except BaseException as error:  # a user's own part may raise anything, or exit
                    future.set_exception(UserError(describe(error)))
                self.busy = False


def describe(error: BaseException) -> str:
    """The error in a line, and then its innermost frames."""
    cause = traceback.format_exception_only(error)[-1].strip()
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-_FRAMES_SHOWN))
    return f"{cause}\nTraceback (most recent call last):\n{frames.rstrip()}"


class _Follower:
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

    torch.set_num_threads(1)
    gc.freeze()  # else every full collection walks torch's objects, and a key waits for it
    return NewestTranslator
