"""Turn a line as someone typed it into sentences that a model can take."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

import regex

from engine.text.protected import (
    LETTERS,
    MASK,
    STAND_INS,
    Span,
    masked,
    masked_too,
    restored,
    unmasked,
    with_stand_ins,
)
from engine.text.sentences import join_sentences, split_sentences
from engine.text.subwords import Subwords
from engine.text.tokenizer import Tokenizer
from engine.text.words import UNSPACED, capitalised, composed, lower, plain, split_words

LONGEST_LINE = 100_000  # characters
_MOST_NAMED = 6
_LONGEST_QUOTE = 200  # characters
_PAUSE = regex.compile(r"\p{Terminal_Punctuation}")  # commas and colons, in any script
_INNER_CAPITAL = regex.compile(r"(?<=[\w,] )\p{Lu}\p{Ll}[\w'-]*")


class Part(NamedTuple):
    text: str
    ids: list[int]  # empty if there are no words to translate, as in "42" or an emoji
    spans: tuple[Span, ...] = ()  # protected: the ids have stand-ins for these, or nothing
    opens: bool = True  # these two are False where a long sentence was cut
    closes: bool = True


class Passage(NamedTuple):
    parts: list[Part]
    notices: list[str]


def read_passage(
    line: str,
    tokenizer: Tokenizer,
    max_length: int,
    language: str = "",
    as_is: bool = False,
    stand_ins: Sequence[str] | None = None,
) -> Passage:
    """Split a line into sentences and repair hasty typing, unless it is to be taken `as_is`.

    Spans are protected if `stand_ins` is given, even if it has none.
    """
    if len(line) > LONGEST_LINE:
        return Passage([], [f"Not translated: the line is over {LONGEST_LINE:,} characters long."])
    line = line.encode(errors="replace").decode()  # a lone surrogate is no character
    line, hidden = (line, []) if as_is or stand_ins is None else masked(line)
    notices = []
    if not as_is and (foreign := _foreign_words(composed(line), tokenizer)):
        if stand_ins is None:
            (line, hidden), stand_ins = masked(line), STAND_INS
        line, hidden = masked_too(composed(line), hidden, set(foreign))
        notices.append(f"Copied, since this model does not know their letters: {_named(foreign)}.")
    notices += _vocabulary_notices(line.replace(MASK, " ") if hidden else line, tokenizer, language)
    if as_is:
        [ids] = tokenizer.encode_sources([line])
        if len(ids) > max_length:
            return Passage([], [f"Not translated: the line is over {max_length - 1} tokens long."])
        return Passage([Part(line, ids)] if line.strip() else [], notices)

    parts: list[Part] = []
    repaired, too_long, encode, texts = [], False, tokenizer.source.encode, iter(hidden)
    for typed in split_sentences(composed(line), language, tokenizer.truecaser.lower_case):
        has_words = any(map(str.isalpha, typed))
        sentence = tokenizer.repaired(typed) if has_words else typed
        pieces = _fitted(sentence, tokenizer, max_length) if has_words else [Part(typed, [])]
        if hidden:
            pieces = [_protected(each, texts, tokenizer, stand_ins or ()) for each in pieces]
        if sentence != typed and encode([sentence]) != encode([typed]):  # some models ignore case
            repaired += [piece.text for piece in pieces]
        too_long |= len(pieces) > 1
        parts += [
            Part(text, ids[-max_length:], spans, index == 0, index == len(pieces) - 1)
            for index, (text, ids, spans, *_) in enumerate(pieces)
        ]
    if too_long:
        notices.append("A sentence longer than this model is used to was translated in parts.")
    if read := join_sentences(repaired):
        notices.append(f"Read as: {read[:_LONGEST_QUOTE]}{'...' if read[_LONGEST_QUOTE:] else ''}")
    return Passage(parts, notices)


def in_place_of(part: Part, translation: str, tokenizer: Tokenizer) -> str:
    """What the model wrote, with the part's spans put back.

    A model takes any part for a whole sentence, so its capital and its stop may not belong.
    """
    if tokenizer.augmented and translation:
        first = _first_character(part)
        if first.isupper() and tokenizer.source.decode(part.ids[:1]).islower():
            translation = capitalised(translation)  # it read "Dog" as "dog"
        elif not part.opens and first.islower() and not translation[1:2].isupper():
            translation = lower(translation[0]) + translation[1:]
        if not part.closes and translation.endswith("."):
            translation = translation.rstrip(".") + (part.text[-1] in ",;:") * part.text[-1]
    return restored(translation, part.spans)


def _first_character(part: Part) -> str:
    """After any bullet, emoji or tag."""
    text = part.text
    for span in takewhile(lambda span: span.is_decoration, part.spans):
        text = text.removeprefix(span.text).lstrip()
    return text[:1]


def _protected(
    part: Part, hidden: Iterator[str], tokenizer: Tokenizer, stand_ins: Sequence[str]
) -> Part:
    """A masked part, with its spans taken from the front of `hidden`."""
    if not (texts := list(islice(hidden, part.text.count(MASK)))):
        return part
    typed = unmasked(part.text, texts)
    if not any(map(str.isalpha, part.text)):
        return Part(typed, [])
    read, spans = with_stand_ins(part.text, texts, stand_ins)
    return Part(typed, tokenizer.encode_typed(tokenizer.repaired(read)), spans)


def _fitted(sentence: str, tokenizer: Tokenizer, max_length: int) -> list[Part]:
    """The sentence, cut up if it is so long that the model would quietly leave some of it out."""
    ids = tokenizer.encode_typed(sentence)
    words, space = sentence.split(" "), " "
    fits = len(ids) <= max_length and len(words) <= (tokenizer.truecaser.most_words or math.inf)
    if fits or len(sentence) == 1:
        return [Part(sentence, ids)]
    if len(words) == 1:
        words, space = split_words(sentence), ""
    if len(words) <= 1:
        words = list(sentence)
    middle = len(words) // 2
    pauses = [i for i in range(middle // 2 + 1, middle * 3 // 2) if _PAUSE.match(words[i - 1][-1])]
    cut = min(pauses, key=lambda i: abs(i - middle), default=middle)
    halves = space.join(words[:cut]), space.join(words[cut:])
    return [part for half in halves for part in _fitted(half, tokenizer, max_length)]


def _foreign_words(line: str, tokenizer: Tokenizer) -> list[str]:
    """Those with letters that the model has never seen, and would garble. Most are names."""
    if not tokenizer.augmented or tokenizer.letters.issuperset(line.replace(" ", "")):
        return []
    truecaser = tokenizer.truecaser

    def is_foreign(word: str) -> bool:
        small = lower(word, truecaser.turkic)
        if (word.isupper() or small in truecaser.lower_case) and tokenizer.letters >= set(small):
            return False  # only its capitals can be new
        unknown = sum(letter not in tokenizer.letters for letter in word)
        # Without spaces this may be a whole clause, and one rare character does not spoil it.
        return 2 * unknown > len(word) if UNSPACED.search(word) else unknown > 0

    return list(filter(is_foreign, LETTERS.findall(line)))


def _vocabulary_notices(line: str, tokenizer: Tokenizer, language: str) -> list[str]:
    line = line if tokenizer.is_published else plain(line)
    if not isinstance(tokenizer.source, Subwords):
        unknown = tokenizer.source.unknown(line)
        return [f"Not in this model's vocabulary: {_named(unknown)}."] if unknown else []
    # A model that copies is at ease with a new name. In German, a capital does not mark one.
    names = _INNER_CAPITAL.findall(line) if tokenizer.augmented and language != "de" else []
    if unfamiliar := tokenizer.truecaser.unfamiliar(line, names):
        return [f"This model knows little of these words, so expect errors: {_named(unfamiliar)}."]
    return []


def _named(words: list[str]) -> str:
    distinct = [word[:30] for word in dict.fromkeys(words)]
    more = f" and {len(distinct) - _MOST_NAMED} more" if len(distinct) > _MOST_NAMED else ""
    return ", ".join(distinct[:_MOST_NAMED]) + more
