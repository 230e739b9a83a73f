"""What the screens that follow runs have in common."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from textual import work
from textual.screen import Screen

from engine.runs import Run
from tui.panels.figure import workbench
from tui.screens.steady import SteadySize
from tui.watching import RunView

_POLL_SECONDS = 1.0


class LiveScreen(SteadySize, Screen[None]):
    """Reads its runs' folders in a thread while it is in view, and calls `show` on a change."""

    def __init__(self, runs: Sequence[Run] = ()) -> None:
        super().__init__()
        self.runs = list(runs)
        self.views: dict[Run, RunView] = {}
        self._wanted = asyncio.Event()

    def show(self) -> None:
        """Bring the panes up to date with `views`."""
        raise NotImplementedError

    def read(self, runs: Sequence[Run]) -> dict[Run, RunView]:
        """Runs in a thread."""
        return workbench(self).watcher.views(runs)

    def look_again(self) -> None:
        """Read and show without waiting for the next poll."""
        self._wanted.set()

    def on_mount(self) -> None:
        self._wanted.set()
        self._poll()

    def on_screen_resume(self) -> None:
        self.look_again()

    @work
    async def _poll(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _POLL_SECONDS)
            wanted, runs = self._wanted.is_set(), list(self.runs)
            self._wanted.clear()
            if wanted or self.is_current:
                views = await asyncio.to_thread(self.read, runs)
                if runs != self.runs:
                    self._wanted.set()
                elif self.is_attached and (wanted or views != self.views):
                    self.views = views
                    self.show()
