"""A model with its tokenizer: text in, text out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from engine.corpus.languages import base_language, split_languages
from engine.decoding.results import (
    ATTENTION_KINDS,
    DEFAULT_BEAM,
    WIDEST_BEAM,
    AttentionKind,
    AttentionMap,
    Sentence,
    Translation,
)
from engine.decoding.search import Hypothesis, beam_search
from engine.decoding.xray import XRay, alignment_layer
from engine.errors import UserError
from engine.importers.directions import directed, needs_direction
from engine.model import Transformer
from engine.model.file import Metadata, ModelFile
from engine.runs.registry import find_weights
from engine.text.numbers import checked_numbers
from engine.text.passages import Part, Passage, read_passage
from engine.text.sentences import join_sentences
from engine.text.special_tokens import END, UNKNOWN

_HYPOTHESES_AT_ONCE = 512
_TOKENS_AT_ONCE = 8192


class Translator:
    """Not thread-safe: `attention` and `xray` put hooks on the model while they run."""

    def __init__(self, model: Transformer, metadata: Metadata, workers: int = 1) -> None:
        self.model, self.metadata = model, metadata
        self.config = metadata.config
        self.corpus = metadata.corpus
        self.tokenizer = metadata.tokenizer
        self.step = metadata.step
        self.needs_direction = needs_direction(metadata)
        self.workers = workers  # batches searched side by side; best with one torch thread each

    @classmethod
    def load(
        cls,
        model: str | Path,
        runs_dir: str | Path | None = None,
        device: str = "cpu",
        workers: int = 1,
    ) -> "Translator":
        """Open a run by name or path, an exported or published model, or `pretrained`."""
        file = ModelFile.load(find_weights(model, runs_dir))
        return cls(file.model().to(device), file.metadata, workers)

    def directed(self, langs: str) -> "Translator":
        """The same model, for a direction such as "en-de". One that it lacks is refused."""
        languages = split_languages(langs)
        metadata = directed(self.metadata, languages)
        if metadata.corpus.direction_differs(*map(base_language, languages)):
            own = f"{self.corpus.source_language}-{self.corpus.target_language}"
            raise UserError(f"This model translates {own} alone, not {langs}. Choose another.")
        return Translator(self.model, metadata, self.workers)

    def translate(self, line: str, beam: int = DEFAULT_BEAM, *, as_is: bool = False) -> Translation:
        return self.translate_many([line], beam, as_is=as_is)[0]

    def translate_many(
        self, lines: Sequence[str], beam: int = DEFAULT_BEAM, *, as_is: bool = False
    ) -> list[Translation]:
        """One translation for each line, in order. With `as_is`, nothing is split or repaired."""
        if isinstance(lines, str) or not all(isinstance(line, str) for line in lines):
            raise TypeError("translate takes one string, and translate_many a list of them.")
        if not 1 <= beam <= WIDEST_BEAM:
            raise UserError(f"The beam must be from 1 to {WIDEST_BEAM}; got {beam}.")
        passages = [self.read(line, as_is) for line in lines]
        sources = {tuple(part.ids) for passage in passages for part in passage.parts if part.ids}
        found = self._search(sorted(sources, key=lambda ids: (len(ids), ids)), beam)
        return [
            self._translation(line, passage, found, as_is)
            for line, passage in zip(lines, passages, strict=True)
        ]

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
        if kind not in ATTENTION_KINDS:
            raise UserError(f"The kind must be one of {', '.join(ATTENTION_KINDS)}; got {kind!r}.")
        sentences = [translation] if isinstance(translation, Sentence) else translation.sentences
        if layer is None:
            layer = alignment_layer(self.config.model) if kind == "cross" else -1
        return XRay.joined_map([self.xray(s) for s in sentences if s.target_ids], kind, layer, head)

    def xray(self, sentence: Sentence) -> XRay:
        """Every head's queries, keys, values and weights, and each output token's alternatives."""
        return XRay.take(self.model, self.tokenizer, sentence)

    def read(self, line: str, as_is: bool = False) -> Passage:
        """The sentences that the model would be fed for this line."""
        if self.needs_direction:
            raise UserError(f"{self.corpus.name} knows many languages. Name a pair with --langs.")
        longest, language = self.config.data.max_length, self.corpus.source_language
        return read_passage(line, self.tokenizer, longest, language, as_is)

    def sentence(self, part: Part, hypothesis: Hypothesis) -> Sentence:
        # Byte tokens can spell a line break, and one line in must stay one line out.
        text = " ".join(self.tokenizer.target.decode(hypothesis.ids).split())
        return Sentence(part.text, text, hypothesis.score, part.ids, hypothesis.ids)

    def _search(
        self, sources: list[tuple[int, ...]], beam: int
    ) -> dict[tuple[int, ...], Hypothesis]:
        def best(batch: Sequence[tuple[int, ...]]) -> list[Hypothesis]:
            longest = self.config.data.max_length
            found = beam_search(self.model, batch, beam, longest, tokenizer=self.tokenizer)
            return [hypotheses[0] for hypotheses in found]

        batches = list(_batches(sources, beam))[::-1]  # the slowest first, so workers end together
        if self.workers > 1 and len(batches) > 1:
            with ThreadPoolExecutor(self.workers) as pool:
                results = list(pool.map(best, batches))
        else:
            results = list(map(best, batches))
        return {
            source: hypothesis
            for batch, hypotheses in zip(batches, results, strict=True)
            for source, hypothesis in zip(batch, hypotheses, strict=True)
        }

    def _translation(
        self, line: str, passage: Passage, found: dict[tuple[int, ...], Hypothesis], as_is: bool
    ) -> Translation:
        languages = self.corpus.source_language, self.corpus.target_language
        sentences, number_notices = [], []
        repair = not (as_is or self.tokenizer.is_published)
        for part in passage.parts:
            if not part.ids:
                sentences.append(Sentence(part.text, part.text, 0.0, [], []))
                continue
            sentence = self.sentence(part, found[tuple(part.ids)])
            text, faults = checked_numbers(part.text, sentence.text, languages, repair=repair)
            sentences.append(replace(sentence, text=text))
            number_notices += faults
        notices = passage.notices + list(dict.fromkeys(number_notices))
        if any(s.target_ids and s.target_ids[-1] != END for s in sentences):
            notices.append("The model did not end a sentence, so it was cut at the length cap.")
        if self.tokenizer.is_published and any(UNKNOWN in s.target_ids for s in sentences):
            notices.append("The model's vocabulary lacks a character, which is left out.")
        tokens = sum(len(s.target_ids) for s in sentences)
        score = sum(s.score * len(s.target_ids) for s in sentences) / max(tokens, 1)
        return Translation(
            line, join_sentences([s.text for s in sentences]), score, sentences, notices
        )


def _batches(sources: list[tuple[int, ...]], beam: int) -> Iterator[list[tuple[int, ...]]]:
    """`sources` come shortest first, so a batch holds sentences of about one length."""
    batch: list[tuple[int, ...]] = []
    for source in sources:
        hypotheses = (len(batch) + 1) * beam
        if batch and (
            hypotheses > _HYPOTHESES_AT_ONCE or hypotheses * len(source) > _TOKENS_AT_ONCE
        ):
            yield batch
            batch = []
        batch.append(source)
    if batch:
        yield batch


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
