"""A model with its tokenizer: text in, text out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from engine.corpus.languages import base_language, split_languages
from engine.decoding.alternatives import best_lines
from engine.decoding.backend import Backend, Ids, Search
from engine.decoding.results import (
    ATTENTION_KINDS,
    DEFAULT_BEAM,
    PRECISIONS,
    WIDEST_BEAM,
    AttentionKind,
    AttentionMap,
    Hypothesis,
    Precision,
    Sentence,
    Translation,
)
from engine.errors import UserError
from engine.importers.directions import directed, needs_direction
from engine.model.file import HeldFile, Metadata, ModelFile
from engine.runs.registry import find_weights
from engine.system.machine import usable_cores
from engine.text.numbers import checked_numbers
from engine.text.passages import Part, Passage, in_place_of, read_passage
from engine.text.protected import STAND_INS, masked, stand_in_pattern
from engine.text.special_tokens import END, UNKNOWN
from engine.text.words import cased_words

if TYPE_CHECKING:  # these load torch, which an int8 translator can do without
    from engine.decoding.xray import XRay
    from engine.model import Transformer

_NAMES_TRIED = 24
_LONG = 40  # characters; a shorter sentence may well have a far shorter translation
_TOO_SHORT = 0.65  # of the usual length


class Translator:
    """Not thread-safe: `attention` and `xray` put hooks on the model while they run."""

    def __init__(
        self, model: "Transformer | Backend", metadata: Metadata, workers: int = 1
    ) -> None:
        if not isinstance(model, Backend):
            from engine.decoding.torch_backend import TorchBackend

            model = TorchBackend(model, workers)
        self.backend: Backend = model
        self.metadata = metadata
        self.config = metadata.config
        self.corpus = metadata.corpus
        self.tokenizer = metadata.tokenizer
        self.step = metadata.step
        self.needs_direction = needs_direction(metadata)

    @property
    def model(self) -> "Transformer":
        return self.backend.model

    @model.setter
    def model(self, model: "Transformer") -> None:
        self.backend = Translator(model, self.metadata).backend

    @classmethod
    def load(
        cls,
        model: str | Path,
        runs_dir: str | Path | None = None,
        device: str = "cpu",
        workers: int | None = None,
        precision: Precision = "fp32",
    ) -> "Translator":
        """Open a run by name or path, an exported or published model, or `pretrained`.

        `workers` counts threads. By default, fp32 has as many as torch, and int8 one for each core.
        """
        if precision not in PRECISIONS:
            raise UserError(f"The precision must be {' or '.join(PRECISIONS)}; got {precision!r}.")
        if precision == "fp32":
            from engine.fast.inference import store_output_by_columns
            from engine.system.hardware import choose_device

            chosen, file = choose_device(device), ModelFile.load(find_weights(model, runs_dir))
            store_output_by_columns(transformer := file.model().to(chosen))
            return cls(transformer, file.metadata, workers or 1)
        if device not in ("cpu", "auto"):
            raise UserError(f"int8 runs on the CPU, not on {device}. Choose one or the other.")
        if find_spec("ctranslate2") is None:
            raise UserError("int8 needs one more package: pip install ctranslate2")
        from engine.decoding.int8_backend import Int8Backend

        held = HeldFile(find_weights(model, runs_dir))
        return cls(Int8Backend(held, workers or usable_cores()), held.metadata)

    def directed(self, langs: str) -> "Translator":
        """The same model, for a direction such as "en-de". One that it lacks is refused."""
        languages = split_languages(langs)
        metadata = directed(self.metadata, languages)
        if metadata.corpus.direction_differs(*map(base_language, languages)):
            own = f"{self.corpus.source_language}-{self.corpus.target_language}"
            raise UserError(f"This model translates {own} alone, not {langs}. Choose another.")
        return Translator(self.backend, metadata)

    def translate(
        self, line: str, beam: int = DEFAULT_BEAM, *, as_is: bool = False, n_best: int | None = None
    ) -> Translation:
        return self.translate_many([line], beam, as_is=as_is, n_best=n_best)[0]

    def translate_many(
        self,
        lines: Sequence[str],
        beam: int = DEFAULT_BEAM,
        *,
        as_is: bool = False,
        n_best: int | None = None,
    ) -> list[Translation]:
        """One translation for each line, in order. With `as_is`, nothing is split or repaired.

        With `n_best`, each has up to that many `alternatives`.
        """
        if isinstance(lines, str) or not all(isinstance(line, str) for line in lines):
            raise TypeError("translate takes one string, and translate_many a list of them.")
        for name, count in (("The beam", beam), ("n_best", n_best)):
            if count is not None and not 1 <= count <= WIDEST_BEAM:
                raise UserError(f"{name} must be from 1 to {WIDEST_BEAM}; got {count}.")

        def translated(lines: Sequence[str], protect: bool) -> list[Translation]:
            passages = [self.read(line, as_is, protect) for line in lines]
            sources = [part.ids for passage in passages for part in passage.parts if part.ids]
            found = self.search(sources, beam, n_best or 1)
            return [
                self._translation(line, passage, found, as_is, n_best)
                for line, passage in zip(lines, passages, strict=True)
            ]

        if as_is or self.tokenizer.augmented or self.tokenizer.is_published:
            return translated(lines, protect=True)
        # Any other model may have learned "%s" from its corpus, and it knows no real stand-ins.
        first = translated(lines, protect=False)
        spoiled = [each.source for each in first if not _keeps_spans(each)]
        again = dict(zip(spoiled, translated(spoiled, protect=True), strict=True))
        return [again.get(each.source, each) for each in first]

    def attention(
        self,
        translation: Translation | Sentence,
        kind: AttentionKind = "cross",
        layer: int | None = None,
        head: int | None = None,
    ) -> AttentionMap:
        """A map between whole words, by default of the layer and heads that align words best.

        Layers and heads count from 0. Several sentences lie along the map's diagonal.
        """
        from engine.decoding.xray import XRay, alignment_layer

        if kind not in ATTENTION_KINDS:
            raise UserError(f"The kind must be one of {', '.join(ATTENTION_KINDS)}; got {kind!r}.")
        sentences = [translation] if isinstance(translation, Sentence) else translation.sentences
        if layer is None:
            layer = alignment_layer(self.config.model) if kind == "cross" else -1
        return XRay.joined_map([self.xray(s) for s in sentences if s.target_ids], kind, layer, head)

    def xray(self, sentence: Sentence) -> "XRay":
        """Every head's queries, keys, values and weights, and each output token's alternatives."""
        from engine.decoding.xray import XRay

        return XRay.take(self.model, self.tokenizer, sentence)

    def read(self, line: str, as_is: bool = False, protect: bool = True) -> Passage:
        """The sentences that the model would be fed for this line."""
        if self.needs_direction:
            raise UserError(f"{self.corpus.name} knows many languages. Name a pair with --langs.")
        longest, language = self.config.data.max_length, self.corpus.source_language
        protect = protect and not (as_is or self.tokenizer.is_published) and bool(masked(line)[1])
        stand_ins = self._stand_ins if protect else None
        return read_passage(line, self.tokenizer, longest, language, as_is, stand_ins)

    def sentence(self, part: Part, hypothesis: Hypothesis) -> Sentence:
        text = in_place_of(part, self._text(hypothesis), self.tokenizer)
        return Sentence(part.text, text, hypothesis.score, part.ids, hypothesis.ids, part.spans)

    def search(
        self,
        sources: Sequence[Sequence[int]],
        beam: int = DEFAULT_BEAM,
        n_best: int = 1,
        prefix: Sequence[int] = (),
    ) -> dict[Ids, list[Hypothesis]]:
        """Up to `n_best` translations of each source, best first, all beginning with `prefix`."""
        longest, width = self.config.data.max_length, max(beam, n_best)
        how = Search(self.tokenizer, longest, width, n_best > 1, prefix)
        found = self.backend.search(list(set(map(tuple, sources))), how)
        if n_best == 1:
            return found
        # Different tokens can spell one text, so a beam may hold too few. Those get a wider one.
        found = {source: self._distinct(each) for source, each in found.items()}
        few = [source for source, each in found.items() if len(each) < n_best]
        for source, more in self.backend.search(few, how._replace(beam=2 * width)).items():
            found[source] = self._distinct(found[source] + more)
        return {source: each[:n_best] for source, each in found.items()}

    @cached_property
    def _stand_ins(self) -> Sequence[str]:
        """A model that was never taught them gets the commonest names that it is seen to copy."""
        if self.tokenizer.augmented:
            return STAND_INS
        known = {f"▁{word}" for word in self.tokenizer.truecaser.words if word.istitle()}
        names = [p[1:] for p in self.tokenizer.source.pieces if p in known and p[3:]][:_NAMES_TRIED]
        sources = self.tokenizer.encode_sources([f"{name}." for name in names])
        found = self.search(sources, beam=1)
        copies = (self._text(found[tuple(source)][0]) for source in sources)
        return [name for name, copy in zip(names, copies, strict=True) if name in cased_words(copy)]

    def _distinct(self, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
        """The best spelling of each text. One that was cut is no alternative to one that ended."""
        ended = [each for each in hypotheses if each.ids[-1] == END]
        by_text: dict[str, Hypothesis] = {}
        for hypothesis in sorted(ended or hypotheses, key=lambda each: -each.score):
            by_text.setdefault(self._text(hypothesis), hypothesis)
        return list(by_text.values())

    def _text(self, hypothesis: Hypothesis) -> str:
        # Byte tokens can spell a line break, and one line in must stay one line out.
        return " ".join(self.tokenizer.target.decode(hypothesis.ids).split())

    def _checked(
        self, part: Part, hypothesis: Hypothesis, as_is: bool
    ) -> tuple[Sentence, list[str]]:
        """The sentence as the user gets it, and notices of what the model changed or left out."""
        sentence = self.sentence(part, hypothesis)
        languages = self.corpus.source_language, self.corpus.target_language
        repair = not (as_is or self.tokenizer.is_published)
        text, faults = checked_numbers(part.text, sentence.text, languages, repair=repair)
        written = stand_in_pattern(part.spans).findall(self._text(hypothesis)) if part.spans else []
        if lost := [s.text for s in part.spans if s.stand_in and s.stand_in not in written]:
            faults.append(f"Put back where it may not belong: {', '.join(lost)[:60]}")
        usual = len(part.text) * self.tokenizer.length_ratio
        if len(part.text) >= _LONG and len(text) < _TOO_SHORT * usual:
            faults.append("The translation is short for its source: words may be missing.")
        return replace(sentence, text=text), faults

    def _translation(
        self,
        line: str,
        passage: Passage,
        found: dict[Ids, list[Hypothesis]],
        as_is: bool,
        n_best: int | None,
    ) -> Translation:
        choices, faults = [], []  # for each sentence, its translations
        for part in passage.parts:
            if not part.ids:
                choices.append([Sentence(part.text, part.text, 0.0, [], [])])
                continue
            checked = [self._checked(part, each, as_is) for each in found[tuple(part.ids)]]
            choices.append([sentence for sentence, _ in checked])
            faults += checked[0][1]
        sentences = [each[0] for each in choices]
        notices = passage.notices + list(dict.fromkeys(faults))
        if any(s.target_ids and s.target_ids[-1] != END for s in sentences):
            notices.append("The model did not end a sentence, so it was cut at the length cap.")
        if self.tokenizer.is_published and any(UNKNOWN in s.target_ids for s in sentences):
            notices.append("The model's vocabulary lacks a character, which is left out.")
        lines = best_lines(choices, n_best or 1)
        return Translation(line, *lines[0], sentences, notices, lines if n_best else [])


def _keeps_spans(translation: Translation) -> bool:
    spans = sorted(masked(translation.source)[1])
    texts = [translation.text, *(each.translation for each in translation.alternatives)]
    return not spans or all(sorted(masked(text)[1]) == spans for text in texts)


class NewestTranslator:
    """Follows a model whose weights change as it trains."""

    def __init__(self, model: str | Path, runs_dir: str | Path | None = None) -> None:
        self._model, self._runs_dir = model, runs_dir
        self._loaded: tuple[object, Translator] | None = None

    def current(self) -> Translator:
        """Loads only when there are newer weights. A UserError if there are none yet."""
        try:
            path = find_weights(self._model, self._runs_dir)
            version = path, path.stat().st_mtime_ns
            if self._loaded is None or self._loaded[0] != version:
                self._loaded = version, Translator.load(path)
        except FileNotFoundError:  # the run has just ended and cleared its live weights away
            self._loaded = None, Translator.load(self._model, self._runs_dir)
        return self._loaded[1]
