"""A mixin for every screen, to be named before Textual's own class."""

from typing import Any

from textual import events


class SteadySize:
    def on_resize(self: Any, event: events.Resize) -> None:
        # Textual answers each size with another event, so two in flight would alternate for ever.
        if event.size != self.app.size:
            event.prevent_default()
