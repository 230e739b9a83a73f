"""Tidy each sentence, and tell which are the same but for case and punctuation."""

import re
import unicodedata
from collections.abc import Callable

import regex

MAX_SENTENCE_CHARACTERS = 6000  # About a thousand words.
# Byte-order marks, and a terminal's codes for colours and links.
_INVISIBLE = re.compile(r"\ufeff|\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B|\][^\a\x1b]*(?:\a|\x1b\\))")
# Control characters, no-break spaces, line separators and stray halves of surrogate pairs.
_AS_SPACE = re.compile("[\x00-\x1f\x7f-\xa0\u202f\u2028\u2029\ud800-\udfff]")
# Combining marks count as letters: in Hindi or Thai they are the vowels.
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}--\p{Variation_Selector}]+", regex.VERSION1)
_ASCII_MARKS = bytes(byte for byte in range(128) if not chr(byte).isalnum())


def clean(text: str) -> str:
    if not text.isprintable():
        text = _AS_SPACE.sub(" ", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text).strip()


def sentence_key(sentence: str) -> str:
    """Equal for sentences that differ only in case, punctuation and spacing.

    Runs store hashes of this, so a change would make them forget what they were trained on.
    """
    folded = sentence.casefold().replace("i\u0307", "i").replace("ı", "i")  # Turkish İ/i and I/ı
    return only_letters(folded, _NOT_LETTERS.sub) or folded.replace(" ", "")


def only_letters(text: str, remove_others: Callable[[str, str], str]) -> str:
    """`remove_others` is a pattern's `sub`. It is slow, and most sentences can do without it."""
    text = text.encode(errors="ignore").translate(None, _ASCII_MARKS).decode()
    return text if text.isascii() or text.isalnum() else remove_others("", text)
