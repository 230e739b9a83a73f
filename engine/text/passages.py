"""Turn a line as someone typed it into sentences that a model can take."""

import math
from typing import NamedTuple

from engine.text.tokenizer import Tokenizer, plain
from engine.text.whole_words import WholeWords
from engine.text.words import bare_words, split_sentences

LONGEST_LINE = 100_000  # characters
_UNFAMILIAR_SHARE = 0.25
_MOST_NAMED = 6


class Part(NamedTuple):
    text: str
    ids: list[int]  # empty if there are no words to translate, as in "42" or an emoji


class Passage(NamedTuple):
    parts: list[Part]
    notices: list[str]


def read_passage(line: str, tokenizer: Tokenizer, max_length: int) -> Passage:
    if len(line) > LONGEST_LINE:
        return Passage([], [f"Not translated: the line is over {LONGEST_LINE:,} characters long."])
    line = plain(line.encode(errors="replace").decode())  # a lone surrogate is no character
    parts: list[Part] = []
    too_long = False
    for sentence in split_sentences(line):
        if not any(map(str.isalpha, sentence)):
            parts.append(Part(sentence, []))
            continue
        pieces = _fitted(tokenizer.truecaser.tidy(sentence), tokenizer, max_length)
        too_long |= len(pieces) > 1
        parts += pieces
    notices = _vocabulary_notices(line, tokenizer)
    if too_long:
        notices.append("A sentence longer than any this model learned was translated in parts.")
    return Passage(parts, notices)


def _fitted(sentence: str, tokenizer: Tokenizer, max_length: int) -> list[Part]:
    """The sentence, cut up if it is so long that the model would quietly leave some of it out."""
    ids = tokenizer.encode_sources([sentence])[0]
    words = sentence.split(" ")
    excess = max(len(ids) / max_length, len(words) / tokenizer.truecaser.most_words)
    if excess <= 1 or len(sentence) == 1:
        return [Part(sentence, ids[-max_length:])]
    if len(words) == 1:
        halves = [sentence[: len(sentence) // 2], sentence[len(sentence) // 2 :]]
    else:
        middle = len(words) // 2
        pauses = [i for i in range(middle // 2 + 1, middle * 3 // 2) if words[i - 1][-1] in ",;:"]
        cut = min(pauses, key=lambda i: abs(i - middle), default=middle)
        halves = [" ".join(words[:cut]), " ".join(words[cut:])]
    return [part for half in halves for part in _fitted(half, tokenizer, max_length)]


def _vocabulary_notices(line: str, tokenizer: Tokenizer) -> list[str]:
    if isinstance(tokenizer.source, WholeWords):
        unknown = tokenizer.source.unknown(line)
        return [f"Not in this model's vocabulary: {_named(unknown)}."] if unknown else []
    words = bare_words(line)
    unfamiliar = tokenizer.truecaser.unfamiliar(words)
    if unfamiliar and len(unfamiliar) >= math.ceil(len(words) * _UNFAMILIAR_SHARE):
        return [f"This model knows little of these words, so expect errors: {_named(unfamiliar)}."]
    return []


def _named(words: list[str]) -> str:
    distinct = [word[:30] for word in dict.fromkeys(words)]
    more = f" and {len(distinct) - _MOST_NAMED} more" if len(distinct) > _MOST_NAMED else ""
    return ", ".join(distinct[:_MOST_NAMED]) + more
