"""BLEU and chrF of any system's translations, by sacreBLEU. Nothing here needs a model.

Both metrics are functions of counts that are summed over the sentences. Each sentence's counts are
kept, so a part of the test set, or a resampling of it, is scored without reading the text again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from engine.analysis.bleu_tokenizers import tokenizer_for
from engine.text.words import bare_words

# What a score overlooks. A model that cannot write capitals is not marked down for their lack.
Leniency = Literal["nothing", "case", "case and punctuation"]
Counts = NDArray[np.int64]

_LENGTH_LIMITS = (5, 10, 20, 30, 50)  # words
_LINES_AT_ONCE = 100  # a line's n-grams take 20 kB, so they are not kept
_RESAMPLES, _SEED = 1000, 12345  # sacreBLEU's


class LengthScore(NamedTuple):
    min_words: int
    max_words: int | None  # None for the longest sentences
    pairs: int
    bleu: float
    chrf: float

    @property
    def label(self) -> str:
        return f"{self.min_words}-{self.max_words}" if self.max_words else f"{self.min_words}+"


class Scorer:
    """Scores translations of one test set, all on the same terms."""

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        ignoring: Leniency = "nothing",
        tokenize: str | None = None,
    ) -> None:
        """`references` has a list of lines for each translator. `tokenize` names sacreBLEU's
        tokenizer, which by default suits their script.
        """
        self.ignoring = ignoring
        self.references = [self.as_scored(lines) for lines in references]
        lowercase, tokenize = ignoring != "nothing", tokenize or tokenizer_for(references[0])
        # `force` only silences a warning about text that looks tokenized already.
        first = [lines[:1] for lines in self.references]  # the signature counts the translators
        self.bleu = BLEU(lowercase, force=True, tokenize=tokenize, references=first)
        self.chrf = CHRF(lowercase=lowercase)
        self.signature = str(self.bleu.get_signature())

    def as_scored(self, lines: Sequence[str]) -> Sequence[str]:
        if self.ignoring == "case and punctuation":
            return [" ".join(bare_words(line)) for line in lines]
        return lines

    def score(self, translations: Sequence[str], loss: float | None = None) -> "Evaluation":
        bleu, chrf = (self.counts(metric, translations) for metric in (self.bleu, self.chrf))
        return Evaluation(self, translations, bleu, chrf, loss)

    def counts(self, metric: Metric, translations: Sequence[str]) -> Counts:
        """A row for each sentence."""
        lines = self.as_scored(translations)
        assert len(lines) == len(self.references[0])  # sacreBLEU would drop the rest in silence
        rows = []
        for start in range(0, len(lines), _LINES_AT_ONCE):
            part = slice(start, start + _LINES_AT_ONCE)
            references = [each[part] for each in self.references]
            rows += metric._extract_corpus_statistics(lines[part], references)
        return np.array(rows)

    def bleu_from(self, counts: Counts) -> float:
        return self.bleu._compute_score_from_stats(counts.tolist()).score

    def chrf_from(self, counts: Counts) -> float:
        return self.chrf._compute_score_from_stats(counts.tolist()).score


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One system's translations of a test set, and their scores."""

    scorer: Scorer
    translations: Sequence[str]
    bleu_counts: Counts  # a row for each sentence
    chrf_counts: Counts
    loss: float | None = None  # a model's, in nats per target token, without label smoothing

    @property
    def bleu(self) -> float:
        return self.scorer.bleu_from(self.bleu_counts.sum(axis=0))

    @property
    def chrf(self) -> float:
        return self.scorer.chrf_from(self.chrf_counts.sum(axis=0))

    @cached_property
    def sentence_chrf(self) -> list[float]:
        return list(map(self.scorer.chrf_from, self.chrf_counts))

    @cached_property
    def resampled_bleu(self) -> NDArray[np.float64]:
        """On test sets drawn from this one with replacement. Every system gets the same draws."""
        counts, generator = self.bleu_counts.astype(np.float64), np.random.default_rng(_SEED)
        pairs, scores = len(counts), []
        for _ in range(_RESAMPLES):
            times_drawn = np.bincount(generator.integers(pairs, size=pairs), minlength=pairs)
            scores.append(self.scorer.bleu_from((times_drawn @ counts).astype(np.int64)))
        return np.array(scores)

    def only(self, chosen: NDArray[np.bool_]) -> "Evaluation":
        """Of some of the sentences."""
        return replace(
            self,
            translations=list(compress(self.translations, chosen)),
            bleu_counts=self.bleu_counts[chosen],
            chrf_counts=self.chrf_counts[chosen],
            loss=None,
        )

    def by_length(self, words: Sequence[int]) -> list[LengthScore]:
        """Given each sentence's length. A range of lengths with no sentence is left out."""
        ranges = np.searchsorted(_LENGTH_LIMITS, words)
        lowest, highest = (0, *(limit + 1 for limit in _LENGTH_LIMITS)), (*_LENGTH_LIMITS, None)
        parts = {index: self.only(ranges == index) for index in sorted(set(ranges))}
        return [
            LengthScore(lowest[index], highest[index], len(part.translations), part.bleu, part.chrf)
            for index, part in parts.items()
        ]
