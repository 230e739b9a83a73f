"""Makes keys act in the order in which they were pressed.

Textual hands a key to whichever widget has the focus as it arrives, and acts on it several messages
later. In a burst, such as a slow link delivers, a key would thus reach a widget, or a whole screen,
that the key before it is about to replace. Here each key waits until the last has had its effect.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from textual.app import App
from textual.events import Key, Paste
from textual.widgets import Input

from tui.screens.base import BaseScreen

_STUCK_SECONDS = 1.0


class KeyQueue:
    def __init__(self, app: App[Any], deliver: Callable[[Key | Paste], Awaitable[None]]) -> None:
        self._app, self._deliver = app, deliver
        self._waiting: deque[Key | Paste] = deque()
        self._arrived = asyncio.Event()
        self._held_since: float | None = None
        self._urgent: Key | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, event: Key | Paste) -> None:
        """Escape and Ctrl+Q discard keys that have long been held, so there is always a way out."""
        stuck = self._held_since and time.monotonic() - self._held_since > _STUCK_SECONDS
        if stuck and isinstance(event, Key) and event.key in ("escape", "ctrl+q"):
            self._waiting.clear()
            self._urgent = event
        self._waiting.append(event)
        self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            event = self._waiting[0]
            if await self._ready_for(event) and event is self._waiting[0]:
                self._held_since = None
                self._app.call_later(self._deliver, self._waiting.popleft())
            if not self._waiting:
                self._arrived.clear()

    async def _ready_for(self, event: Key | Paste) -> bool:
        await self._messages_handled()
        screen = self._app.screen
        if self._held(event):
            self._held_since = self._held_since or time.monotonic()
            await asyncio.sleep(0.005)
            return False
        if isinstance(event, Key) and event.is_printable and isinstance(screen.focused, Input):
            return True  # typing does not depend on the layout, so it need not wait for a frame
        painted = asyncio.Event()
        screen.call_after_refresh(painted.set)
        await _until(lambda: painted.is_set() or screen is not self._app.screen)
        await self._messages_handled()
        return screen is self._app.screen and not self._held(event)

    def _held(self, event: Key | Paste) -> bool:
        screen = self._app.screen
        return event is not self._urgent and isinstance(screen, BaseScreen) and screen.holds(event)

    async def _messages_handled(self) -> None:
        def idle() -> bool:
            screens = self._app.screen_stack
            widgets = [widget for screen in screens for widget in screen.walk_children()]
            return all(screen.is_mounted for screen in screens) and not any(
                node.message_queue_size for node in (self._app, *screens, *widgets)
            )

        await _until(idle)


async def _until(condition: Callable[[], bool]) -> None:
    """Most waits end within a few turns of the event loop. Longer ones must not spin."""
    turns = 0
    while not condition():
        await asyncio.sleep(0 if (turns := turns + 1) < 30 else 0.002)
