"""The words of many sentences as numbers, so that NumPy can count them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, count, repeat
from operator import add

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class NumberedWords:
    words: list[str]  # each once, in the order in which they first appear
    ids: NDArray[np.int64]  # of every sentence's words, end to end
    sentences: NDArray[np.int64]  # which sentence each of the ids is in

    @classmethod
    def of(cls, sentences: Iterable[str]) -> "NumberedWords":
        """Cut at spaces."""
        ended = map(add, map(str.split, sentences), repeat([""]))
        words, ids = _numbered(chain([""], chain.from_iterable(ended)))
        return cls(words[1:], ids[ids > 0] - 1, (ids == 0).cumsum()[ids > 0] - 1)

    def replaced(self, replace: Callable[[str], list[str]]) -> "NumberedWords":
        """With any number of words in the place of each. Each different word is asked once."""
        replacements = list(map(replace, self.words))
        words, new_ids = _numbered(chain.from_iterable(replacements))
        sizes = np.fromiter(map(len, replacements), np.int64)
        lengths = sizes[self.ids]
        shifts = np.repeat(sizes.cumsum()[self.ids] - lengths.cumsum(), lengths)
        ids = new_ids[np.arange(len(shifts)) + shifts]
        return NumberedWords(words, ids, np.repeat(self.sentences, lengths))

    def once_a_sentence(self) -> "NumberedWords":
        """The order within a sentence is lost."""
        cells = np.sort(self.sentences << 32 | self.ids)
        cells = cells[np.diff(cells, prepend=-1) > 0]
        return NumberedWords(self.words, cells & 0xFFFFFFFF, cells >> 32)

    def is_first(self) -> NDArray[np.bool_]:
        return np.diff(self.sentences, prepend=-1) > 0

    def counts(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> Counter[str]:
        """Of the chosen ids. Words that tie keep their order."""
        counts = np.bincount(self.ids[chosen], minlength=len(self.words)).tolist()
        return +Counter(dict(zip(self.words, counts, strict=True)))


def _numbered(words: Iterable[str]) -> tuple[list[str], NDArray[np.int64]]:
    numbers: dict[str, int] = defaultdict(count().__next__)
    ids = np.fromiter(map(numbers.__getitem__, words), np.int64)
    return list(numbers), ids
