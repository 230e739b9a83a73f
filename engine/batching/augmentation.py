"""Rewrites some of each step's pairs, to teach what a corpus of tidy sentences does not.

A model that has only met Tom learns to write "Tom". One that meets a new name in Tom's place at
every step can only learn to copy. The idea is that of OpusTrainer (Bogoychev et al. 2023).
"""

from array import array
from collections.abc import Sequence
from itertools import chain, compress
from random import Random
from typing import TypeVar

import numpy as np
import regex

from engine.batching.alignments import Kind
from engine.batching.dataset import Alignments, Dataset, Ints, Side
from engine.batching.made_up import NameMaker, made_up_number, script
from engine.corpus import Pair
from engine.text.protected import STAND_INS
from engine.text.sentences import STOP, join_sentences
from engine.text.words import capitalised, cased_words, lower

T = TypeVar("T")

# Shares of a batch's pairs.
_SWAPPED = 0.13  # get new names, numbers or stand-ins; more are added if the batch has too few
_MARKED_UP = 0.02  # get stand-ins around a word, as tags would be
_HASTY = 0.1  # lose the source's capitals or its stop
_JOINED = 0.02  # are joined into longer sentences
_MORE_NUMBERS = 0.015  # are added from those with a number, which most corpora have few of
_MORE_SHORT = 0.02  # are added from the shortest, and typed hastily, as greetings are
_CAPITALISED = 0.4  # of the pairs that are short and in lower case, as in a word list
_WORDS = 0.05  # are added from the dictionary
_MOST_REPEATS = 6  # of an added pair, in an epoch
_SHORT = 5  # tokens
_MOST_PAIRS = 300  # a larger batch gets as many as this one would, so that a GPU hardly waits

_FINAL_STOP = regex.compile(rf"\s*{STOP}+$")


