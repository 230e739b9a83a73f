"""A run's two vocabularies, learned from its training split alone and saved with its weights."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import regex
from icu4py.breakers import WordBreaker
from msgspec import Struct, field
from msgspec.structs import replace

from engine.config.schema import DataConfig
from engine.corpus.cleaning import sentence_key
from engine.corpus.records import Pair
from engine.corpus.store import characters_in
from engine.text.published import OPUS_TAG, PublishedVocabulary
from engine.text.special_tokens import END
from engine.text.subwords import Subwords, index_sentences
from engine.text.truecaser import Truecaser
from engine.text.whole_words import WholeWords
from engine.text.words import UNSPACED, VISIBLE, composed, lower, plain

Vocabulary = Subwords | WholeWords | PublishedVocabulary

_ENOUGH_CHARACTERS = 12_000_000  # more text changes the subwords little, and costs time and memory
_WELL_LEARNED = 0.995  # a model drops words from sentences longer than this share of its corpus
_INSIDE_UNSPACED = regex.compile(rf"(?<={UNSPACED.pattern})(?={UNSPACED.pattern})")
_COMBINING = regex.compile(r"\p{M}")


class Survey(NamedTuple):
    """What a sample of pairs shows, from which subwords of any number are soon learned."""

    word_counts: Counter[str]
    sides: list[dict[str, list[int]]]  # as `index_sentences` gives them
    truecaser: Truecaser
    most_words: int  # of any source
    length_ratio: float

    @classmethod
    def of(cls, sample: Sequence[Pair]) -> "Survey":
        sources = [plain(source) for source, _ in sample]
        targets = [composed(target) for _, target in sample]
        is_new = _are_distinct(sample)
        distinct = [list(itertools.compress(side, is_new)) for side in (sources, targets)]
        return cls(
            Counter(itertools.chain.from_iterable(map(str.split, sources + targets))),
            list(map(index_sentences, distinct)),
            Truecaser.learn(distinct[0], _WELL_LEARNED),
            max(source.count(" ") + 1 for source in distinct[0]),
            round(sum(map(len, targets)) / sum(map(len, sources)), 2),
        )


class Tokenizer(Struct, frozen=True, dict=True):
    source: Vocabulary
    separate_target: Vocabulary | None  # None when the languages share one vocabulary
    truecaser: Truecaser = field(name="habits", default_factory=Truecaser)  # "habits" in files
    normalises_targets: bool = False  # version 0.1 took them as they came
    augmented: bool = False  # from its first step, so that the model knows the stand-ins
    length_ratio: float = 0.0  # target characters for each of the source's; 0 if not known
    further_letters: str = ""  # a fine-tune's, which the vocabulary spells in bytes
    # The tokens by which a published model is told its direction.
    source_prefix: list[int] = []
    target_prefix: list[int] = []

    @classmethod
    def learn(cls, pairs: Sequence[Pair], config: DataConfig) -> "Tokenizer":
        if config.tokens == "subwords":
            return cls.of_subwords(Survey.of(sample_of(pairs)), config)
        distinct = distinct_sentences(sample_of(pairs))
        options = config.min_count, config.tokens == "words"
        return cls(
            WholeWords.learn(_Column(pairs, 0, plain), distinct[0], *options),
            WholeWords.learn(_Column(pairs, 1, composed), distinct[1], *options),
            Truecaser.learn(distinct[0]),
            normalises_targets=True,
        )

    @classmethod
    def of_subwords(cls, survey: Survey, config: DataConfig) -> "Tokenizer":
        split_digits = config.augment  # a number is copied digit by digit
        subwords = Subwords.learn(survey.word_counts, config.vocab_size, split_digits)
        # Given room, BPE learns one-off words whole, and they would leave in every export.
        common = {piece for side in survey.sides for piece in subwords.common_pieces(side)}
        truecaser = survey.truecaser
        if not config.augment and survey.most_words > (truecaser.most_words or 0):
            truecaser = replace(truecaser, most_words=survey.most_words)
        return cls(
            subwords.without(subwords.rare_ids(common)),
            None,
            truecaser,
            normalises_targets=True,
            augmented=config.augment,
            length_ratio=survey.length_ratio,
        )

    def added_to(self, earlier: "Tokenizer") -> "Tokenizer":
        """For fine-tuning: the earlier vocabularies, and what both corpora show about case."""
        truecaser = self.truecaser.added_to(earlier.truecaser)
        further = {*earlier.further_letters, *(self.letters - earlier.letters)}
        return replace(
            earlier,
            truecaser=truecaser,
            normalises_targets=True,
            length_ratio=self.length_ratio,
            further_letters="".join(sorted(further)),
        )

    @cached_property
    def letters(self) -> frozenset[str]:
        """The characters that the model has been trained on."""
        return frozenset("".join([*self.source.pieces, self.further_letters]))

    @property
    def target(self) -> Vocabulary:
        return self.separate_target or self.source

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.source.pieces), len(self.target.pieces)

    @property
    def is_published(self) -> bool:
        """Such a tokenizer normalises text in its own way, and none of our repairs apply."""
        return isinstance(self.source, PublishedVocabulary)

    def repaired(self, sentence: str) -> str:
        if self.augmented:  # it can do without capitals and stops, but would copy "HELLO"
            return self.truecaser.without_caps_lock(plain(sentence), fewest_words=1)
        return sentence if self.is_published else self.truecaser.tidy(plain(sentence))

    def encode_typed(self, sentence: str) -> list[int]:
        """A model that copies takes "Dog" for a name if it is spelled D-o-g, so it reads "dog"."""
        word = self.truecaser.ordinary_opening(sentence) if self.augmented else ""
        if word:
            spellings = word, lower(word, self.truecaser.turkic)
            with_capital, without = map(len, self.source.encode(spellings))
            if with_capital > without == 1:
                sentence = spellings[1] + sentence[len(word) :]
        return self.encode_sources([sentence])[0]

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        texts = texts if self.is_published else [plain(text) for text in texts]
        return [[*self._prefix_for(ids), *ids, END] for ids in self.source.encode(texts)]

    def _prefix_for(self, ids: list[int]) -> list[int]:
        """A tag such as >>spa<< that the user has typed takes the place of ours."""
        typed = self.source_prefix and ids and OPUS_TAG.fullmatch(self.source.pieces[ids[0]])
        return [] if typed else self.source_prefix

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        """Quotes stay as they are, so that the model learns to write its language's own."""
        if self.normalises_targets:
            texts = [composed(text) for text in texts]
        return [[*self.target_prefix, *ids, END] for ids in self.target.encode(texts)]


