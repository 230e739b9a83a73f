"""A vocabulary of lower-cased whole words, as the reference systems use."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cached_property

import regex
from msgspec import Struct
from msgspec.structs import replace

from engine.text.special_tokens import END, SPECIAL_TOKENS, UNKNOWN, placeholder
from engine.text.words import COMMON, UNSPACED, bare_words, is_turkic, lower, words_and_marks

_NEEDLESS_SPACE = regex.compile(
    r" (?=[-)'\p{Terminal_Punctuation}])|(?<=[-(¿¡'。、]) "
    rf"|(?<={UNSPACED.pattern}) (?={UNSPACED.pattern})"
)

# How version 0.1 cut words, which the models that it trained still need.
_OLD_CJK = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_OLD_SIGNS = "".join(c for c in map(chr, range(0x300, 0x1100)) if unicodedata.category(c)[0] == "M")
_OLD_LETTERS = rf"(?:[^\W{_OLD_CJK}]+|[{_OLD_SIGNS}])+"
_OLD_WORD = rf"{_OLD_LETTERS}(?:'{_OLD_LETTERS})*|\S[\ufe0f\U0001f3fb-\U0001f3ff]?"


class WholeWords(Struct, frozen=True, dict=True, tag="words"):
    pieces: list[str]
    punctuation: bool
    unicode_words: bool = False  # or else cut as in version 0.1
    turkic: bool = False
    rare: list[int] | None = None  # the ids that an export hides; None if nobody counted

    @classmethod
    def learn(
        cls, sentences: Sequence[str], distinct: Sequence[str], min_count: int, punctuation: bool
    ) -> "WholeWords":
        """A word is rare unless several of the `distinct` sentences have it."""
        empty = cls([], punctuation, unicode_words=True, turkic=is_turkic(sentences))
        counts = Counter(word for sentence in sentences for word in empty.split(sentence))
        seen = Counter(word for sentence in distinct for word in set(empty.split(sentence)))
        words = [word for word, count in counts.most_common() if count >= min_count]
        learned = replace(empty, pieces=[*SPECIAL_TOKENS, *words])
        return replace(learned, rare=learned.rare_ids({w for w in words if seen[w] >= COMMON}))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.pieces)}

    def split(self, text: str) -> list[str]:
        if self.unicode_words:
            text = lower(text, self.turkic)
            return words_and_marks(text) if self.punctuation else bare_words(text)
        if self.punctuation:
            return re.findall(r"\w+|[^\w\s]", text.lower())
        return [w for w in re.findall(_OLD_WORD, text.lower().replace("’", "'")) if w[0].isalnum()]

    def unknown(self, text: str) -> list[str]:
        return [word for word in self.split(text) if word not in self._ids]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(word, UNKNOWN) for word in self.split(text)] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return _NEEDLESS_SPACE.sub("", " ".join(self.pieces[i] for i in ids if i > END))

    def rare_ids(self, common: Container[str]) -> list[int]:
        """Special tokens and punctuation always stay."""
        return [
            index
            for index, word in enumerate(self.pieces)
            if index > UNKNOWN and word not in common and any(map(str.isalnum, word))
        ]

    def hiding(self, ids: Iterable[int]) -> "WholeWords":
        """With placeholders for these words, so that a trained model's ids keep their meaning."""
        hidden = set(ids)
        pieces = [placeholder(i) if i in hidden else word for i, word in enumerate(self.pieces)]
        return replace(self, pieces=pieces, rare=[])
