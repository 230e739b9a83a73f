"""All that a run needs of its corpora's text, whatever its vocabulary turns out to be."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from engine.batching.alignments import find_spans, learn_dictionary
from engine.batching.dataset import DevSet, Ints
from engine.config.schema import DataConfig
from engine.corpus import Corpus, Pair
from engine.corpus.facts import CorpusFacts, notes_on
from engine.corpus.languages import UNKNOWN
from engine.corpus.mixture import distinct_names, held_out_by, load_mixture, own_dev_pairs
from engine.corpus.seen import SeenSentences
from engine.corpus.splitting import holding_out_unseen
from engine.corpus.store import StoredPairs, joined, map_pairs, take, target_bytes
from engine.errors import UserError
from engine.progress import Progress, silent
from engine.system.parallel import Worker
from engine.text.tokenizer import Survey, sample_of
from engine.text.truecaser import Truecaser
from engine.text.words import bare_words

_SEARCHED_FOR_SPANS = 25_000_000  # bytes of targets: it is slow, and augmentation needs no more


class HeldOut(msgspec.Struct, frozen=True):
    """A corpus without its training pairs, so that scoring a drawn split need not read them."""

    name: str
    languages: Pair
    synthetic: bool
    size: int  # in pairs
    files: tuple[str, ...]
    notes: list[str]
    splits: dict[str, list[Pair]]  # those that were drawn
    with_junk: list[Pair]  # all of these, as they were drawn
    avoids_inherited: bool  # whether the draw avoided what a starting model had seen


class Text(NamedTuple):
    corpora: list[Sequence[Pair]]  # each one's training pairs
    facts: CorpusFacts
    dev_sets: list[DevSet]
    held_out: list[HeldOut | None]  # of each corpus that would take long to read again


class HeadStart:
    """A `Preparation` made in a second process, while this one imports torch."""

    def __init__(self, config: DataConfig, fingerprint: str) -> None:
        # In the order that a run needs them. The rest keeps the first process as busy.
        self._to_come = ["text", "survey", "spans", "dictionary"]
        if config.tokens != "subwords":
            self._to_come = ["text", "seen"]
        self._arrived: dict[str, Any] = {}
        self._worker = Worker(partial(getattr, Preparation(config, fingerprint)))
        for name in self._to_come:
            self._worker.send(name)

    def get(self, name: str) -> Any:
        """None if that is not among the things that it makes."""
        with without_garbage_collection():
            while name in self._to_come:
                made = self._worker.receive()
                self._arrived[self._to_come.pop(0)] = made
        return self._arrived.get(name)

    def close(self) -> None:
        self._worker.close()
        self._to_come, self._arrived = [], {}


def _made_once[T](make: Callable[["Preparation"], T]) -> "cached_property[T]":
    @wraps(make)
    def get(self: "Preparation") -> T:
        made = self.head_start.get(make.__name__) if self.head_start else None
        return make(self) if made is None else made

    return cached_property(get)


class Preparation:
    """Each part is made when it is first asked for, unless the head start has it.

    `inherited` is what the starting model of a fine-tune has seen, which is never held out.
    """

    def __init__(
        self,
        config: DataConfig,
        fingerprint: str,
        progress: Progress = silent,
        inherited: SeenSentences | None = None,
        head_start: HeadStart | None = None,
    ) -> None:
        self._config, self._fingerprint, self._progress = config, fingerprint, progress
        self._inherited, self.head_start = inherited, head_start

    @_made_once
    def text(self) -> Text:
        drawn, own = load_mixture(self._config, self._progress)
        if self._inherited:
            drawn = [holding_out_unseen(c, self._inherited, self._progress) for c in drawn]
        corpora = [c.without_junk(self._progress) if self._config.drop_junk else c for c in drawn]
        train, notes = [], []
        for corpus in corpora:
            pairs, said = self._training_pairs(corpus, [c for c in corpora if c is not corpus], own)
            train.append(pairs)
            # The files of several corpora may have the same names.
            notes += [f"{corpus.name}: {note}" for note in said] if corpora[1:] else said
        directions = [(corpus.source_language, corpus.target_language) for corpus in corpora]
        source, target = next((each for each in directions if each != UNKNOWN), UNKNOWN)
        facts = CorpusFacts(
            name=" + ".join(corpus.name for corpus in corpora),
            fingerprint=self._fingerprint,
            source_language=source,
            target_language=target,
            synthetic=all(corpus.synthetic for corpus in corpora),
            train_pairs=sum(map(len, train)),
            target_bytes=sum(map(target_bytes, train)),
            notes=notes,
        )
        held_out = [self._held_out(*each) for each in zip(drawn, corpora, strict=True)]
        return Text(train, facts, self._dev_sets(corpora, own), held_out)

    @cached_property
    def pairs(self) -> Sequence[Pair]:
        return joined(self.text.corpora)

    @_made_once
    def survey(self) -> Survey:
        return Survey.of(self._sample)

    @_made_once
    def seen(self) -> SeenSentences:
        return SeenSentences.of(self.pairs, self._progress)

    @_made_once
    def dictionary(self) -> dict[str, str]:
        self._progress("Learning a dictionary", 0, None)
        return learn_dictionary(self._sample)

    @_made_once
    def spans(self) -> Ints:
        """By this corpus's own truecaser."""
        return self._find_spans(self.survey.truecaser)

    def spans_by(self, truecaser: Truecaser) -> Ints:
        is_own = "survey" in vars(self) and truecaser.words == self.survey.truecaser.words
        return self.spans if is_own else self._find_spans(truecaser)

    def _find_spans(self, truecaser: Truecaser) -> Ints:
        spacing = self.text.facts.target_bytes // _SEARCHED_FOR_SPANS + 1
        return find_spans(self.text.corpora, truecaser, spacing, self._progress)

    @cached_property
    def _sample(self) -> Sequence[Pair]:
        return sample_of(self.pairs)

    def _training_pairs(
        self, corpus: Corpus, others: list[Corpus], own: list[Corpus]
    ) -> tuple[Sequence[Pair], list[str]]:
        """With no sentence that another corpus holds out; and the notes on what is left out."""
        pairs, notes = corpus.train, notes_on(corpus.report)
        if not pairs:
            corpus.split("train")  # which says why there are none
        if held_out := held_out_by(others + own) + [p for c in own for p in own_dev_pairs(c)]:
            pairs = take(pairs, ~SeenSentences.of(held_out).in_pairs(pairs, self._progress))
            if not pairs:
                raise UserError(f"Every pair of {corpus.name} is in a dev or test set too.")
            if shared := len(corpus.train) - len(pairs):
                notes.append(
                    f"Left out {shared:,} pairs with a sentence of another dev or test set."
                )
        most = self._config.max_words
        if not (short := short_pairs(pairs, most, self._progress)):
            raise UserError(f"No training pair has {most} words or fewer a side.")
        if long := len(pairs) - len(short):
            notes.append(f"Left out {long:,} pairs of over {most} words.")
        if self._inherited:
            notes += _notes_on_seen(corpus, self._inherited)
        return short, notes

    def _dev_sets(self, corpora: list[Corpus], own: list[Corpus]) -> list[DevSet]:
        """Each corpus's dev split, then each file of `dev`. If there are such, they decide."""
        each = [corpus.dev for corpus in corpora] + list(map(own_dev_pairs, own))
        decide = [not own] * len(corpora) + [True] * len(own)
        return [
            DevSet(name, list(short_pairs(pairs, self._config.max_words)), decides)
            for name, pairs, decides in zip(
                distinct_names(corpora + own), each, decide, strict=True
            )
        ]

    def _held_out(self, with_junk: Corpus, corpus: Corpus) -> HeldOut | None:
        drawn = corpus.report.seeded_splits
        if not (drawn and isinstance(corpus.train, StoredPairs)):
            return None
        return HeldOut(
            corpus.name,
            (corpus.source_language, corpus.target_language),
            corpus.synthetic,
            len(corpus.pairs),
            corpus.report.files,
            notes_on(corpus.report),
            {split: list(getattr(corpus, split)) for split in drawn},
            [pair for split in drawn for pair in getattr(with_junk, split)],
            self._inherited is not None,
        )


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Making a list for each sentence triggers full garbage collections, which are slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def short_pairs(
    pairs: Sequence[Pair], max_words: int | None, progress: Progress = silent
) -> Sequence[Pair]:
    if max_words is None:
        return pairs
    return take(pairs, map_pairs(partial(_are_short, max_words), pairs, "Counting words", progress))


def _are_short(max_words: int, pairs: Sequence[Pair]) -> NDArray[np.bool_]:
    return np.array([all(0 < len(bare_words(s)) <= max_words for s in p) for p in pairs], bool)


def _notes_on_seen(corpus: Corpus, inherited: SeenSentences) -> list[str]:
    notes = []
    for split, pairs in (("dev", corpus.dev), ("test", corpus.test)):
        if seen := inherited.contains(source for source, _ in pairs).sum():
            notes.append(
                f"The starting model was trained on {seen:,} of the {len(pairs):,} sources in the "
                f"{split} file."
            )
        elif not pairs and split in corpus.report.seeded_splits:
            notes.append(f"There is no {split} split: too few pairs are new to the starting model.")
    return notes
