"""Read run folders into frozen views, which is all that the panels know of a run."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from engine.config.schema import Settings
from engine.corpus.facts import CorpusFacts
from engine.errors import UserError
from engine.runs import Run, Status
from engine.runs.history import History, HistoryReader

_NO_HISTORY = History()


@dataclass(frozen=True, eq=False)  # a view that has not changed is the same object
class RunView:
    run: Run
    status: Status
    history: History = _NO_HISTORY
    corpus: CorpusFacts | None = None
    settings: Settings = field(default_factory=dict)
    pins: Sequence[str] = ()

    @property
    def synthetic(self) -> bool:
        return self.corpus.synthetic if self.corpus else self.settings.get("data") == "demo"

    @property
    def corpus_name(self) -> str:
        if self.synthetic:
            name = self.corpus.name if self.corpus else "demo"
            return f"synthetic {name.removesuffix(' (synthetic)')}"
        return self.corpus.name if self.corpus else self.settings.get("data", "").split("/")[-1]

    def as_of(self, step: int) -> "RunView":
        """What was known of the run at that step."""
        return replace(self, history=self.history.until(step))


class RunWatcher:
    """Blocks on the disk, so call it from a thread."""

    def __init__(self) -> None:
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
        return self._views[run]