@dataclass(frozen=True)
class _Column(Sequence[str]):
    """One side of a corpus, normalised as it is read, since all of it may not fit in memory."""

    pairs: Sequence[Pair]
    side: int
    normalised: Callable[[str], str]

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[str]:
        return (self.normalised(pair[self.side]) for pair in self.pairs)

    def __getitem__(self, index: Any) -> Any:
        return self.normalised(self.pairs[index][self.side])


def words_of(vocabulary: Vocabulary, ids: Sequence[int]) -> tuple[list[str], list[list[int]]]:
    """The words that these tokens spell, and the indices of the tokens in each word.

    In a script without spaces, each token counts as a word.
    """
    if isinstance(vocabulary, WholeWords):
        kept = [index for index, token in enumerate(ids) if token > END]
        return [vocabulary.pieces[ids[index]] for index in kept], [[index] for index in kept]
    text = vocabulary.decode(ids)
    spans, start = [], 0
    for count in range(1, len(ids) + 1):
        spelled = vocabulary.decode(ids[:count])
        complete = len(spelled.rstrip("\ufffd"))  # a character's first bytes decode as U+FFFD
        spans.append((start, len(spelled) if complete == len(spelled) else complete + 1))
        start = max(start, complete) if not text.startswith(spelled) else len(spelled)
    unspaced = {gap.start() for gap in _INSIDE_UNSPACED.finditer(text)}
    cuts = set(itertools.accumulate(map(len, WordBreaker(text, "")), initial=0)) - unspaced
    cuts |= {end for _, end in spans if end in unspaced and not _COMBINING.match(text, end)}
    words = [(a, b) for a, b in itertools.pairwise(sorted(cuts)) if VISIBLE.search(text, a, b)]
    return [text[a:b].strip() for a, b in words], [
        [i for i, (start, end) in enumerate(spans) if start < b and end > a]
        or [min(len(ids) - 1, sum(end <= a for _, end in spans))]
        for a, b in words
    ]


def distinct_sentences(pairs: Sequence[Pair]) -> tuple[list[str], list[str]]:
    """The sources and targets in which a word is counted, to tell whether it is rare.

    A pair is left out if either side has come before, in any case or punctuation.
    """
    kept = list(itertools.compress(pairs, _are_distinct(pairs)))
    return [plain(source) for source, _ in kept], [composed(target) for _, target in kept]


def _are_distinct(pairs: Sequence[Pair]) -> list[bool]:
    met: set[str] = set()
    is_new = []
    for source, target in pairs:
        keys = sentence_key(source), sentence_key(target)
        is_new.append(met.isdisjoint(keys))
        met.update(keys)
    return is_new


def sample_of(pairs: Sequence[Pair]) -> Sequence[Pair]:
    characters = characters_in(pairs)
    if characters <= _ENOUGH_CHARACTERS:
        return pairs
    return random.Random(0).sample(pairs, len(pairs) * _ENOUGH_CHARACTERS // characters)
