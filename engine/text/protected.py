"""Addresses, emoji, markup and code must come through unchanged, so the model never reads them.

It reads a stand-in, and what was typed is put where it writes that. A span whose stand-in it
drops, or that had none, is put back about as far into the translation as it was into the source.
"""

import re
from collections.abc import Container, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import regex

from engine.text.words import UNSPACED

# Control characters: every subword vocabulary has a byte token for each, and no text needs them.
STAND_INS = tuple("\x01\x02\x03\x04\x05\x06\x07\x08")
MASK = "\ufffc"  # holds a span's place while a line is split and repaired
LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")

_WORD = rf"[\w--{UNSPACED.pattern}]"
_START = rf"(?<!{_WORD})"
_IN_PATH = rf"[^\s<>\"()\p{{East_Asian_Width=W}}\p{{East_Asian_Width=F}}{UNSPACED.pattern}]"
# To the next space, but for the punctuation of the sentence around it.
_PATH = (
    rf"(?:{_IN_PATH}|\({_IN_PATH}*\)|(?<=[/=#]){UNSPACED.pattern}+)+"
    r"(?<![\p{Terminal_Punctuation}\p{Quotation_Mark}…*\]])"
)
_FILE_TYPES = "txt|pdf|docx?|xlsx?|pptx?|[ct]sv|json|xml|html|md|py|js|zip|exe|png|jpe?g|mp[34]"
# A list's bullet, or Markdown's mark of a heading or a quotation.
_LINE_MARK = r"^\s*\K(?:[-*•>]|#{1,6}|\d{1,3}\))(?!\S)"
# What is no part of a sentence's grammar.
_DECORATION = (
    r"(?=\p{Extended_Pictographic}|\p{Regional_Indicator}|[\d#*]\ufe0f?\u20e3)\X"  # emoji
    r"|(?<![^\s.!?])(?:[:;]-?[()DP]|<3)(?![^\s.,!?])"  # emoticons
    r"|<!--.{0,500}?-->|<[/!?]?[A-Za-z][^<>]*>|</?\d+/?>|\[/?(?:[bius]|url|quote|code)\]"
    r"|\*\*+|~~|\*(?=\w[^*]*\*)|\*(?<=\*\w[^*]*\*)|\[(?=[^\[\]]*\]\()|\]\([^\s()]*\)"  # Markdown
    rf"|\\[nt]|[{MASK}\x01-\x08]"
)
# What stands in a sentence as a name would.
_NAME = (
    rf"{_START}(?:[A-Za-z]{{2,20}}://|www\.|mailto:|(?<![/.])(?:~|\.\.?)?/(?=[\w.-]+/)){_PATH}"
    rf"|(?<![.+-]){_START}[{_WORD}.+'-]{{1,64}}@{_WORD}[{_WORD}.-]*{_WORD}"  # e-mail
    rf"|{_START}(?:[a-z\d-]{{1,63}}\.){{1,5}}(?:com|org|net|edu|gov|io|co(?=\.))(?:\.[a-z]{{2}})?"
    rf"(?!{_WORD})(?:(?=/){_PATH})?"
    rf"|{_START}(?<![.-]){_WORD}[{_WORD}-]{{0,63}}\.(?:{_FILE_TYPES})(?!{_WORD})"
    rf"|{_START}(?<!-)(?:--[A-Za-z][{_WORD}-]*(?:={_PATH})?|(?<![^\s(\[])-[a-z](?!\w))"  # options
    rf"|{_START}(?=_*[{_WORD}--_]+_+{_WORD}){_WORD}+(?:\.[a-z]{_WORD}*)*(?:\(\))?"  # snake_case
    r"|(?<!\d)%(?:\(\w+\)|\d\$)?[-+#]?\d*(?:\.\d+)?(?:ll?|z)?[sdiufgxXcpr@]|(?<!\d)%\d(?!\d)"
    r"|[$%#]?\{\{?[^{}]*\}\}?|\$[A-Z_]{2,}\b|`[^`]+`|&#?\w+;"
    rf"|{_START}[@#][A-Za-z]{_WORD}*"
)
PROTECTED = regex.compile(rf"(?:{_NAME}|{_DECORATION})+", regex.V1)
# Training leaves a line's mark alone: every other subtitle has a dash, which teaches no copying.
_HIDDEN = regex.compile(rf"{_LINE_MARK}|{PROTECTED.pattern}", regex.V1)
_ONLY_DECORATION = regex.compile(rf"{_LINE_MARK}|(?>{_DECORATION}|[*\[])+", regex.V1)
# Every span has one of these. Most sentences do not, and this is far quicker to look for.
MAY_BE_PROTECTED = re.compile(r"""[^\w\s.,;:?!¿¡'"’()。、，]|_|\.[a-z]|ℹ|[:;][()DP]|\d\)""")

_GAP = regex.compile(
    rf"^|\s|$|(?<!\p{{P}})\p{{P}}+(?!\S)|(?<={UNSPACED.pattern})(?={UNSPACED.pattern})"
)
_ENDED = regex.compile(r"\p{Sentence_Terminal}\s*$")
_LETTER = regex.compile(_WORD, regex.V1)
_CLOSING = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}\p{Pf}]")


