"""Questions to put to a model about one line of text, and its answers.

Importing this does not load torch, so a front end can hold both before any model is open.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from engine.config.schema import Config
from engine.decoding.results import ATTENTION_KINDS, AttentionKind, AttentionMap, Head, Sentence
from engine.errors import UserError
from engine.text.special_tokens import END

if TYPE_CHECKING:
    from engine.corpus.facts import CorpusFacts
    from engine.decoding.translator import Translator
    from engine.decoding.xray import Choice, LayerAttention, XRay

ARCHITECTURES = {"fg": "FG", "preln": "PreLN"}
EXAMPLE = "I want the red book."

_CHOICES = 6
_MOST_MAPS = 3
_UNREMARKABLE = "d_head", "tie_output", "output_bias", "start_token"  # no figure shows these
_UNMASKED = "No causal mask: the figures see the words ahead, but the search did not."


@dataclass(frozen=True)
class Question:
    text: str
    target: str | None = None  # the user's own translation, to be scored
    prefix: tuple[int, ...] = ()  # tokens that the translation must begin with
    rank: int | None = None  # a place in the beam, to analyse instead of the winner
    off: frozenset[Head] = frozenset()

    @classmethod
    def parse(cls, line: str) -> "Question":
        """A sentence, or `source => target`."""
        source, arrow, target = line.partition("=>")
        return cls(source.strip(), target.strip() if arrow else None)

    @property
    def line(self) -> str:
        return self.text if self.target is None else f"{self.text} => {self.target}"


class MapId(NamedTuple):
    """Names an attention map: one head's, or the mean of a layer's."""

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
class Analysis:
    """One sentence and one translation of it, with every attention map."""

    question: Question
    config: Config
    corpus: "CorpusFacts"
    step: int | None  # None for a published model that was not trained here
    xray: "XRay"  # of the translation that the question leads to
    usual: Sentence  # what the model writes when it is left alone
    beam: list[Sentence]
    choices: "list[list[Choice]]"  # the likeliest tokens at each position
    aligned: MapId  # the map that pairs words best
    notices: list[str]

    @property
    def description(self) -> str:
        """Such as "PreLN, step 400, norm=rms"."""
        model = self.config.model
        shown = (each for each in model.departures() if not each.startswith(_UNREMARKABLE))
        departures = ["own parts" if "parts=" in each else each for each in shown]
        step = [] if self.step is None else [f"step {self.step:,}"]
        return ", ".join([ARCHITECTURES[model.arch], *step, *departures])

    def layer(self, place: MapId) -> "LayerAttention":
        return self.xray.attention[place.kind][place.layer]

    def layers(self) -> list[MapId]:
        layers = self.xray.attention
        return [MapId(kind, i) for kind in ATTENTION_KINDS for i in range(len(layers[kind]))]

    def heads(self, place: MapId) -> list[Head]:
        """The map's own head, or all the heads that it averages."""
        numbers = range(self.config.model.heads) if place.head is None else [place.head]
        return [Head(place.kind, place.layer, number) for number in numbers]

    def maps(self, layer: MapId) -> list[MapId]:
        """A layer's mean, unless it has just one head, and then its heads."""
        heads = [MapId(*head) for head in self.heads(layer)]
        return [layer, *heads] if len(heads) > 1 else heads

    def all_maps(self, kind: AttentionKind | None = None) -> list[MapId]:
        layers = [layer for layer in self.layers() if kind in (None, layer.kind)]
        return [place for layer in layers for place in self.maps(layer)]

    def counterpart(self, place: MapId, other: "Analysis") -> MapId:
        """Our match for one of another model's maps. Layers are counted from the last."""
        depth = len(self.xray.attention[place.kind])
        layer = max(0, place.layer + depth - len(other.xray.attention[place.kind]))
        maps = self.maps(MapId(place.kind, layer))
        return next((ours for ours in maps if ours.head == place.head), maps[0])


@lru_cache(maxsize=2)  # each lesson asks the same question
def analyse(translator: "Translator", question: Question) -> Analysis:
    from engine.analysis.what_if import forced, n_best
    from engine.corpus.languages import UNKNOWN
    from engine.decoding.xray import alignment_layer, switched_off

    passage = translator.read(question.text)
    parts = [part for part in passage.parts if part.ids]
    if not parts:
        raise UserError("Type a sentence with some words in it.")
    source = question.text if len(parts) == 1 else parts[0].text
    translation = translator.translate(source)
    usual = sentence = _first_sentence(translation.sentences)
    notices = list(dict.fromkeys([*passage.notices, *translation.notices]))
    if len(parts) > 1 and question.target is None:
        notices.append(f"One sentence at a time: this is the first of {len(parts)}.")
    notices += [_UNMASKED] * (not translator.config.model.causal_mask)
    language = translator.corpus.source_language
    if question.text == EXAMPLE and language not in ("en", UNKNOWN[0]):
        notices.append(f"This example is English, but the model reads {language}. Type your own.")

    with switched_off(translator.model, question.off):
        if question.target is not None:
            sentence = forced(translator, question.text, question.target)
        elif question.off:
            sentence = _first_sentence(translator.translate(source).sentences)
        beam = n_best(translator, sentence, prefix=question.prefix)
        if question.prefix or question.rank is not None:
            sentence = beam[min(question.rank or 0, len(beam) - 1)]
        xray = translator.xray(sentence)

    model = translator.config.model
    return Analysis(
        question,
        translator.config,
        translator.corpus,
        _step(translator),
        xray,
        usual,
        beam,
        [xray.choices(position, _CHOICES) for position in range(len(sentence.target_ids))],
        MapId("cross", alignment_layer(model), None if model.heads > 1 else 0),
        notices,
    )


def _step(translator: "Translator") -> int | None:
    return translator.step if translator.corpus.train_pairs else None


def _first_sentence(sentences: list[Sentence]) -> Sentence:
    return next(sentence for sentence in sentences if sentence.source_ids)


class Reply(NamedTuple):
    """A short answer: a translation and its cross-attention, or the score of the user's own."""

    text: str
    step: int | None
    notices: list[str]
    maps: list[AttentionMap]
    word_probabilities: list[tuple[str, float]]


def reply(
    translator: "Translator", question: Question, beam: int, layer: int | None, head: int | None
) -> Reply:
    from engine.analysis.what_if import forced

    if question.target is None:
        translation = translator.translate(question.text, beam)
        text, notices, probabilities = translation.text, list(translation.notices), []
        sentences = [sentence for sentence in translation.sentences if sentence.target_ids]
    else:
        sentences = [forced(translator, question.text, question.target)]
        text = f"Yours scores {sentences[0].score:.2f} a token (0 is certainty)"
        notices = list(translator.read(question.text).notices)
        probabilities = translator.xray(sentences[0]).word_probabilities()
    notices += [_UNMASKED] * (not translator.config.model.causal_mask)
    if len(sentences) > _MOST_MAPS:
        notices.append(f"The first {_MOST_MAPS} of {len(sentences)} sentences are mapped.")
    maps = []
    for sentence in sentences[:_MOST_MAPS]:
        found = translator.attention(sentence, "cross", layer, head)
        if sentence.target_ids[-1] != END and len(found.rows) > (kept := len(found.columns)):
            found = replace(found, rows=found.rows[:kept], weights=found.weights[:kept])
            notices.append(f"Only its first {kept} words are mapped.")
        maps.append(found)
    return Reply(text, _step(translator), notices, maps, probabilities)
