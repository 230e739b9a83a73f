"""Names, numbers and codes that no corpus has, so that a model can only get them by copying."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits

from engine.text.words import capitalised, lower

# 9 is any digit, 1 any but zero, and A any capital.
_NUMBERS = (
    *("19", "19", "199", "199", "1999", "1999", "19999", "199999", "99999999", "1900", "10,000"),
    *("9.9", "19.99", "9,99", "1,999", "199,999", "1.999", "1,999.99", "1,999,999", "19 999"),
    *("$19", "$1,999.99", "€19.99", "19%", "1:99", "99:99", "99/99/1999", "1999-99-99", "9.9.99"),
    *("999-9999", "999-999-9999", "(999) 999-9999", "+19 999 999 999", "+1-999-9999"),
    *("A9", "A99", "AA999", "AA9999", "A-99", "AA-9999", "AAA-999", "19A", "A9A9A9", "9AA99A"),
)
_CHOICES = {"9": digits, "1": digits[1:], "A": ascii_uppercase}
_FOREIGN_LETTERS = "áàäåãçčéèëğíïłñóöøřšşúüž"


def made_up_number(random: Random, like: str = "") -> str:
    """With other digits than `like`, in its form and script, or else in any common form."""
    if not like:
        return "".join(random.choice(_CHOICES.get(c, c)) for c in random.choice(_NUMBERS))
    return "".join(
        chr(ord(c) - int(c) + random.randint(index == 0 and c != "0", 9)) if c.isdecimal() else c
        for index, c in enumerate(like)
    )


class NameMaker:
    """Joins a vocabulary's short pieces: any of them may be needed to spell a real name."""

    def __init__(self, pieces: Sequence[str]) -> None:
        # By script.
        self._letters: dict[str, list[str]] = defaultdict(list)
        self._starts: dict[str, list[str]] = defaultdict(list)
        self._inner: dict[str, list[str]] = defaultdict(list)
        self._words = {lower(piece[1:]) for piece in pieces if piece[0] == "▁"}
        for piece in pieces:
            text = piece.removeprefix("▁")
            if not text.isalpha() or len(text) > 4:
                continue
            if len(piece) == 1:
                self._letters[script(text)].append(lower(text))
            elif piece[0] != "▁":
                self._inner[script(text)].append(lower(text))
            else:  # those with a capital count more
                self._starts[script(text)] += [text] * (3 if text.istitle() else 1)

    def __call__(self, random: Random, like: str) -> str:
        """In the script of `like`. Some are two words, or hyphenated, and a few are acronyms."""
        name, form = self._word(random, like), random.random()
        if form < 0.15 and like[0].lower() != like[0].upper():
            return name + random.choice("    -") + self._word(random, like)
        return name[:4].upper() if form > 0.98 else name

    def _word(self, random: Random, like: str) -> str:
        letters = self._letters.get(script(like), lower(like))
        if like.isascii():  # the letters that are rare in a corpus are common in foreign names
            letters = _FOREIGN_LETTERS if random.random() < 0.07 else ascii_lowercase
        starts, inner = (each.get(script(like), letters) for each in (self._starts, self._inner))
        name = random.choice(starts if random.random() < 0.75 else letters)
        for _ in range(random.choice((1, 2, 2, 3))):
            name += random.choice(inner if random.random() < 0.7 else letters)
        return capitalised(name + random.choice(letters) * (lower(name) in self._words))


def script(word: str) -> str:
    """Such as "LATIN" or "CYRILLIC"."""
    return unicodedata.name(word[0], "").partition(" ")[0]
