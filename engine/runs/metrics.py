"""What a run measures as it trains."""

from msgspec import Struct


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
