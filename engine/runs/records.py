"""The plain data that a worker writes and viewers read."""

from typing import Literal

from msgspec import Struct

from engine.config.schema import Settings
from engine.runs.metrics import DevScore

SWEEP_FILE = "sweep.json"
STARTING = "Starting"  # a worker's message until it has loaded torch

State = Literal[
    "queued", "preparing", "training", "paused", "finished", "stopped", "failed", "dead"
]
ENDINGS: tuple[State, ...] = ("finished", "stopped", "failed")


class Manifest(Struct, frozen=True):
    """run.json: what was asked for."""

    format: int
    created: float = 0.0  # Unix time
    settings: Settings = {}
    budgets: int = 1  # how many budgets the run has been given
    versions: dict[str, str] = {}  # of attentui and torch, when the run was made
    sweep: str | None = None  # the name of the sweep that it belongs to


class Status(Struct, frozen=True, kw_only=True):
    """status.json: where the run stands."""

    state: State = "preparing"
    step: int = 0
    total_steps: int | None = None  # an estimate under a budget of minutes
    epoch: float = 0.0  # passes over the training pairs so far
    seconds: float = 0.0  # spent training and evaluating
    seconds_left: float | None = None
    tokens_per_second: float | None = None
    loss: float | None = None
    lr: float | None = None
    dev_step: int | None = None  # of the latest evaluation
    dev_loss: float | None = None
    dev_bleu: float | None = None
    dev_sets: dict[str, DevScore] | None = None
    best_dev_bleu: float | None = None
    best_dev_loss: float | None = None
    device: str = ""  # such as "cpu fp32 x2"
    gpu_uuid: str | None = None  # for engine.system.machine.load
    cards: tuple[str, ...] = ()  # the UUIDs of all that it has taken, which other runs avoid
    device_notice: str = ""  # why a card was passed over, and the remedy
    plan: str = ""  # the model and recipe in a line, such as "quick: d=128, 3+2 layers, ..."
    parameters: int | None = None
    progress: float | None = None  # of the preparation task named in `message`, from 0 to 1
    message: str = ""  # what is being prepared, why a step was skipped, or why the run failed
    pid: int | None = None  # None without a live worker

    @property
    def live(self) -> bool:
        return self.state in ("queued", "preparing", "training", "paused")
