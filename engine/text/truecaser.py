"""How a corpus writes its source language, so that hasty typing can be brought into line.

A model that has only read "Where is Tom?" stumbles on "where is tom". Restoring the capitals and
the closing mark from counts costs the model none of its training.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from engine.text.words import WORD, split_words

_CLOSING_MARKS = ".?!。？！؟"
_REMEMBERED_WORDS = 30_000
_FEW_WORDS = 16  # a sentence this short is never too long
_ENOUGH_TO_JUDGE = 3
_LONGEST_OPENING = 3  # words


class Truecaser(Struct, frozen=True, dict=True):
    words: list[str]  # the commonest, each as it is mostly written inside a sentence
    most_words: int  # in one sentence, counted by spaces
    capitalises: bool
    # A sentence's usual last mark, by its first words. The key "" holds the commonest of all.
    closings: dict[str, str]

    @classmethod
    def learn(cls, sentences: Sequence[str]) -> "Truecaser":
        inner: Counter[str] = Counter()
        first: Counter[str] = Counter()
        openings: Counter[tuple[str, str]] = Counter()
        for sentence in sentences:
            words = split_words(sentence)
            inner.update(words[1:])
            first.update(words[:1])
            mark = sentence[-1] if sentence[-1] in _CLOSING_MARKS else ""
            openings.update((opening, mark) for opening in _openings(words))
        spellings = {word.lower(): word.lower() for word in first}
        spellings |= {word.lower(): word for word, _ in reversed(inner.most_common())}
        commonest = dict.fromkeys(word.lower() for word, _ in (inner + first).most_common())
        lower_starts = sum(count for word, count in first.items() if word[0].islower())
        return cls(
            words=[spellings[word] for word in commonest][:_REMEMBERED_WORDS],
            most_words=max(_FEW_WORDS, *(sentence.count(" ") + 1 for sentence in sentences)),
            capitalises=lower_starts < len(sentences) / 10,
            closings=_usual_closings(openings),
        )

    def added_to(self, earlier: "Truecaser") -> "Truecaser":
        """For a fine-tuned model, which still knows the words that it learned before."""
        words = list({word.lower(): word for word in (*earlier.words, *self.words)}.values())
        return replace(self, words=words, most_words=max(self.most_words, earlier.most_words))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {word.lower(): word for word in self.words}

    @cached_property
    def _in_capitals(self) -> bool:
        return 2 * sum(map(str.isupper, self.words)) >= len(self.words)

    def tidy(self, sentence: str) -> str:
        """The sentence as the corpus would have written it. Careful typing is left alone."""
        if sentence[-1].isalnum():
            sentence += _closing(self.closings, _openings(split_words(sentence)))
        if sentence.isupper() and not self._in_capitals:  # Caps Lock
            sentence = WORD.sub(lambda w: self._spellings.get(w[0].lower(), w[0]), sentence)
        if self.capitalises and sentence[1:] == sentence[1:].lower() and sentence[0].islower():
            sentence = WORD.sub(lambda word: self._spellings.get(word[0], word[0]), sentence)
        return sentence[0].upper() + sentence[1:] if self.capitalises else sentence

    def unfamiliar(self, words: list[str]) -> list[str]:
        return [word for word in words if word not in self._spellings and not word.isdigit()]


def _openings(words: list[str]) -> list[str]:
    """The first none, one, two and three words."""
    return [" ".join(words[:n]).lower() for n in range(min(len(words), _LONGEST_OPENING) + 1)]


def _closing(closings: dict[str, str], openings: list[str]) -> str:
    return next((closings[opening] for opening in reversed(openings) if opening in closings), "")


def _usual_closings(openings: Counter[tuple[str, str]]) -> dict[str, str]:
    """Keep an opening only where it foretells another mark than its shorter self does."""
    marks: dict[str, Counter[str]] = defaultdict(Counter)
    for (opening, mark), count in openings.items():
        if count >= _ENOUGH_TO_JUDGE:
            marks[opening][mark] = count
    closings: dict[str, str] = {}
    for opening in sorted(marks, key=len):
        usual = marks[opening].most_common(1)[0][0]
        if usual != _closing(closings, _openings(opening.split())):
            closings[opening] = usual
    return closings
