"""What translating gives back. Plain data: front ends can use it before torch has loaded."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from engine.text.protected import Span

DEFAULT_BEAM = 4
WIDEST_BEAM = 32

Precision = Literal["fp32", "int8"]
PRECISIONS: tuple[Precision, ...] = ("fp32", "int8")

AttentionKind = Literal["encoder", "decoder", "cross"]
ATTENTION_KINDS: tuple[AttentionKind, ...] = ("encoder", "decoder", "cross")


class Head(NamedTuple):
    """One attention head. Layers and heads count from 0 here, and from 1 on screen."""

    kind: AttentionKind
    layer: int
    head: int


class Hypothesis(NamedTuple):
    ids: list[int]  # ends with the end token, unless the length cap came first
    score: float  # the mean log-probability of its tokens


class Alternative(NamedTuple):
    translation: str
    score: float


@dataclass(frozen=True)
class Sentence:
    """One sentence as the model read it, and a translation of it."""

    source: str
    text: str
    score: float  # the mean log-probability of its tokens
    source_ids: list[int]  # both empty if there were no words, and the source was copied
    target_ids: list[int]
    spans: "tuple[Span, ...]" = ()  # addresses, emoji and the like, which the ids do not spell


@dataclass(frozen=True)
class Translation:
    """One line of input, translated sentence by sentence."""

    source: str
    text: str
    score: float  # the mean log-probability of its tokens
    sentences: list[Sentence]
    notices: list[str]  # what the user should know: repairs, unfamiliar words, changed numbers
    alternatives: list[Alternative] = field(default_factory=list)  # if asked for; `text` is first


@dataclass(frozen=True)
class AttentionMap:
    rows: list[str]  # the queries' words
    columns: list[str]  # the keys' words
    weights: "NDArray[np.float32]"  # (rows, columns); each row sums to 1
