"""The workbench."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from rich.text import Text
from textual.app import App

from engine.paths import PRETRAINED, runs_folder
from engine.runs import Run, list_runs
from tui.models import ModelService
from tui.saving import Kind, exported, write_new

Start = Literal["main", "lessons", "experiment"]


class Workbench(App[None]):
    def __init__(
        self,
        runs: Sequence[Run] = (),
        *,
        runs_dir: str | Path | None = None,
        ascii_only: bool = False,
        start: Start = "main",
    ) -> None:
        super().__init__()
        self.models = ModelService()
        self.ascii_only = ascii_only
        self.runs_dir = runs_folder(runs_dir)

    @property
    def light(self) -> bool:
        """Whether drawings need their colours for a light background."""
        return not self.current_theme.dark

    def model_choices(self) -> list[tuple[str, str]]:
        """(label, model) for everything that can translate."""
        runs = [run for run in list_runs(self.runs_dir) if run.weights()]
        return [*((run.name, str(run.path)) for run in runs), (PRETRAINED, PRETRAINED)]

    def save_text(self, text: Text, stem: str, kind: Kind) -> None:
        path = write_new(exported(text, kind, stem, self.ansi_theme), stem, kind)
        self.notify(f"Saved {path.name}", markup=False)

    def action_experiment(self) -> None:
        """Start the warm-up experiment."""


def open_workbench(
    runs: Sequence[Run] = (),
    *,
    runs_dir: str | Path | None = None,
    ascii_only: bool = False,
    start: Start = "main",
) -> None:
    Workbench(runs, runs_dir=runs_dir, ascii_only=ascii_only, start=start).run()
