"""What counts as a word, in any script, and how a word changes case."""

import unicodedata
from collections.abc import Sequence

import regex
from icu4py.breakers import WordBreaker

# A word in fewer different sentences than this may be someone's name or password.
COMMON = 5

# Scripts that put no spaces between words: Thai, Khmer and their kin, Chinese and Japanese.
UNSPACED = regex.compile(r"[\p{Line_Break=SA}\p{Ideographic}\p{Hiragana}\p{Word_Break=Katakana}]")
VISIBLE = regex.compile(r"[^\s\x1c-\x1f\p{Format}]")

_LETTERS = r"[\p{L}\p{N}_][\w\p{N}]*"  # here \w takes in vowel signs and joiners
_BARE_WORD = regex.compile(rf"{_LETTERS}(?:'{_LETTERS})*")
_LETTERS_OR_MARK = regex.compile(rf"{_LETTERS}|(?=\S)\X")


def composed(text: str) -> str:
    """Single spaces, and one encoding for each accented letter."""
    text = unicodedata.normalize("NFC", text)
    if text.isprintable() and "  " not in text:  # no other kind of space is printable
        return text.strip()
    return " ".join(text.split())


def plain(text: str) -> str:
    """One spelling for what keyboards spell in several ways."""
    return composed(text.replace("’", "'").replace("‘", "'").replace("“", '"').replace("”", '"'))


def split_words(text: str) -> list[str]:
    """Words by Unicode's rules and ICU's dictionaries, and each punctuation mark alone."""
    return [word.strip() for word in WordBreaker(text, "") if VISIBLE.search(word)]


def cased_words(text: str) -> list[str]:
    """Words without punctuation. Any mark but an apostrophe ends one, so 3.5 is two."""
    return _find_words(_BARE_WORD, text.replace("’", "'"))


def bare_words(text: str, turkic: bool = False) -> list[str]:
    """Lower-cased words, without punctuation."""
    return cased_words(lower(text, turkic))


def words_and_marks(text: str) -> list[str]:
    """Every mark stands alone, even an apostrophe, as in the reference systems."""
    return _find_words(_LETTERS_OR_MARK, text)


def _find_words(pattern: regex.Pattern[str], text: str) -> list[str]:
    runs: list[str] = pattern.findall(text)
    if text.isascii() or not UNSPACED.search(text):
        return runs
    return [word for run in runs for word in (split_words(run) if UNSPACED.search(run) else [run])]


def is_turkic(texts: Sequence[str]) -> bool:
    """Whether this language pairs i with İ and ı with I, as Turkish and Azerbaijani do."""
    return 10 * sum("ı" in text or "İ" in text for text in texts) > len(texts)


def lower(text: str, turkic: bool = False) -> str:
    return (text.replace("I", "ı") if turkic else text).replace("İ", "i").lower()


def capitalised(word: str, turkic: bool = False) -> str:
    return ("İ" if turkic and word[0] == "i" else word[0].title()) + word[1:]
