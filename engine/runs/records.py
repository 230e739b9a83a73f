"""The plain data that a worker writes and viewers read."""

from typing import Literal

from msgspec import Struct

from engine.config import Settings
from engine.errors import UserError

FORMAT = 1  # of run folders and of model files

State = Literal["preparing", "training", "paused", "finished", "stopped", "failed", "dead"]
ENDINGS: tuple[State, ...] = ("finished", "stopped", "failed")

CORPUS_REMEDY = "Put it back, point to a copy with --data, or start a new run with --init."


def refuse_newer_format(version: int, what: object) -> None:
    if version > FORMAT:
        raise UserError(
            f"{what} is in a newer format ({version}; this attentui reads up to {FORMAT}). "
            "Upgrade attentui to open it."
        )


class Manifest(Struct, frozen=True):
    """run.json: what was asked for."""

    format: int
    created: float = 0.0  # Unix time
    settings: Settings = {}
    budgets: int = 1  # how many budgets the run has been given


class CorpusFacts(Struct, frozen=True, kw_only=True):
    """What a run knows of its corpus without opening it."""

    name: str
    fingerprint: str
    source_language: str
    target_language: str
    synthetic: bool
    train_pairs: int
    target_bytes: int  # in the training split; four make a token, roughly
    notes: list[str] = []  # a sentence for each kind of pair that was left out

    def require_same(self, fingerprint: str, data: str) -> None:
        if fingerprint != self.fingerprint:
            raise UserError(f"The corpus {data} has changed since the run began. {CORPUS_REMEDY}")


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
    best_dev_bleu: float | None = None
    best_dev_loss: float | None = None
    device: str = ""  # such as "cpu fp32 x2"
    gpu_uuid: str | None = None  # for engine.machine.load
    plan: str = ""  # the model and recipe in a line, such as "quick: d=128, 3+2 layers, ..."
    parameters: int | None = None
    progress: float | None = None  # of the preparation task named in `message`, from 0 to 1
    message: str = ""  # what is being prepared, why a step was skipped, or why the run failed
    pid: int | None = None  # None without a live worker

    @property
    def live(self) -> bool:
        return self.state in ("preparing", "training", "paused")


class StepRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of metrics.jsonl. JSON has no NaN, so a number that is not finite is null."""

    step: int
    loss: float | None  # nats per target token, without label smoothing
    lr: float
    seconds: float = 0.0
    tokens: int = 0  # target tokens in this step
    grad_norm: float | None = None
    layer_grad_norms: dict[str, float | None] | None = None  # "encoder.1" and so on; now and then
    dev_loss: float | None = None
    dev_bleu: float | None = None


class PinRecord(Struct, frozen=True):
    """One line of pinned.jsonl: a pinned sentence as the model translated it at one step."""

    step: int
    source: str
    translation: str
    source_words: list[str]
    target_words: list[str]
    attention: list[list[float]]  # a row for each target word
