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
        self._moved_at = 0.0  # when the queue last advanced

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, event: Key | Paste) -> None:
        """Escape and Ctrl+Q discard keys that have long been waiting: there is always a way out."""
        leaving = isinstance(event, Key) and event.key in ("escape", "ctrl+q")
        if not self._waiting:
            self._moved_at = time.monotonic()
        if leaving and event.time - self._moved_at > _STUCK_SECONDS:
            self._waiting.clear()
            self._app.call_later(self._deliver, event)
        else:
            self._waiting.append(event)
            self._arrived.set()

    async def run(self) -> None:
        while await self._arrived.wait():
            while self._waiting:
                event = self._waiting[0]
                if await self._ready_for(event) and self._waiting and self._waiting[0] is event:
                    self._moved_at = time.monotonic()
                    self._app.call_later(self._deliver, self._waiting.popleft())
            self._arrived.clear()

    async def _ready_for(self, event: Key | Paste) -> bool:
        await _until(self._idle)
        screen = self._app.screen
        if _holds(screen, event):
            await asyncio.sleep(0.005)
            return False
        if isinstance(event, Key) and event.is_printable and isinstance(screen.focused, Input):
            return True  # typing does not depend on the layout, so it need not wait for a frame
        painted = asyncio.Event()
        screen.call_after_refresh(painted.set)
        await _until(lambda: painted.is_set() or screen is not self._app.screen)
        await _until(self._idle)
        return screen is self._app.screen and not _holds(screen, event)

    def _idle(self) -> bool:
        """Whether every screen is built, and every message has been handled."""
        screens = self._app.screen_stack
        nodes = [node for screen in screens for node in screen.walk_children(with_self=True)]
        built = all(screen.is_mounted for screen in screens)
        return built and not any(node.message_queue_size for node in (self._app, *nodes))


def _holds(screen: object, event: Key | Paste) -> bool:
    return isinstance(screen, BaseScreen) and screen.holds(event)


async def _until(condition: Callable[[], bool]) -> None:
    """Most waits end within a few turns of the event loop. Longer ones must not spin."""
    turns = 0
    while not condition():
        await asyncio.sleep(0 if (turns := turns + 1) < 30 else 0.002)
