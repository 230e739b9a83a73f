"""Two comparisons of FG with PreLN: the demo, and Xiong et al.'s result that FG needs warm-up."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.config.parsing import merged
from engine.config.schema import Settings
from engine.runs import Run, list_runs
from engine.runs.groups import numbered, start_group
from engine.runs.history import History
from engine.system.machine import usable_cores

_DEMO: dict[str, Settings] = {"demo-fg": {"arch": "fg"}, "demo-preln": {"arch": "preln"}}


def start_demo(settings: Settings | None = None, runs_dir: str | Path | None = None) -> list[Run]:
    """FG and PreLN on the synthetic corpus: the pair that is live, or else a new pair."""
    names = {run: run.name.rpartition("-") for run in list_runs(runs_dir)}
    demos = {run: number for run, (stem, _, number) in names.items() if stem in _DEMO}
    if live := [number for run, number in demos.items() if run.pid() is not None]:
        return [run for run, number in demos.items() if number == live[-1]]
    shared = merged({"data": "demo", "minutes": 2.0, "augment": False}, settings or {})
    return start_group(numbered(_DEMO, runs_dir), shared, runs_dir)


class Arm(NamedTuple):
    name: str
    label: str
    settings: Settings


WARMUP_ARMS = (
    Arm("fg-cold", "FG without warm-up", {"arch": "fg", "warmup": 0}),
    Arm("fg-warm", "FG with warm-up", {"arch": "fg", "warmup": 200}),
    Arm("preln-cold", "PreLN without warm-up", {"arch": "preln", "warmup": 0}),
)

# Deep, narrow and plain: nothing here but the two architectures and Adam.
WARMUP_SETTINGS: Settings = {
    "preset": "tiny",
    "d_model": 64,
    "d_ff": 128,
    "encoder_layers": 6,
    "decoder_layers": 6,
    "vocab_size": 1000,
    "optimizer": "adam",
    "lr": 5e-3,
    "schedule": "constant",
    "steps": 400,
    "batch_tokens": 500,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "word_alignment_start": False,
    "augment": False,
    "sampled_negatives": 0,
    "evaluate": "end",
    "dev_pairs": 100,
}

_CLOSING_STEPS = 20
_STALLED_GAP = 1.5  # nats behind the best arm


class Outcome(NamedTuple):
    label: str
    steps: int
    loss: float | None  # the mean of the latest steps
    dev_loss: float | None
    first_gradients: dict[str, float | None]  # each layer's norm at step 1

    def verdict(self, arms: Sequence["Outcome"]) -> str:
        """Whether it has "diverged" or, among arms that have had as many steps, "stalled"."""
        if self.loss is None or not np.isfinite(self.loss):
            return "" if self.loss is None else "diverged"
        comparable = all(arm.steps == self.steps for arm in arms)
        behind = any(arm.loss and self.loss > arm.loss + _STALLED_GAP for arm in arms)
        return "stalled" if comparable and behind else ""


def start_warmup(settings: Settings | None = None, runs_dir: str | Path | None = None) -> list[Run]:
    """Start a detached run for each of WARMUP_ARMS. `settings`, such as the seed, go to all."""
    shared = WARMUP_SETTINGS | {"threads": max(1, min(4, usable_cores() // 3))} | (settings or {})
    arms = {arm.name: arm.settings for arm in WARMUP_ARMS}
    return start_group(numbered(arms, runs_dir), shared, runs_dir)


def warmup_outcomes(histories: Sequence[History]) -> list[Outcome]:
    """Where each arm stands, given their histories in order."""
    return [
        Outcome(
            arm.label,
            len(history.step),
            float(np.mean(history.loss[-_CLOSING_STEPS:])) if len(history.loss) else None,
            history.evaluations[-1].dev_loss if history.evaluations else None,
            (history.gradients[0].layer_grad_norms or {}) if history.gradients else {},
        )
        for arm, history in zip(WARMUP_ARMS, histories, strict=True)
    ]
