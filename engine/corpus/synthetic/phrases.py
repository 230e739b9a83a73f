"""Bilingual phrases that keep their word alignment as they are joined into longer ones.

The notation for patterns is explained at the top of data/demo/grammar.toml.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

from engine.corpus.synthetic.mistakes import GrammarError

Links = tuple[tuple[int, int], ...]
# One side of a pattern: a number is a slot, a string labels one word. Equal labels are linked.
Layout = tuple[int | str, ...]

_TOKEN = re.compile(r"\{[^}]*\}|[.,?!¿¡]|[^\s{.,?!¿¡]+")
_SLOT = re.compile(r"\{([^{}]*)\}")
_MARKS = {".": ".", ",": ",", "?": "?", "!": "!", "¿": "?", "¡": "!"}
_UNLINKED = ""


@dataclass(frozen=True, eq=False)  # Hashed by identity, which is quickest.
class Agreement:
    """What a subject decides about the rest of its clause."""

    person: int = 2  # Indexes I, you, he or she, we, they.
    ending: int = 0  # Indexes masculine, feminine, masculine plural, feminine plural.
    noun_class: str = ""


@dataclass(frozen=True, eq=False)
class Shape:
    """A phrase without its words. Phrases share few shapes, so each alignment is found once."""

    english_length: int
    spanish_length: int
    links: Links
    implied: tuple[int, ...]  # English words, such as "I" or "did", that await a Spanish verb.
    verb: int | None  # The position of the first Spanish verb.


_shared_shape = cache(Shape)

# English, Spanish, shape and agreement. Every word starts with a space, so an empty side adds
# no gap. A named tuple would make the corpus noticeably slower to generate.
Phrase = tuple[str, str, Shape, Agreement]


@dataclass(frozen=True, slots=True)
class Pattern:
    """A pair of format strings, and how their words and slots correspond."""

    english: str
    spanish: str
    layouts: tuple[Layout, Layout]
    slots: tuple[str, ...]

    def fill(self, parts: Sequence[Phrase], agreement: Agreement) -> Phrase:
        english, spanish, shapes = [], [], []
        for part in parts:
            english.append(part[0])
            spanish.append(part[1])
            shapes.append(part[2])
        try:
            shape = _align(self.layouts, *shapes)
        except KeyError as error:  # Only a slot with no Spanish words may be left out.
            rule = self.english.format(*(f" {{{name}}}" for name in self.slots)).strip()
            raise GrammarError(
                f'The Spanish of "{rule}" leaves out {{{self.slots[error.args[0]]}}}.'
            ) from None
        return self.english.format(*english), self.spanish.format(*spanish), shape, agreement


@cache
def pattern(english: str, spanish: str) -> Pattern:
    slots = tuple(_SLOT.findall(english))
    numbers = count(1)
    numbered = _SLOT.sub(lambda _: f"{{{next(numbers)}}}", english)
    english_text, english_layout = _parse_side(numbered)
    spanish_text, spanish_layout = _parse_side(spanish)
    return Pattern(english_text, spanish_text, (english_layout, spanish_layout), slots)


def check_slots(english: str, spanish: str) -> None:
    """Refuse a rule whose Spanish side calls for a slot that its English side lacks."""
    rule = f'"{english}" = "{spanish}"'
    if any(re.search("[{}]", _SLOT.sub("", side)) for side in (english, spanish)):
        raise GrammarError(f"{rule} has a brace without its partner.")
    numbers = [str(number) for number, _ in enumerate(_SLOT.findall(english), 1)]
    for used in _SLOT.findall(spanish):
        if used not in numbers:
            raise GrammarError(
                f"{rule} uses {{{used}}}. The Spanish side calls the English side's slots by "
                f"number, from 1, and this rule has {len(numbers)}."
            )


def _parse_side(side: str) -> tuple[str, Layout]:
    text = ""
    layout: list[int | str] = []
    positions = count(1)
    for token in _TOKEN.findall(side):
        if token.startswith("{"):
            slot = int(token[1:-1]) - 1
            text += f"{{{slot}}}"
            layout.append(slot)
        elif token in _MARKS:
            text += f" {token}" if token in "¿¡" else token
            layout.append(_MARKS[token])
        else:
            chunk, _, label = token.strip("()").partition(":")
            label = _UNLINKED if token.startswith("(") else label or str(next(positions))
            text += " " + chunk.replace("_", " ")
            layout += [label] * len(chunk.split("_"))
    return text, tuple(layout)


def word(english: str, spanish: str, agreement: Agreement, *, is_verb: bool = False) -> Phrase:
    """A dictionary entry: each of its English words is linked to each of its Spanish ones."""
    left, right = english.replace("_", " ").split(), spanish.replace("_", " ").split()
    shape = _word_shape(len(left), len(right), is_verb)
    return " ".join(["", *left]), " ".join(["", *right]), shape, agreement


@cache
def _word_shape(english: int, spanish: int, is_verb: bool) -> Shape:
    links = tuple((i, j) for i in range(english) for j in range(spanish))
    implied = () if spanish else tuple(range(english))
    return _shared_shape(english, spanish, links, implied, 0 if is_verb and spanish else None)


@cache
def _align(layouts: tuple[Layout, Layout], *parts: Shape) -> Shape:
    spanish_positions: dict[int | str, list[int]] = {}
    spanish_length, verb = 0, None
    for item in layouts[1]:
        spanish_positions.setdefault(item, []).append(spanish_length)
        if isinstance(item, str):
            spanish_length += 1
            continue
        part = parts[item]
        if verb is None and part.verb is not None:
            verb = spanish_length + part.verb
        spanish_length += part.spanish_length

    links: list[tuple[int, int]] = []
    implied: list[int] = []
    at = 0
    for item in layouts[0]:
        if isinstance(item, int):
            part = parts[item]
            for i, j in part.links:
                links.append((at + i, spanish_positions[item][0] + j))
            for i in part.implied:
                implied.append(at + i)
            at += part.english_length
            continue
        if item == _UNLINKED:
            implied.append(at)
        else:
            links += [(at, j) for j in spanish_positions.get(item, ())]
        at += 1

    if verb is not None:
        links += [(i, verb) for i in implied]
        implied = []
    return _shared_shape(at, spanish_length, tuple(sorted(links)), tuple(implied), verb)
