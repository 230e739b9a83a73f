"""The app's one thread for torch, so that neither loading it nor using it holds up a key."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from engine.decoding.translator import NewestTranslator, Translator

T = TypeVar("T")

_MODELS_KEPT = 4


class ModelService:
    """Runs jobs one at a time on the CPU, with one torch thread: the rest is the trainer's."""

    def __init__(self) -> None:
        self.busy = False
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._follower = lru_cache(_MODELS_KEPT)(_follow)
        # A daemon, unlike an executor's thread, is not waited for at exit.
        self._thread = threading.Thread(target=self._serve, name="models", daemon=True)

    async def call(self, model: str, fn: "Callable[[Translator], T]") -> T:
        """`fn` of the newest weights of a run's path, a model file or "pretrained".

        Raises what `fn` raises, and UserError if there are no weights yet. A call that is
        cancelled before its turn costs nothing.
        """
        future: Future[T] = Future()
        self._jobs.put((future, lambda: fn(self._follower(model).current())))
        if self._thread.ident is None:
            self._thread.start()
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            future, work = job
            if future.set_running_or_notify_cancel():
                self.busy = True
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
                self.busy = False


def _follow(model: str) -> "NewestTranslator":
    import torch

    from engine.decoding.translator import NewestTranslator

    torch.set_num_threads(1)
    return NewestTranslator(model)
