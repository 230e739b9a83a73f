"""The app's one thread for torch, so that neither loading it nor using it holds up a key."""

import asyncio
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from engine.analysis.live_model import LiveModel, short_name, split_direction
from engine.errors import UserError

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

T = TypeVar("T")

SLOW_SECONDS = 0.2  # a longer wait is announced

_MODELS_KEPT = 4
_FRAMES_SHOWN = 3
_FRESH_SECONDS = 1.5  # weights looked for this recently are used as they are


class ModelService:
    """Runs jobs one at a time, on the CPU."""

    def __init__(self) -> None:
        self.busy = False
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._model = lru_cache(_MODELS_KEPT)(LiveModel)
        # A daemon, unlike an executor's thread, is not waited for at exit.
        self._thread = threading.Thread(target=self._serve, name="models", daemon=True)

    async def call(self, model: str, fn: "Callable[[Translator], T]") -> T:
        """`fn` of the newest weights of a model.

        Every failure is a UserError. A call that is cancelled before its turn costs nothing.
        """

        def job() -> T:
            if (translator := self.translator(model, _FRESH_SECONDS)).needs_direction:
                raise UserError(
                    f"{short_name(model)} knows many languages. Name a pair with /langs or Ctrl+O."
                )
            return fn(translator)

        return await self.submit(job)

    async def preload(self, model: str) -> "Translator":
        """Load any newer weights now, so that a `call` need not. Compute only through `call`."""
        return await self.submit(lambda: self.translator(model))

    def translator(self, model: str, tolerance: float = 0) -> "Translator":
        """Blocks, so it is for the model's thread, or for before the screen opens."""
        name, langs = split_direction(model)
        return self._model(name).translator(tolerance, langs)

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
                    future.set_result(work())
                except UserError as error:
                    future.set_exception(error)
                except BaseException as error:  # a user's own part may raise anything, or exit
                    future.set_exception(UserError(describe(error)))
                self.busy = False


def describe(error: BaseException) -> str:
    """The error in a line, and then its innermost frames. Those inside torch say little."""
    cause = traceback.format_exception_only(error)[-1].strip()
    stack = [f for f in traceback.extract_tb(error.__traceback__) if "/torch/" not in f.filename]
    frames = "".join(traceback.format_list(stack[-_FRAMES_SHOWN:]))
    return f"{cause}\nTraceback (most recent call last):\n{frames.rstrip()}"
