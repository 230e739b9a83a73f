"""What counts as a word and as a sentence."""

import re
import unicodedata

# Chinese and Japanese put no spaces between words, so each of their characters stands alone.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Accents and vowel signs that `\w` leaves out, which would cut Arabic or Hindi words apart.
_SIGNS = "".join(c for c in map(chr, range(0x300, 0x1100)) if unicodedata.category(c)[0] == "M")
_LETTERS = rf"(?:[^\W{_UNSPACED}]+|[{_SIGNS}])+"
WORD = re.compile(rf"{_LETTERS}(?:['’]{_LETTERS})*|\S[\ufe0f\U0001f3fb-\U0001f3ff]?")

_SENTENCE_END = re.compile(r"""[.!?…؟।]["'”’»)]{0,3}\s+|[。！？][”」』]?(?![。！？])\s*""")
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:[A-HJ-Z]|Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Sra|Srta|Dra|Uds?|Nr|vs|bzw|\w\.\w)\.$"
)


def split_words(text: str) -> list[str]:
    """Words, and each punctuation mark alone."""
    return WORD.findall(text)


def bare_words(text: str) -> list[str]:
    """Lower-cased words, without punctuation."""
    return [word for word in split_words(text.lower().replace("’", "'")) if word[0].isalnum()]


def split_sentences(text: str) -> list[str]:
    sentences, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        stop = end.start() + 1
        if _ABBREVIATION.search(text, max(0, stop - 8), stop):
            continue
        quoted_or_trailing_off = end[0].strip() not in ".!?" or text[stop - 2 : stop] == ".."
        if quoted_or_trailing_off and text[end.end() : end.end() + 1].islower():
            continue
        sentences.append(text[start : end.end()].strip())
        start = end.end()
    return [sentence for sentence in (*sentences, text[start:].strip()) if sentence]


def join_sentences(sentences: list[str]) -> str:
    """With spaces between them, except after full-width stops, which carry their own."""
    return "".join(s if s.endswith(("。", "！", "？")) else f"{s} " for s in sentences).strip()


def changes_a_number(source: str, translation: str) -> bool:
    """One went missing and another appeared. Either alone may be a number written in words."""
    before, after = (
        set(re.findall(r"\d+", re.sub(r"(?<=\d)[.,: ](?=\d)", "", text)))
        for text in (source, translation)
    )
    return bool(before - after and after - before)
