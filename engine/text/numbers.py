"""Check that a translation keeps its source's numbers, however each language writes them."""

import unicodedata
from collections import Counter
from functools import lru_cache

import regex
from icu4py.messageformat import MessageFormat

from engine.text.words import UNSPACED, bare_words

_MINUS = r"(?:(?<![^\s(])[-−])?"
_NUMBER = regex.compile(
    r"<rare\d+>(*SKIP)(*FAIL)|"  # an export's placeholder for a word
    rf"{_MINUS}(?:\d{{1,3}}(?:[ '’]\d{{3}})+(?!\d)|\d+|(?<!\S)(?=\.\d))(?:[.,:٫٬．]\d+)*|\p{{No}}"
)
# Before three digits, or before India's groups of two. In 0.125 it is a decimal point.
_THOUSANDS = regex.compile(r"(?<!^-?0)\.(?=\d{3}(?!\d)|(?:\d\d\.)+\d{3}(?!\d))")


def checked_numbers(
    source: str, translation: str, languages: tuple[str, str], repair: bool = True
) -> tuple[str, list[str]]:
    """The translation, with a miscopied number put right, and a notice for each fault."""
    lost = _unmatched(source, translation, languages[1])
    added = _unmatched(translation, source, languages[0])
    if not lost and not added:
        return translation, []
    if (
        repair
        and len(lost) == len(added) == 1
        and _is_miscopied(lost[0], added[0])
        and _NUMBER.findall(translation).count(added[0]) == 1
        and not any(map(_names_a_large_unit, (source, translation), languages))
    ):
        repaired = _NUMBER.sub(lambda n: lost[0] if n[0] == added[0] else n[0], translation)
        return repaired, [f"A number was put right: the model wrote {added[0]} for {lost[0]}."]
    faults = [
        f"{verb} {', '.join(numbers)[:60]}"
        for verb, numbers in (("lacks", lost), ("has", added))
        if numbers
    ]
    return translation, [f"The translation changes a number: it {' and '.join(faults)}."]


def has_dotted_ordinals(language: str) -> bool:
    """As German has: "3." is "third". A language that ICU does not know may have them too."""
    unknown = _written(3, "spellout", language) == _written(3, "spellout", "zz")
    return _written(3, "ordinal", language) == "3." or (unknown and language[:2] != "en")


@lru_cache(maxsize=1024)
def _written(number: int, style: str, language: str) -> str:
    """A number as this language's "ordinal" (3rd) or "spellout" (three)."""
    locale = language if regex.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)?", language) else "root"
    return MessageFormat(f"{{n,{style}}}", locale).format({"n": number}).replace("\xad", "")


def _unmatched(text: str, other: str, other_language: str) -> list[str]:
    """The numbers of `text` that `other` has neither in digits nor in words."""
    if not (numbers := _NUMBER.findall(text)):
        return []
    left = Counter(value for number in _NUMBER.findall(other) for value in _values(number))
    for value in {value for number in numbers for value in _values(number)}:
        if value.isdecimal() and len(value) < 10:
            left[value] += _count_spelled(int(value), other, other_language)
    unmatched = []
    for number in numbers:
        left.subtract(values := _values(number))
        if any(left[value] < 0 for value in values):
            unmatched.append(number)
    return unmatched


def _values(number: str) -> list[str]:
    """One spelling for 1,299.50, 1.299,5 and ١٢٩٩٫٥. A date or a list has several values."""
    if unicodedata.category(number[0]) == "No":  # ½, ²
        return [unicodedata.normalize("NFKC", number)]
    number = "".join("-" if c in "-−" else str(unicodedata.decimal(c, ".")) for c in number)
    parts = _THOUSANDS.sub("", "0" + number if number[0] == "." else number).split(".")
    return [".".join(parts).rstrip("0").rstrip(".")] if len(parts) == 2 else parts


def _is_miscopied(number: str, copy: str) -> bool:
    """The same digits, all but one of three or more, or just the first three or more.

    Anything else may be a conversion.
    """
    digits, copied = ([int(c) for c in text if c.isdecimal()] for text in (number, copy))
    shorter = [digits[:i] + digits[i + 1 :] for i in range(len(digits)) if 2 < len(digits) < 30]
    start, rest = digits[: len(copied)], digits[len(copied) :]
    cut_short = len(copied) > 2 and copied == start and any(rest)  # zeros may go with the unit
    return bool(digits) and ":" not in number + copy and (cut_short or copied in (digits, *shorter))


def _count_spelled(number: int, text: str, language: str) -> int:
    words = _written(number, "spellout", language)
    if any(map(str.isdecimal, words)):  # ICU has no words for this language
        return 0
    pattern = regex.escape(words) if UNSPACED.match(words) else rf"\b{regex.escape(words)}\b"
    return len(regex.findall(pattern, text.lower()))


def _names_a_large_unit(text: str, language: str) -> bool:
    """Languages count in different units, so "2.5 billion" is rightly "25亿"."""
    units = (_written(10**power, "spellout", language).split()[-1] for power in range(4, 13))
    words = {word[:5] for word in bare_words(text)}  # million, millions
    return any(
        unit[-1] in text if UNSPACED.match(unit) else unit[:5].lower() in words for unit in units
    )