class Augmenter:
    def __init__(self, dataset: Dataset, alignments: Alignments, seed: int) -> None:
        self._dataset, self._seed = dataset, seed
        self._tokenizer, self._max_length = alignments.tokenizer, alignments.max_length
        self._dictionary, self._entries = alignments.dictionary, list(alignments.dictionary.items())
        self._spans = spans = alignments.spans
        self._first_span = np.zeros(len(dataset) + 1, np.int32)
        np.add.at(self._first_span, spans[:, 0] + 1, 1)
        self._first_span.cumsum(out=self._first_span)
        self._with_spans = np.unique(spans[:, 0]).tolist()
        self._with_numbers = np.unique(spans[spans[:, 1] == Kind.NUMBER, 0]).tolist()
        short = np.flatnonzero(dataset.source.lengths <= _SHORT)
        self._short = array("q", short.tobytes())
        in_lower_case = np.array([p.lstrip("▁").islower() for p in self._tokenizer.source.pieces])
        self._is_entry = np.zeros(len(dataset), bool)
        for some in np.array_split(short, len(short) // 100_000 + 1):
            ids, positions = dataset.source.gather(some)
            self._is_entry[some] = in_lower_case[ids[positions == 0]]
        self._translated_names = [
            (source, target)
            for source, target in self._entries
            if source != target and source.istitle() and target.istitle() and source[1:]
        ]
        self._name = NameMaker(self._tokenizer.source.pieces)
        self._known_words = set(chain.from_iterable(self._entries))

    def __call__(self, pairs: Ints, step: int) -> Dataset:
        """The pairs that this step learns from. They depend on the seed and the step alone."""
        self._random = random = Random(f"{self._seed} {step}")

        def count(share: float) -> int:
            return int(share * min(len(pairs), _MOST_PAIRS) + random.random())

        def added(pool: Sequence[T], share: float) -> list[T]:
            """None comes so often that it crowds the corpus out, however small the pool."""
            share = min(share, _MOST_REPEATS * len(pool) / len(self._dataset))
            return random.choices(pool, k=count(share))

        # Half of those with a shared span stay, or the few that turn Tom into Tomás would prevail.
        shared = pairs[self._first_span[pairs] < self._first_span[pairs + 1]]
        wanted = count(_SWAPPED)
        swapped = shared[: min(wanted, int(len(shared) / 2 + random.random()))].tolist()
        entries = [p for p in pairs[self._is_entry[pairs]] if random.random() < _CAPITALISED]
        untouched = pairs[~np.isin(pairs, swapped + entries)].tolist()

        def taken(number: int) -> list[Pair]:
            return [self._text(untouched.pop()) for _ in range(min(number, len(untouched)))]

        swapped += added(self._with_spans, _SWAPPED)[: wanted - len(swapped)]
        new = list(map(self._swapped, swapped + added(self._with_numbers, _MORE_NUMBERS)))
        new += [self._with_word_swapped(*pair) for pair in taken(wanted - len(swapped))]
        new += [self._marked_up(*pair) for pair in taken(count(_MARKED_UP))]
        new += [self._capitalised(*self._text(pair)) for pair in entries]
        for entry in added(self._entries, _WORDS):
            new.append(self._capitalised(*entry) if random.random() < _CAPITALISED else entry)
        hasty = taken(count(_HASTY)) + list(map(self._text, added(self._short, _MORE_SHORT)))
        new += [(self._hasty(source), target) for source, target in hasty]
        groups = [taken(random.randint(2, 4)) for _ in range(count(_JOINED / 3))]
        new += [self._joined(group) for group in groups if group]

        sources = self._tokenizer.encode_sources([source for source, _ in new])
        targets = self._tokenizer.encode_targets([target for _, target in new])
        fits = [
            max(map(len, ids)) <= self._max_length for ids in zip(sources, targets, strict=True)
        ]
        kept = np.array(untouched, np.int64) if any(fits) else pairs
        return Dataset(
            _extended(self._dataset.source, kept, list(compress(sources, fits))),
            _extended(self._dataset.target, kept, list(compress(targets, fits))),
        )

    def _text(self, pair: int) -> Pair:
        decode = self._tokenizer.source.decode
        return decode(self._dataset.source[pair]), decode(self._dataset.target[pair])

    def _swapped(self, pair: int) -> Pair:
        """Tom is 30. | Tom tiene 30 años.  ->  Welko is 7,204. | Welko tiene 7,204 años."""
        source, target = self._text(pair)
        stand_ins = self._random.sample(STAND_INS, len(STAND_INS))
        in_source, in_target, names = [], [], self._translated_names
        spans = self._spans[self._first_span[pair] : self._first_span[pair + 1]].tolist()
        for _, kind, length, source_start, target_start in spans:
            new = self._made_up(kind, source[source_start : source_start + length], stand_ins)
            both = new, new
            if kind == Kind.NAME and self._random.random() < min(0.08, len(names) / 200):
                both = self._random.choice(names)  # or London would be copied too
            in_source.append((source_start, length, both[0]))
            in_target.append((target_start, length, both[1]))
        source = _replaced(source, in_source)
        if self._random.random() < _HASTY:
            source = _FINAL_STOP.sub("", source)
        return source, _replaced(target, in_target)

    def _made_up(self, kind: int, old: str, stand_ins: list[str]) -> str:
        """Mostly of the same kind. Every kind takes a name's place at times, as it does in use."""
        random, chance = self._random, self._random.random()
        if kind == Kind.NUMBER:
            return old if old == "1" else made_up_number(random, old if chance < 0.4 else "")
        if kind == Kind.PROTECTED or chance < 0.11:
            return stand_ins.pop() if stand_ins else old
        return made_up_number(random) if chance < 0.17 else self._name(random, old)

    def _with_word_swapped(self, source: str, target: str) -> Pair:
        """Where a corpus has few names, a word whose translation is known gives way to one."""
        if not (words := self._aligned_words(source, target)):
            return source, target
        new = self._made_up(Kind.NAME, words[0], [self._random.choice(STAND_INS)])
        if new[0].isalpha() and script(words[0]) != script(words[1]):
            new = made_up_number(self._random)  # only the corpus can teach how to transliterate
        return source.replace(words[0], new), target.replace(words[1], new)

    def _marked_up(self, source: str, target: str) -> Pair:
        """Stand-ins beside a word, as for an emoji or in "Click <b>here</b>"."""
        if not (words := self._aligned_words(source, target)):
            return source, target
        opening, closing = self._random.sample(STAND_INS, 2)
        form = self._random.choice([f"{opening} {{}} {closing}", f"{{}} {closing}"])
        in_source, in_target = map(form.format, words)
        return source.replace(words[0], in_source), target.replace(words[1], in_target)

    def _aligned_words(self, source: str, target: str) -> Pair | None:
        """The source's longest word whose translation is in the target, and that translation."""
        target_words = cased_words(target)
        for word in sorted(cased_words(source), key=len, reverse=True):
            translation = self._dictionary.get(word, "")
            if translation in target_words and source.count(word) == target.count(translation) == 1:
                return word, translation
        return None

    def _hasty(self, source: str) -> str:
        habit = self._random.random()
        source = _FINAL_STOP.sub("", source) if habit < 0.8 else source
        turkic = self._tokenizer.truecaser.turkic
        if habit < 0.15 and source.count(" ") < 3:  # Good Morning
            return " ".join(capitalised(word, turkic) for word in source.split())
        return lower(source, turkic) if habit > 0.25 else source

    def _capitalised(self, source: str, target: str) -> Pair:
        """Since "Dog" is not a name to be copied."""
        return capitalised(source, self._tokenizer.truecaser.turkic), capitalised(target)

    def _joined(self, pairs: list[Pair]) -> Pair:
        """I eat. You sleep.  ->  I eat, you sleep."""
        source, target = pairs[0]
        for following in pairs[1:]:
            if source[-1] == target[-1] == ".":
                source, target = source[:-1] + ",", target[:-1] + ","
                following = self._continuing(following[0]), self._continuing(following[1])
            source = join_sentences([source, following[0]])
            target = join_sentences([target, following[1]])
        return source, target

    def _continuing(self, sentence: str) -> str:
        first = lower(sentence.partition(" ")[0])
        return lower(sentence[0]) + sentence[1:] if first in self._known_words else sentence


def _replaced(text: str, changes: list[tuple[int, int, str]]) -> str:
    for start, length, new in sorted(changes, reverse=True):
        text = text[:start] + new + text[start + length :]
    return text


def _extended(side: Side, kept: Ints, new: list[list[int]]) -> Side:
    ids = np.concatenate([side.gather(kept)[0], np.fromiter(chain.from_iterable(new), np.int64)])
    lengths = np.concatenate([side.lengths[kept], np.fromiter(map(len, new), np.int64)])
    return Side(ids.astype(np.int32), lengths)
