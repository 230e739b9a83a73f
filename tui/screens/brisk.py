"""A mixin for every screen, to be named before Textual's own class."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from textual import events

_PATIENCE = 0.1  # seconds


class Brisk:
    """Opens with its widgets styled once. Left to itself, Textual styles them all three times."""

    def on_compose(self: Any) -> None:
        across = self.HORIZONTAL_BREAKPOINTS or self.app.HORIZONTAL_BREAKPOINTS
        for room, steps in zip(self.app.size, (across, self.VERTICAL_BREAKPOINTS), strict=True):
            if steps:
                self.add_class(max(step for step in steps if step[0] <= room)[1])

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = False

    def on_resize(self: Any, event: events.Resize) -> None:
        # Textual answers each size with another event, so two in flight would alternate for ever.
        if event.size != self.app.size:
            event.prevent_default()

    async def claim_key(self, event: events.Key) -> bool:
        """Sees each key before the next is delivered. True keeps it from the focused widget."""
        return False


async def briefly(content: Awaitable[object]) -> None:
    """Await this on mounting: content that comes quickly saves painting an empty screen first."""
    with suppress(TimeoutError):
        await asyncio.wait_for(content, _PATIENCE)
