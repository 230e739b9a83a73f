"""Everything that a viewer knows of a run at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from engine.config.schema import DataConfig, Settings
from engine.corpus.facts import CorpusFacts
from engine.runs.folder import Run
from engine.runs.history import History
from engine.runs.records import Status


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

    def awaits_weights(self) -> bool:
        return self.status.live and self.run.weights() is None

    def as_of(self, step: int) -> "RunView":
        """What was known of the run at that step."""
        return replace(self, history=self.history.until(step))
