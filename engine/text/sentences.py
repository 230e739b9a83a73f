"""Where a sentence ends: at one of Unicode's stops, unless that belongs to an abbreviation."""

from collections.abc import Container

import regex
import sentencex  # type: ignore[import-untyped]

from engine.text.numbers import has_dotted_ordinals
from engine.text.protected import MASK
from engine.text.words import UNSPACED, cased_words

STOP = r"[\p{Sentence_Terminal}…]"
# Greek's question mark is a semicolon, and French puts a space before its closing quote.
# U+FFFC masks an emoji or a closing tag.
_END = regex.compile(
    rf"(?P<stop>{STOP}+|(?<=\p{{Greek}});)"
    r"""(?P<quotes>(?:["'\p{Pe}\p{Pf}\ufffc]|[“‘«](?!\S)| »(?!\w))*)(?P<space>\s*)"""
)
_WIDE_MARK = regex.compile(r"(?=\p{P})[\p{East_Asian_Width=W}\p{East_Asian_Width=F}][”’]?$")
_DANDA = regex.compile("।")  # where this ends sentences, a dot only shortens words
_VOWEL = regex.compile("[aeiou]")
_CONTEXT = 40  # characters on each side of a stop


def split_sentences(text: str, language: str = "", lower_case: Container[str] = ()) -> list[str]:
    """`lower_case` holds words that have a capital only at the start of a sentence."""
    sentences, start = [], 0
    for end in _END.finditer(text):
        before = text[max(start, end.start() - _CONTEXT) : end.start()]
        after = text[end.end() : end.end() + _CONTEXT]
        if after.strip(f"{MASK} ") and _ends_sentence(before, end, after, language, lower_case):
            sentences.append(text[start : end.end()].strip())
            start = end.end()
    return [sentence for sentence in (*sentences, text[start:].strip()) if sentence]


def join_sentences(sentences: list[str]) -> str:
    """With spaces between them, except after full-width stops, which carry their own."""
    return "".join(s if _WIDE_MARK.search(s[-2:]) else f"{s} " for s in sentences).strip()


def _ends_sentence(
    before: str, end: regex.Match[str], after: str, language: str, lower_case: Container[str]
) -> bool:
    stop = end["stop"]
    if not end["space"]:
        if end["quotes"].endswith(MASK):  # One.</p><p>Two.
            return not after[0].islower()
        if end["quotes"]:  # 「行く。」と言った is one sentence
            return not stop.isascii() and after[0] in "「『“"
        if stop[-1] in ".．…":  # 3.50, example.org
            return stop != "…" and bool(UNSPACED.match(before[-1:]) and UNSPACED.match(after))
        return not stop.isascii() or bool(UNSPACED.match(after))
    if end["quotes"] or stop.endswith(("..", "…")):  # "Stop!" he said. Well... maybe.
        return not after[0].islower()
    return stop != "." or not _is_abbreviation(before, after, language, lower_case)


def _is_abbreviation(before: str, after: str, language: str, lower_case: Container[str]) -> bool:
    """Whether the dot between these texts is an abbreviation's, an initial's or an ordinal's."""
    word = before.rpartition(" ")[2].lstrip("\"'([¿¡«„“")
    following = next(iter(cased_words(after)), "")
    opens_sentence = after[0].isupper() and following.lower() in lower_case
    if word.isdecimal() and len(word) < 4 and has_dotted_ordinals(language):
        return not opens_sentence  # der 3. Mai
    if len(word) == 1 and word.isupper():
        return word != "I" or not before[:-2].rpartition(" ")[2].islower()  # So did I.
    if not word.isascii() and _DANDA.search(before + after):
        return True
    short = len(word) < 4 and word not in lower_case and not before.islower()
    if after[0].islower() and ("." in word or short):  # any other word is more likely hasty typing
        return True
    if short and word.islower() and after[0].isdigit():  # vol. 2
        return True
    # The lists of abbreviations hold ordinary words too, such as "no" and "ill".
    ordinary = word.lower() in lower_case and _VOWEL.search(word) and after[0].isupper()
    if ordinary and (opens_sentence or (word.islower() and language != "de")):  # German nouns
        return False
    pieces = sentencex.segment(regex.sub("[-_].*", "", language), f"{word}. {following or 'A'}")
    return not any(piece.endswith(". ") for piece in pieces)
