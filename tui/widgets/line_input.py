"""A text field for fast typists and slow links, where keys arrive several at a time."""

import asyncio

from textual import events
from textual.widgets import Input


class LineInput(Input):
    async def on_key(self, event: events.Key) -> None:
        """Textual would act on Enter or Backspace late, after the letters that followed it."""
        bindings = self._bindings.key_to_bindings.get(event.key)
        if bindings and await self.app.run_action(bindings[0].action, self):
            event.prevent_default()
            event.stop()

    async def caught_up(self) -> None:
        """Returns when every key that it has been sent is in its value."""
        done = asyncio.Event()
        if self.call_later(done.set):
            await done.wait()
