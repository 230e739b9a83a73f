"""Everything that a viewer knows of a run at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from engine.config.schema import DataConfig, Settings
from engine.corpus.facts import CorpusFacts
from engine.runs.folder import Run
from engine.runs.history import History
from engine.runs.metrics import DevScore
from engine.runs.records import STARTING, Status


@dataclass(frozen=True, eq=False)  # compared by identity: histories are large
class RunView:
    run: Run
    status: Status
    history: History = field(default_factory=History)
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
        if self.corpus:
            return self.corpus.name
        corpora = DataConfig(data=self.settings.get("data", "")).corpora
        return " + ".join(name.split("/")[-1] for name in corpora)

    def is_starting(self) -> bool:
        status = self.status
        return status.state == "queued" or (status.live and status.message == STARTING)

    def awaits_weights(self) -> bool:
        return self.status.live and self.run.weights() is None

    def as_of(self, step: int) -> "RunView":
        """What was known of the run at that step."""
        return replace(self, history=self.history.until(step))


def mean_view(views: Sequence[RunView]) -> RunView | None:
    """One run whose curves are the mean of these runs', as far as the shortest of them goes."""
    if len(views) < 2:
        return next(iter(views), None)
    shortest = min(views, key=lambda view: len(view.history.step))
    columns = {
        name: np.mean([view.history.columns[name][: len(column)] for view in views], axis=0)
        for name, column in shortest.history.columns.items()
    }
    scored = [view.history for view in views if view.history.evaluations]
    steps = shortest.history.evaluated("step")
    if not len(steps):
        return replace(shortest, history=History(columns))

    def mean(name: str, dev_set: str | None = None) -> list[float]:
        """Runs are evaluated by the clock, so each at steps of its own."""
        each = [np.interp(steps, h.evaluated("step"), h.evaluated(name, dev_set)) for h in scored]
        return list(np.mean(each, axis=0))

    common = [name for name in scored[0].dev_sets if all(name in h.dev_sets for h in scored)]
    sets = {
        name: [*map(DevScore, mean("dev_loss", name), mean("dev_bleu", name))] for name in common
    }
    means = {name: mean(name) for name in ("seconds", "dev_loss", "dev_bleu")}
    evaluations = tuple(
        msgspec.structs.replace(
            record,
            **{name: each[index] for name, each in means.items()},
            dev_sets={name: each[index] for name, each in sets.items()},
        )
        for index, record in enumerate(shortest.history.evaluations)
    )
    return replace(shortest, history=History(columns, evaluations))
