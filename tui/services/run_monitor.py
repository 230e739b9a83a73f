"""Reads run folders into frozen views, and passes on the user's requests to their workers."""

import threading
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path

from engine.errors import UserError
from engine.runs import Run, Status, delete, pause, resume, stop, sweep_control
from engine.runs.history import History, HistoryReader
from engine.runs.sweeps import Sweep
from engine.runs.view import RunView

_NO_HISTORY = History()


class RunMonitor:
    """Blocks on the disk, so call it from a thread."""

    def __init__(self, runs_dir: Path) -> None:
        self.runs_dir = runs_dir
        self._lock = threading.Lock()
        self._readers: dict[Run, HistoryReader] = {}
        self._views: dict[Run, RunView] = {}

    def views(self, runs: Sequence[Run], listed: Sequence[Run] = ()) -> dict[Run, RunView]:
        """A view of each run that still exists. The histories of `listed` are left unread."""
        with self._lock:
            self._readers |= {run: HistoryReader(run) for run in runs if run not in self._readers}
            present = [run for run in dict.fromkeys([*listed, *runs]) if run.path.is_dir()]
            return {run: self._view(run) for run in present}

    def _view(self, run: Run) -> RunView:
        try:
            history = self._readers[run].read() if run in self._readers else _NO_HISTORY
            view = RunView(
                run, run.status(), history, run.corpus(), run.settings(), run.pins() or ()
            )
        except (UserError, OSError) as error:
            view = RunView(run, Status(state="failed", message=str(error)))
        old, facts = self._views.get(run), attrgetter("status", "corpus", "settings", "pins")
        if old is None or old.history is not view.history or facts(old) != facts(view):
            self._views[run] = view
        return self._views[run]  # the same object as long as nothing has changed


def control(verb: str, run: Run | Sweep, minutes: str = "") -> None:
    """Pause, resume, stop or delete. This may wait for the worker, so call it from a thread."""
    if isinstance(run, Sweep):
        getattr(sweep_control, verb)(run)
        return
    if verb != "resume":
        verbs: dict[str, Callable[[Run], None]] = {"pause": pause, "stop": stop, "delete": delete}
        verbs[verb](run)
        return
    state = run.status().state
    if minutes and not minutes.replace(".", "", 1).isdecimal():
        raise UserError("/resume takes a number of minutes, or `all`.")
    if state in ("preparing", "training") and run.request() is None:
        raise UserError(f"{run.name} is already running.")
    if not minutes and state == "finished":
        raise UserError(f"{run.name} has finished. /resume 2 trains it for 2 minutes more.")
    resume(run, {"minutes": minutes or None})
