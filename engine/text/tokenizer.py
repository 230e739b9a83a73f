"""A run's two vocabularies, learned from its training split alone and saved with its weights."""

import random
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct, field

from engine.config.schema import DataConfig
from engine.text.special_tokens import END
from engine.text.subwords import Subwords
from engine.text.truecaser import Truecaser
from engine.text.whole_words import WholeWords
from engine.text.words import WORD

Vocabulary = Subwords | WholeWords

_ENOUGH_CHARACTERS = 12_000_000  # more text changes the subwords little, and costs time and memory


class Tokenizer(Struct, frozen=True):
    source: Vocabulary
    separate_target: Vocabulary | None  # None when the languages share one vocabulary
    truecaser: Truecaser = field(name="habits")  # its name in saved files

    @classmethod
    def learn(cls, pairs: Sequence[tuple[str, str]], config: DataConfig) -> "Tokenizer":
        sample = _sample(pairs)
        sources = [plain(source) for source, _ in sample]
        if config.tokens == "subwords":
            with ThreadPoolExecutor(1) as pool:  # SentencePiece works outside the GIL
                both = sources + [target for _, target in sample]
                subwords = pool.submit(Subwords.learn, both, config.vocab_size)
                truecaser = Truecaser.learn(sources)
            return cls(subwords.result(), None, truecaser)
        punctuation = config.tokens == "words"
        return cls(
            WholeWords.learn([plain(pair[0]) for pair in pairs], config.min_count, punctuation),
            WholeWords.learn([pair[1] for pair in pairs], config.min_count, punctuation),
            Truecaser.learn(sources),
        )

    @property
    def target(self) -> Vocabulary:
        return self.separate_target or self.source

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.source.pieces), len(self.target.pieces)

    def encode_sources(self, texts: Sequence[str]) -> list[list[int]]:
        return [[*ids, END] for ids in self.source.encode([plain(text) for text in texts])]

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        return [[*ids, END] for ids in self.target.encode(texts)]


def plain(text: str) -> str:
    """One spelling for what keyboards spell in several ways."""
    text = text.replace("’", "'").replace("‘", "'").replace("“", '"').replace("”", '"')
    return " ".join(unicodedata.normalize("NFC", text).split())


def words_of(vocabulary: Vocabulary, ids: Sequence[int]) -> tuple[list[str], list[list[int]]]:
    """The whole words that these tokens spell, and the indices of the tokens in each word."""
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
    words = list(WORD.finditer(text))
    return [word[0] for word in words], [
        [i for i, (start, end) in enumerate(spans) if start < word.end() and end > word.start()]
        or [min(len(ids) - 1, sum(end <= word.start() for _, end in spans))]
        for word in words
    ]


def _sample(pairs: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    characters = sum(len(source) + len(target) for source, target in pairs)
    if characters <= _ENOUGH_CHARACTERS:
        return pairs
    return random.Random(0).sample(pairs, len(pairs) * _ENOUGH_CHARACTERS // characters)
