"""What every screen has: it holds back keys that it is not ready for, and reports failures."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, TypeVar

from textual import events
from textual.screen import Screen

from engine.errors import UserError
from tui.safe_text import printable_lines

Result = TypeVar("Result")

BACKGROUND = "background"  # keys wait for every worker whose group does not begin with this


class BaseScreen(Screen[Result]):
    UNBOUND_KEYS: ClassVar[dict[str, str]] = {}  # for the help: what its widgets' keys do

    def holds(self, event: events.Key | events.Paste) -> bool:
        """Whether this key must wait, because an earlier one has yet to take effect."""
        return any(not worker.group.startswith(BACKGROUND) for worker in self.workers)

    def attempt(self, job: Callable[[], Awaitable[object] | None]) -> None:
        """Do something that the user asked for, and say why if it cannot be done."""

        async def finish(rest: Awaitable[object]) -> None:
            with self.reporting():
                await rest

        with self.reporting():
            if rest := job():
                self.app.run_worker(finish(rest))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            self.tell(str(error), problem=True)

    def tell(self, message: str, problem: bool = False) -> None:
        message = printable_lines(message)
        self.notify(message, severity="error" if problem else "information", markup=False)

    def on_compose(self) -> None:
        # With this and the next handler, Textual styles a new screen once instead of three times.
        across = self.HORIZONTAL_BREAKPOINTS or self.app.HORIZONTAL_BREAKPOINTS
        for room, steps in zip(self.app.size, (across, self.VERTICAL_BREAKPOINTS), strict=True):
            if steps:
                self.add_class(max(step for step in steps if step[0] <= room)[1])

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = False

    def on_resize(self, event: events.Resize) -> None:
        # Textual answers each size with another event, so two in flight would alternate for ever.
        if event.size != self.app.size:
            event.prevent_default()


async def wait_briefly(content: Awaitable[object]) -> None:
    """Await this on mounting: content that comes quickly saves painting an empty screen first."""
    with suppress(TimeoutError):
        await asyncio.wait_for(content, 0.1)
