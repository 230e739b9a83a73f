"""How a corpus writes its source language, so that hasty typing can be brought into line.

A model that has only read "Where is Tom?" stumbles on "where is tom". Restoring the capitals and
the closing mark from counts costs the model none of its training. Doubtful cases stay as typed.
"""

import math
from collections import Counter
from collections.abc import Container, Sequence
from functools import cached_property

import numpy as np
import regex
from msgspec import Struct
from msgspec.structs import replace

from engine.text.numbered_words import NumberedWords
from engine.text.sentences import STOP
from engine.text.words import (
    COMMON,
    UNSPACED,
    bare_words,
    capitalised,
    cased_words,
    is_turkic,
    lower,
)

_MOST_WORDS_KEPT = 30_000
_SHORT_SENTENCE = 16  # words; never too long for a model
_NEARLY_ALWAYS = 0.95
_QUESTION_MARKS = frozenset("?？؟፧")
# A word of prose, and not part of an address, a path or a placeholder.
_PROSE_WORD = regex.compile(r"""(?<=(?:^|\s)["(¿¡«]?)\p{L}[\p{L}\p{M}']*(?=\p{P}{0,4}(?:\s|$))""")
_UNFINISHED = regex.compile(rf"(?:(?:^|\s)\w[\w',.-]*|{UNSPACED.pattern})(?<=\w)$", regex.REVERSE)

# What a corpus may be too small to show about English.
_VERB = r"(?:is|are|was|were|does|did|has|can|could|would)(?:n?'t)?"  # opens no command or wish
_AUXILIARY = rf"(?:{_VERB}|am|will|won't|shall|(?:do|have|should)(?:n't)?)"
_ENGLISH_QUESTION = regex.compile(
    rf"(?i:(?:wh(?:at|ere|en|y|o)|how)(?:'s|'re|'ll|'d| {_AUXILIARY}) (?!more )"
    r"|(?:how|what) about |who \w+(?:ed|s) |will (?:it|there) "
    rf"|(?:how (?:many|much|long|old|far|often)|what time|which|whose)(?: \w+)? {_AUXILIARY} "
    rf"|(?!should you |were i ){_AUXILIARY} (?:i|you|he|she|we|they) |may (?:i|we) "
    rf"|{_VERB} (?:it|this|that|these|those|there|the|my|your|his|her|our|anyone) )"
    rf"|(?i:{_VERB}) \p{{Lu}}\p{{Ll}}+(?<!Not) "
)
_NOT_ONLY_NAMES = frozenset(["may", "march", "will", "bill", "mark", "polish", "turkey", "china"])
_NOT_PRONOUNS = regex.compile(r"(?<=\b[Tt]he )(?:us|who|it)\b")