class Span(NamedTuple):
    text: str
    stand_in: str  # empty if the model is not shown one
    place: float  # how far into the source it is, from 0 to 1
    is_decoration: bool
    joins_left: bool  # as a closing tag does
    joins_right: bool


def masked(line: str) -> tuple[str, list[str]]:
    """The line with MASK in place of each protected span, and the spans."""
    if not MAY_BE_PROTECTED.search(line):
        return line, []
    return _HIDDEN.sub(MASK, line), [found[0] for found in _HIDDEN.finditer(line)]


def masked_too(line: str, texts: Sequence[str], words: Container[str]) -> tuple[str, list[str]]:
    """A masked line and its spans, with these words masked as well."""
    earlier, spans = iter(texts), []

    def mask(found: regex.Match[str]) -> str:
        if found[0] != MASK and found[0] not in words:
            return found[0]
        spans.append(next(earlier) if found[0] == MASK else found[0])
        return MASK

    return regex.sub(rf"{MASK}|{LETTERS.pattern}", mask, line), spans


def unmasked(sentence: str, texts: Sequence[str]) -> str:
    return "".join(chain(*zip_longest(sentence.split(MASK), texts, fillvalue="")))


def with_stand_ins(
    sentence: str, texts: Sequence[str], stand_ins: Sequence[str]
) -> tuple[str, tuple[Span, ...]]:
    """A masked sentence as the model is to read it. `texts` are what its masks hide."""
    free = [stand_in for stand_in in stand_ins if stand_in not in sentence]
    decorations = [bool(_ONLY_DECORATION.fullmatch(text)) for text in texts]
    bare = unmasked(sentence, ["" if each else MASK for each in decorations])
    read, *rest = sentence.split(MASK)
    spans, offset = [], len(read)
    for text, is_decoration, following in zip(texts, decorations, rest, strict=True):
        before, offset = bare[:offset], offset + (not is_decoration)
        after, offset = bare[offset:], offset + len(following)
        is_first, is_last = (not any(map(str.isalnum, side)) for side in (before, after))
        if is_decoration:  # a name in place of an emoji or a tag would change the sentence
            shown = not (is_first or is_last) and stand_ins == STAND_INS
        else:
            shown = not (is_last and _ENDED.search(before))
        stand_in = free.pop(0) if shown and free else ""
        place = len(before.rstrip()) / len(bare) if after.strip() else 1
        joins = bool(before[-1:].strip()), bool(after[:1].strip() and not _CLOSING.match(after))
        spans.append(Span(text, stand_in, place, is_decoration, *joins))
        read = read + " " * read[-1:].isalnum() + stand_in if stand_in else read.rstrip()
        read += " " * following[:1].isalnum() + following
    return " ".join(read.split()), tuple(spans)


def restored(translation: str, spans: Sequence[Span]) -> str:
    """The translation with each span in it exactly once, whatever became of its stand-in."""
    # 1. The stand-ins come out. One that is no decoration leaves a mask where it first was.
    unwritten = {span.stand_in: span for span in spans}
    text, *rest = stand_in_pattern(spans).split(translation)
    written: dict[str, int] = {}
    for stand_in, following in zip(rest[::2], rest[1::2], strict=True):
        span = unwritten.pop(stand_in, None)
        text = text if span and not span.is_decoration else text.rstrip()
        written.setdefault(stand_in, len(text))
        text += MASK * bool(span and not span.is_decoration) + following
    if not spans:
        return text.strip()

    # 2. Any other span goes between two words. Tags keep their order: one opens, then closes.
    gaps = np.array([gap.start() for gap in _GAP.finditer(text)])
    nearest = [gaps[np.abs(gaps - span.place * len(text)).argmin()] for span in spans]
    offsets = np.array([written.get(s.stand_in, at) for s, at in zip(spans, nearest, strict=True)])
    decorations = [span.is_decoration for span in spans]
    offsets[decorations] = np.sort(offsets[decorations])
    has_mask = [span.stand_in in written and not span.is_decoration for span in spans]

    # 3. From the right, so that the offsets still hold.
    for index in sorted(range(len(spans)), key=lambda i: (offsets[i], has_mask[i]))[::-1]:
        span, at = spans[index], offsets[index]
        left, right = text[:at], text[at + has_mask[index] :]
        if has_mask[index]:  # a letter next to an address would become part of it
            spaces = bool(_LETTER.match(left[-1:])), bool(_LETTER.match(right))
        else:
            left, right = left.rstrip(), right.lstrip()
            joins = span.is_decoration and span.joins_left, span.is_decoration and span.joins_right
            spaces = not joins[0], not (joins[1] or _CLOSING.match(right))
        if has_mask[index] and span.place == 1 and right.partition(" ")[0] == ".":
            right = right[1:]  # a stop that nobody typed would seem part of the address
        text = left + " " * spaces[0] + span.text + " " * spaces[1] + right
    return text.strip()


def stand_in_pattern(spans: Sequence[Span]) -> regex.Pattern[str]:
    names = [rf"\b{span.stand_in}\b" for span in spans if span.stand_in.isalnum()]
    return regex.compile(f"({'|'.join([*names, *STAND_INS])})")
