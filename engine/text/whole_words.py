"""A vocabulary of lower-cased whole words, as the reference systems use."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from engine.text.special_tokens import END, SPECIAL_TOKENS, UNKNOWN
from engine.text.words import bare_words

_WORD_OR_PUNCTUATION = re.compile(r"\w+|[^\w\s]")
_NEEDLESS_SPACE = re.compile(r" (?=[-.,;:!?)'])|(?<=[-(¿¡']) ")


class WholeWords(Struct, frozen=True, dict=True, tag="words"):
    pieces: list[str]
    punctuation: bool

    @classmethod
    def learn(cls, sentences: Sequence[str], min_count: int, punctuation: bool) -> "WholeWords":
        split = cls([], punctuation).split
        counts = Counter(word for sentence in sentences for word in split(sentence))
        words = [word for word, count in counts.most_common() if count >= min_count]
        return cls([*SPECIAL_TOKENS, *words], punctuation)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.pieces)}

    def split(self, text: str) -> list[str]:
        return _WORD_OR_PUNCTUATION.findall(text.lower()) if self.punctuation else bare_words(text)

    def unknown(self, text: str) -> list[str]:
        return [word for word in self.split(text) if word not in self._ids]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(word, UNKNOWN) for word in self.split(text)] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return _NEEDLESS_SPACE.sub("", " ".join(self.pieces[i] for i in ids if i > END))
