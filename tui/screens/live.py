"""What the screens that follow runs have in common."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from textual import events, on, work
from textual.screen import Screen

from engine.runs import Run
from tui.screens.brisk import Brisk, briefly
from tui.watching import RunView
from tui.widgets.figure import workbench

_POLL_SECONDS = 1.0


class LiveScreen(Brisk, Screen[None]):
    """Reads its runs' folders in a thread while it is in view, and calls `show` on a change."""

    def __init__(self, runs: Sequence[Run] = ()) -> None:
        super().__init__()
        self.runs = list(runs)
        self.views: dict[Run, RunView] = {}
        self._wanted, self._has_shown = asyncio.Event(), asyncio.Event()
        self._covered = False

    def show(self) -> None:
        """Bring the panes up to date with `views`."""
        raise NotImplementedError

    def read(self, runs: Sequence[Run]) -> dict[Run, RunView]:
        """Runs in a thread."""
        return workbench(self).watcher.views(runs)

    def look_again(self) -> None:
        """Read and show without waiting for the next poll."""
        self._wanted.set()

    @on(events.Mount)
    async def _first_look(self) -> None:
        self.look_again()
        self._poll()
        if self is not workbench(self).main:  # whose prompt is of use before its plots
            await briefly(self._has_shown.wait())

    def on_screen_suspend(self) -> None:
        self._covered = True

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        if self._covered:
            self._covered = False
            self.look_again()

    @work
    async def _poll(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _POLL_SECONDS)
            wanted, runs = self._wanted.is_set(), list(self.runs)
            self._wanted.clear()
            if wanted or self.is_active:
                views = await asyncio.to_thread(self.read, runs)
                if runs != self.runs:
                    self._wanted.set()
                elif self.is_attached and (wanted or views != self.views):
                    self.views = views
                    self.show()
                    self._has_shown.set()
