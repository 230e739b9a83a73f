"""What the screens that follow runs have in common."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from textual import events, on, work

from engine.runs import Run
from engine.runs.sweeps import Sweep
from engine.runs.view import RunView
from tui.screens.base import BACKGROUND, BaseScreen, Result, wait_briefly
from tui.screens.dialogs import ConfirmScreen
from tui.services.run_monitor import RunMonitor, control

_POLL_SECONDS = 1.0


class LiveScreen(BaseScreen[Result]):
    """Reads its runs' folders in a thread while it is in view, and calls `show` on a change."""

    def __init__(self, runs: Sequence[Run], monitor: RunMonitor) -> None:
        super().__init__()
        self.runs, self.monitor = list(runs), monitor
        self.views: dict[Run, RunView] = {}
        self._wanted, self._current = asyncio.Event(), asyncio.Event()
        self._covered = False

    def show(self) -> None:
        """Bring the panes up to date with `views`."""
        raise NotImplementedError

    def read(self, runs: Sequence[Run]) -> dict[Run, RunView]:
        """Runs in a thread."""
        return self.monitor.views(runs)

    def reload(self, hold_keys: bool = True) -> None:
        """Read and show without waiting for the next poll."""
        self._wanted.set()
        if hold_keys:
            self._current.clear()

    def holds(self, event: events.Key | events.Paste) -> bool:
        return not self._current.is_set() or super().holds(event)

    def control(self, verb: str, runs: Sequence[Run | Sweep], minutes: str = "") -> None:
        """Pause, resume, stop or, after asking, delete."""

        async def carry_out() -> None:
            for run in runs:
                with self.reporting():
                    await asyncio.to_thread(control, verb, run, minutes)
            self.reload()

        if verb != "delete":
            self.attempt(carry_out)
            return
        names = ", ".join(run.name for run in runs)
        held = "all of its runs" if isinstance(runs[0], Sweep) else "its weights and history"
        question = f"Delete {names}, with {held}? This cannot be undone."
        dialog = ConfirmScreen(question, "Delete")
        self.app.push_screen(dialog, lambda yes: self.attempt(carry_out) if yes else None)

    @on(events.Mount)
    async def _start_polling(self) -> None:
        self.reload()
        self._poll()
        if len(self.app.screen_stack) > 1:  # the main screen shows its prompt at once
            await wait_briefly(self._current.wait())

    def on_screen_suspend(self) -> None:
        self._covered = True

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        if self._covered:
            self._covered = False
            self.reload()

    @work(group=BACKGROUND)
    async def _poll(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _POLL_SECONDS)
            wanted = self._wanted.is_set()
            self._wanted.clear()
            if wanted or self.is_active:
                views = await asyncio.to_thread(self.read, list(self.runs))
                outdated = self._wanted.is_set()  # a reload was asked for meanwhile
                if self.is_attached and not outdated and (wanted or views != self.views):
                    self.views = views
                    self.show()
                    self._current.set()
