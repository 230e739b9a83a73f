"""A run's two vocabularies, learned from its training split alone and saved with its weights."""

import itertools
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import regex
from icu4py.breakers import WordBreaker
from msgspec import Struct, field
from msgspec.structs import replace

from engine.config.schema import DataConfig
from engine.corpus.cleaning import sentence_key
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


class Tokenizer(Struct, frozen=True):
    source: Vocabulary
    separate_target: Vocabulary | None  # None when the languages share one vocabulary
    truecaser: Truecaser = field(name="habits", default_factory=Truecaser)  # "habits" in files
    normalises_targets: bool = False  # version 0.1 took them as they came
    augmented: bool = False  # from its first step, so that the model knows the stand-ins
    length_ratio: float = 0.0  # target characters for each of the source's; 0 if not known
    # The tokens by which a published model is told its direction.
    source_prefix: list[int] = []
    target_prefix: list[int] = []

    @classmethod
    def learn(cls, pairs: Sequence[tuple[str, str]], config: DataConfig) -> "Tokenizer":
        sample = sample_of(pairs)
        sources = [plain(source) for source, _ in sample]
        if config.tokens != "subwords":
            distinct = distinct_sentences(sample)
            options = config.min_count, config.tokens == "words"
            return cls(
                WholeWords.learn([plain(source) for source, _ in pairs], distinct[0], *options),
                WholeWords.learn([composed(target) for _, target in pairs], distinct[1], *options),
                Truecaser.learn(distinct[0]),
                normalises_targets=True,
            )
        targets = [composed(target) for _, target in sample]
        with ThreadPoolExecutor(1) as pool:  # SentencePiece works outside the GIL
            options = config.vocab_size, config.augment  # a number is copied digit by digit
            learning = pool.submit(Subwords.learn, sources + targets, *options)
            distinct = distinct_sentences(sample)
            truecaser = Truecaser.learn(distinct[0], _WELL_LEARNED if config.augment else 1)
            sides = list(map(index_sentences, distinct))
        # Given room, BPE learns one-off words whole, and they would leave in every export.
        subwords = learning.result()
        common = {piece for side in sides for piece in subwords.common_pieces(side)}
        subwords = subwords.without(subwords.rare_ids(common))
        ratio = round(sum(map(len, targets)) / sum(map(len, sources)), 2)
        return cls(
            subwords,
            None,
            truecaser,
            normalises_targets=True,
            augmented=config.augment,
            length_ratio=ratio,
        )

    def added_to(self, earlier: "Tokenizer") -> "Tokenizer":
        """For fine-tuning: the earlier vocabularies, and what both corpora show about case."""
        truecaser = self.truecaser.added_to(earlier.truecaser)
        return replace(
            earlier, truecaser=truecaser, normalises_targets=True, length_ratio=self.length_ratio
        )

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


def distinct_sentences(pairs: Sequence[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """The sources and targets in which a word is counted, to tell whether it is rare.

    A pair is left out if either side has come before, in any case or punctuation.
    """
    met: set[str] = set()
    sources, targets = [], []
    for source, target in pairs:
        keys = sentence_key(source), sentence_key(target)
        if met.isdisjoint(keys):
            sources.append(plain(source))
            targets.append(composed(target))
        met.update(keys)
    return sources, targets


def sample_of(pairs: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    characters = sum(len(source) + len(target) for source, target in pairs)
    if characters <= _ENOUGH_CHARACTERS:
        return pairs
    return random.Random(0).sample(pairs, len(pairs) * _ENOUGH_CHARACTERS // characters)
