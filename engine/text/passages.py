"""Turn a line as someone typed it into sentences that a model can take."""

import math
from typing import NamedTuple

import regex

from engine.text.sentences import join_sentences, split_sentences
from engine.text.subwords import Subwords
from engine.text.tokenizer import Tokenizer
from engine.text.words import composed, plain, split_words

LONGEST_LINE = 100_000  # characters
_MOST_NAMED = 6
_LONGEST_QUOTE = 200  # characters
_PAUSE = regex.compile(r"\p{Terminal_Punctuation}")  # commas and colons, in any script


class Part(NamedTuple):
    text: str
    ids: list[int]  # empty if there are no words to translate, as in "42" or an emoji


class Passage(NamedTuple):
    parts: list[Part]
    notices: list[str]


def read_passage(
    line: str, tokenizer: Tokenizer, max_length: int, language: str = "", as_is: bool = False
) -> Passage:
    """Split a line into sentences and repair hasty typing, unless it is to be taken `as_is`."""
    if len(line) > LONGEST_LINE:
        return Passage([], [f"Not translated: the line is over {LONGEST_LINE:,} characters long."])
    line = line.encode(errors="replace").decode()  # a lone surrogate is no character
    notices = _vocabulary_notices(line, tokenizer)
    if as_is:
        [ids] = tokenizer.encode_sources([line])
        if len(ids) > max_length:
            return Passage([], [f"Not translated: the line is over {max_length - 1} tokens long."])
        return Passage([Part(line, ids)] if line.strip() else [], notices)

    parts: list[Part] = []
    repaired, too_long, encode = [], False, tokenizer.source.encode
    for typed in split_sentences(composed(line), language, tokenizer.truecaser.lower_case):
        if not any(map(str.isalpha, typed)):
            parts.append(Part(typed, []))
            continue
        sentence = tokenizer.repaired(typed)
        if sentence != typed and encode([sentence]) != encode([typed]):  # some models ignore case
            repaired.append(sentence)
        pieces = _fitted(sentence, tokenizer, max_length)
        too_long |= len(pieces) > 1
        parts += pieces
    if too_long:
        notices.append("A sentence longer than any this model learned was translated in parts.")
    if read := join_sentences(repaired):
        notices.append(f"Read as: {read[:_LONGEST_QUOTE]}{'...' if read[_LONGEST_QUOTE:] else ''}")
    return Passage(parts, notices)


def _fitted(sentence: str, tokenizer: Tokenizer, max_length: int) -> list[Part]:
    """The sentence, cut up if it is so long that the model would quietly leave some of it out."""
    ids = tokenizer.encode_sources([sentence])[0]
    words, space = sentence.split(" "), " "
    fits = len(ids) <= max_length and len(words) <= (tokenizer.truecaser.most_words or math.inf)
    if fits or len(sentence) == 1:
        return [Part(sentence, ids[-max_length:])]
    if len(words) == 1:
        words, space = split_words(sentence), ""
    if len(words) <= 1:
        words = list(sentence)
    middle = len(words) // 2
    pauses = [i for i in range(middle // 2 + 1, middle * 3 // 2) if _PAUSE.match(words[i - 1][-1])]
    cut = min(pauses, key=lambda i: abs(i - middle), default=middle)
    halves = space.join(words[:cut]), space.join(words[cut:])
    return [part for half in halves for part in _fitted(half, tokenizer, max_length)]


def _vocabulary_notices(line: str, tokenizer: Tokenizer) -> list[str]:
    line = line if tokenizer.is_published else plain(line)
    if not isinstance(tokenizer.source, Subwords):
        unknown = tokenizer.source.unknown(line)
        return [f"Not in this model's vocabulary: {_named(unknown)}."] if unknown else []
    if unfamiliar := tokenizer.truecaser.unfamiliar(line):
        return [f"This model knows little of these words, so expect errors: {_named(unfamiliar)}."]
    return []


def _named(words: list[str]) -> str:
    distinct = [word[:30] for word in dict.fromkeys(words)]
    more = f" and {len(distinct) - _MOST_NAMED} more" if len(distinct) > _MOST_NAMED else ""
    return ", ".join(distinct[:_MOST_NAMED]) + more
