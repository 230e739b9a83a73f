"""The synthetic English-Spanish demo corpus, with the true word alignment of every pair."""

import re
from functools import cache
from random import Random
from typing import NamedTuple

import msgspec

from engine.corpus.demo_grammar import NO_SUBJECT, Grammar, GrammarFile, expand
from engine.corpus.demo_lexicon import Lexicon
from engine.corpus.demo_phrases import Links, Phrase
from engine.paths import demo_folder

WORD = re.compile(r"\w+(?:['’]\w+)*|[^\w\s]")
MAX_WORDS = 14
_INFORMAL_SHARE = 0.6
_A_BEFORE_VOWEL = re.compile(r" a (?=[aeiou])(?!uni|use|euro)")


class AlignedPair(NamedTuple):
    """A sentence and its translation. Links count the matches of `WORD` on each side."""

    source: str
    target: str
    links: Links  # (source word, target word), sorted. A word with no counterpart has no link.


def demo_pairs(count: int = 30_000, seed: int = 0) -> list[AlignedPair]:
    """Distinct pairs, the same on every machine; a larger count only adds to the end."""
    grammar = load_grammar()
    sentence, speller = grammar.slot("sentence"), Speller(grammar)
    random = Random(seed).random  # The one method whose sequence Python promises to keep.
    pairs: dict[str, AlignedPair] = {}
    while len(pairs) < count:
        phrase = expand(sentence, NO_SUBJECT, random)
        if phrase[2].english_length <= MAX_WORDS:
            pair = speller.spell(phrase, informal=random() < _INFORMAL_SHARE)
            pairs.setdefault(pair.source, pair)
    return list(pairs.values())


def load_grammar() -> Grammar:
    folder = demo_folder()
    return Grammar(
        msgspec.toml.decode((folder / "grammar.toml").read_bytes(), type=GrammarFile),
        msgspec.toml.decode((folder / "lexicon.toml").read_bytes(), type=Lexicon),
    )


class Speller:
    """Applies what depends on neighbouring words: contractions, a or an, and the capital."""

    def __init__(self, grammar: Grammar) -> None:
        self.tables = grammar.file.contractions
        self.finders = {
            name: re.compile(rf" ({'|'.join(map(re.escape, table))})\b")
            for name, table in self.tables.items()
        }

    def spell(self, sentence: Phrase, *, informal: bool) -> AlignedPair:
        english, spanish, shape, _ = sentence
        spanish, links = self._contract(spanish, shape.links, "spanish")
        english, links = self._contract(english, links, "informal" if informal else "formal")
        english = _A_BEFORE_VOWEL.sub(" an ", english)
        spanish = spanish.replace("¿ ", "¿").replace("¡ ", "¡")
        return AlignedPair(_capitalised(english), _capitalised(spanish), links)

    def _contract(self, text: str, links: Links, table: str) -> tuple[str, Links]:
        while found := self.finders[table].search(text):
            before, short = text[: found.start(1)], self.tables[table][found[1]]
            if " " in found[1] and " " not in short:
                links = _merge_with_next(links, len(WORD.findall(before)), table == "spanish")
            text = before + short + text[found.end() :]
        return text, links


@cache
def _merge_with_next(links: Links, position: int, in_spanish: bool) -> Links:
    if in_spanish:
        return tuple(sorted({(i, j - (j > position)) for i, j in links}))
    return tuple(sorted({(i - (i > position), j) for i, j in links}))


def _capitalised(text: str) -> str:
    end = 3 if text[1] in "¿¡" else 2  # The text starts with a space.
    return text[1:end].upper() + text[end:]
