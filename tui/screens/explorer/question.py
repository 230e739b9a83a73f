"""What the class asks of a model, and what comes back. Neither needs torch to be loaded."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from engine.config.schema import Config
from engine.corpus.facts import CorpusFacts
from engine.decoding.results import ATTENTION_KINDS, AttentionKind, Head, Sentence

if TYPE_CHECKING:
    from engine.decoding.xray import Choice, LayerAttention, XRay

ARCHITECTURES = {"fg": "FG", "preln": "PreLN"}


@dataclass(frozen=True)
class Question:
    text: str
    target: str | None = None  # the user's own translation, to be scored
    prefix: tuple[int, ...] = ()  # tokens that the translation must begin with
    rank: int | None = None  # a place in the beam, to study instead of the winner
    off: frozenset[Head] = frozenset()

    @property
    def line(self) -> str:
        return self.text if self.target is None else f"{self.text} => {self.target}"


class Place(NamedTuple):
    """A map: one head's, or the mean of a layer's."""

    kind: AttentionKind
    layer: int
    head: int | None = None

    @property
    def layer_name(self) -> str:
        return f"{self.kind.capitalize()} layer {self.layer + 1}"

    @property
    def name(self) -> str:
        head = "mean of heads" if self.head is None else f"head {self.head + 1}"
        return f"{self.layer_name}, {head}"


@dataclass(frozen=True, eq=False)
class Study:
    question: Question
    config: Config
    corpus: CorpusFacts
    step: int
    xray: "XRay"  # of the translation that the question leads to
    usual: Sentence  # what the model writes when it is left alone
    beam: list[Sentence]
    choices: "list[list[Choice]]"  # the likeliest tokens at each position
    aligned: Place  # the map that pairs words best
    notices: list[str]

    def layer(self, place: Place) -> "LayerAttention":
        return self.xray.attention[place.kind][place.layer]

    def layers(self) -> list[Place]:
        layers = self.xray.attention
        return [Place(kind, i) for kind in ATTENTION_KINDS for i in range(len(layers[kind]))]

    def heads(self, place: Place) -> list[Head]:
        """The head at a place, or all those that its mean is of."""
        numbers = range(self.config.model.heads) if place.head is None else [place.head]
        return [Head(place.kind, place.layer, number) for number in numbers]

    def maps(self, layer: Place) -> list[Place]:
        """A layer's mean, unless it has just one head, and then its heads."""
        heads = [Place(*head) for head in self.heads(layer)]
        return [layer, *heads] if len(heads) > 1 else heads

    def counterpart(self, place: Place, other: "Study") -> Place:
        """Our map that is most like one of another model's: as far from the last layer."""
        depth = len(self.xray.attention[place.kind])
        layer = max(0, place.layer + depth - len(other.xray.attention[place.kind]))
        maps = self.maps(Place(place.kind, layer))
        return next((ours for ours in maps if ours.head == place.head), maps[0])