class Truecaser(Struct, frozen=True, dict=True):
    """With no arguments, it changes nothing."""

    words: list[str] = []  # in lower case, unless they nearly always have a capital
    most_words: int | None = None  # in one sentence, counted by spaces
    capitalises: bool = False
    closings: dict[str, str] = {}  # the key "" holds a statement's usual last mark
    questions: dict[str, str] = {}  # two words that nearly always open a question, and its mark
    also_names: list[str] = []  # words in lower case that often have a capital: bill, mark
    has_rare_words: bool = True  # as in files of version 0.1

    @classmethod
    def learn(cls, sentences: Sequence[str], quantile: float = 1) -> "Truecaser":
        """`most_words` is this quantile of the sentences' lengths."""
        sentences = [sentence for sentence in dict.fromkeys(sentences) if sentence]
        turkic = is_turkic(sentences)
        cased = NumberedWords.of(sentences).replaced(cased_words)
        lowered = cased.replaced(lambda word: [lower(word, turkic)])
        inner, seen = cased.counts(~cased.is_first()), lowered.once_a_sentence().counts()
        spellings = {
            lower(word, turkic): word
            for word, count in reversed(inner.most_common())
            if count >= _NEARLY_ALWAYS * (count + inner[lower(word, turkic)])
        }
        common = [word for word, count in seen.most_common(_MOST_WORDS_KEPT) if count >= COMMON]
        also_names = [w for w in common if 5 * inner[capitalised(w, turkic)] - 5 > inner[w] > 0]

        openings = _openings(lowered, len(sentences))
        totals, endings = Counter(openings), [sentence[-1] for sentence in sentences]
        questions = {
            opening: mark
            for (opening, mark), count in Counter(zip(openings, endings, strict=True)).items()
            if mark in _QUESTION_MARKS and count >= max(COMMON, _NEARLY_ALWAYS * totals[opening])
        }
        stops = Counter[str]()
        for mark, count in Counter(endings).items():
            if mark not in _QUESTION_MARKS:
                stops[mark if regex.match(STOP, mark) else ""] += count
        lengths = sorted(sentence.count(" ") + 1 for sentence in sentences)
        return cls(
            words=sorted(spellings.get(word, word) for word in common),
            most_words=max([_SHORT_SENTENCE, *lengths[: math.ceil(quantile * len(lengths))]]),
            capitalises=sum(s[0].islower() for s in sentences) < len(sentences) / 10,
            closings={"": max(stops, key=stops.__getitem__, default="")},
            questions=dict(sorted(questions.items())),
            also_names=sorted(also_names),
            has_rare_words=False,
        )

    def added_to(self, earlier: "Truecaser") -> "Truecaser":
        """For a fine-tuned model, which still knows the words that it learned before."""
        if not earlier.most_words:
            return earlier
        # A word that either corpus writes in lower case is not always a name.
        spellings = self._spellings | earlier._spellings | dict.fromkeys(self.lower_case)
        return replace(
            self,
            words=sorted(spelling or word for word, spelling in spellings.items()),
            most_words=max(self.most_words or 0, earlier.most_words),
            questions=earlier.questions | self.questions,
            also_names=sorted({*self.also_names, *earlier.also_names}),
            has_rare_words=self.has_rare_words or earlier.has_rare_words,
        )

    def keeping(self, common: Container[str]) -> "Truecaser":
        """With only the words whose lower case is in `common`, and no trace of their order."""
        return replace(
            self,
            words=sorted(word for word in self.words if lower(word, self.turkic) in common),
            closings={"": self._stop},
            has_rare_words=False,
        )

    @cached_property
    def lower_case(self) -> frozenset[str]:
        return frozenset(filter(str.islower, self.words))

    def without_caps_lock(self, sentence: str, fewest_words: int = 2) -> str:
        if not (sentence.isupper() and self._is_caps_lock(sentence, fewest_words)):
            return sentence
        sentence = _PROSE_WORD.sub(lambda word: self._spelling(word[0]), sentence)
        return _NOT_PRONOUNS.sub(lambda word: word[0].upper(), sentence)

    def ordinary_opening(self, sentence: str) -> str:
        """The first word, if it has a capital only because it is first."""
        first = _PROSE_WORD.match(sentence)
        word = lower(first[0], self.turkic) if first and first[0][1:].islower() else ""
        return first[0] if first and word in self.lower_case and word not in self.also_names else ""

    def tidy(self, sentence: str) -> str:
        """The sentence as the corpus would have written it. Careful typing is left alone."""
        if sentence.isupper():
            if not self._is_caps_lock(sentence):
                return sentence
            sentence = self.without_caps_lock(sentence)
        elif self.capitalises and sentence.islower():
            sentence = _PROSE_WORD.sub(lambda word: self._as_name(word[0]), sentence)
        if self.capitalises and (first := _PROSE_WORD.match(sentence)) and first[0].islower():
            sentence = capitalised(sentence, self.turkic)
        return sentence + self._closing(sentence) if _UNFINISHED.search(sentence) else sentence

    def unfamiliar(self, sentence: str, excused: Sequence[str] = ()) -> list[str]:
        """The words that the corpus has seldom or never, if they are a quarter of the sentence."""
        words = bare_words(sentence, self.turkic) if self.words else []
        known = set(bare_words(" ".join(excused), self.turkic))
        unknown = [
            word
            for word in words
            if not (word in self._spellings or word in known or word.isdigit())
            and not (UNSPACED.match(word) and all(c in self._spellings for c in word))
        ]
        return unknown if 4 * len(unknown) >= len(words) else []

    @cached_property
    def turkic(self) -> bool:
        return is_turkic(self.words)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {lower(word, self.turkic): word for word in self.words}

    @property
    def _stop(self) -> str:
        stop = self.closings.get("", "")
        return "" if stop in _QUESTION_MARKS else stop

    def _spelling(self, word: str) -> str:
        return self._spellings.get(lower(word, self.turkic), word)

    def _as_name(self, word: str) -> str:
        """Turns tom into Tom, but never us into US."""
        name = self._spelling(word)
        return word if name[1:].isupper() or word in _NOT_ONLY_NAMES else name

    def _is_caps_lock(self, sentence: str, fewest_words: int = 2) -> bool:
        """Words that are mostly ordinary ones. A word alone may be an acronym."""
        words = _PROSE_WORD.findall(sentence)
        ordinary = sum(self._spelling(word) != word for word in words)
        return ordinary >= max(fewest_words, len(words) / 2) and not UNSPACED.search(sentence)

    def _closing(self, sentence: str) -> str:
        words = cased_words(sentence)
        if self._stop == "." and _ENGLISH_QUESTION.match(" ".join(words) + " "):
            return "?"
        opening = lower(" ".join(words[:2]), self.turkic)
        return self.questions.get(opening, self._stop) if words[1:] else self._stop


def _openings(text: NumberedWords, sentences: int) -> list[str]:
    """The first two words of each sentence."""
    words, is_first = np.array(text.words, object), text.is_first()
    is_second = np.roll(is_first, 1) & ~is_first
    openings = np.full(sentences, "", object)
    openings[text.sentences[is_first]] = words[text.ids[is_first]]
    openings[text.sentences[is_second]] += (" " + words)[text.ids[is_second]]
    return list(openings)
