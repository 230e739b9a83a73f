"""The synthetic English-Spanish demo corpus, with the true word alignment of every pair."""

import re
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import msgspec

from engine.corpus.files import explaining_failures
from engine.corpus.layout import GRAMMAR_FILES
from engine.corpus.synthetic.grammar import NO_SUBJECT, Grammar, GrammarFile, expand
from engine.corpus.synthetic.lexicon import Lexicon
from engine.corpus.synthetic.mistakes import GrammarError
from engine.corpus.synthetic.phrases import Links, Phrase
from engine.errors import UserError
from engine.system.paths import demo_folder

WORD = re.compile(r"\w+(?:['’]\w+)*|[^\w\s]")
MAX_WORDS = 14
_INFORMAL_SHARE = 0.6
_MAX_FAILED_DRAWS = 10_000  # After this many in a row give no new sentence, generation stops.
_A_BEFORE_VOWEL = re.compile(r" a (?=[aeiou])(?!uni|use|euro)")


class AlignedPair(NamedTuple):
    """A sentence and its translation. Links count the matches of `WORD` on each side."""

    source: str
    target: str
    links: Links  # (source word, target word), sorted. A word with no counterpart has no link.


def demo_pairs(count: int = 30_000, seed: int = 0, folder: Path | None = None) -> list[AlignedPair]:
    """Distinct pairs, the same on every machine; a larger count only adds to the end.

    A grammar of one's own, in `folder`, may run out of sentences sooner.
    """
    folder = folder or demo_folder()
    try:
        return _draw(load_grammar(folder), count, seed)
    except GrammarError as error:
        raise UserError(f"The grammar in {folder} has a mistake.\n{error}") from None


def _draw(grammar: Grammar, count: int, seed: int) -> list[AlignedPair]:
    sentence, speller = grammar.slot("sentence"), Speller(grammar)
    random = Random(seed).random  # Only random() gives the same numbers in every Python.
    pairs: dict[str, AlignedPair] = {}
    failed_draws = 0
    while len(pairs) < count and failed_draws < _MAX_FAILED_DRAWS:
        failed_draws += 1
        phrase = expand(sentence, NO_SUBJECT, random)
        if 0 < phrase[2].english_length <= MAX_WORDS:
            pair = speller.spell(phrase, informal=random() < _INFORMAL_SHARE)
            if pairs.setdefault(pair.source, pair) is pair:
                failed_draws = 0
    if count and not pairs:
        raise GrammarError(f"[phrases.sentence] gives no sentence of 1 to {MAX_WORDS} words.")
    return list(pairs.values())


def load_grammar(folder: Path | None = None) -> Grammar:
    grammar, lexicon = ((folder or demo_folder()) / name for name in GRAMMAR_FILES)
    words = _read_toml(lexicon, Lexicon) if lexicon.exists() else Lexicon()
    return Grammar(_read_toml(grammar, GrammarFile), words)


def _read_toml[T](path: Path, kind: type[T]) -> T:
    try:
        with explaining_failures(path):
            return msgspec.toml.decode(path.read_text("utf-8-sig"), type=kind)
    except UnicodeDecodeError:
        raise GrammarError(f"{path.name} is not in UTF-8. Save it as that.") from None
    except msgspec.DecodeError as error:
        raise GrammarError(f"{path.name}: {error}.") from None


class Speller:
    """Applies what depends on neighbouring words: contractions, a or an, and the capital."""

    def __init__(self, grammar: Grammar) -> None:
        self.tables = grammar.file.contractions
        self.finders = {
            name: re.compile(rf" ({'|'.join(map(re.escape, table))})\b")
            for name, table in self.tables.items()
            if table
        }
        for name, finder in self.finders.items():
            for short in self.tables[name].values():
                if finder.search(f" {short}"):  # Contracting would loop for ever.
                    raise GrammarError(f'"{short}" is on both sides of [contractions.{name}].')

    def spell(self, sentence: Phrase, *, informal: bool) -> AlignedPair:
        english, spanish, shape, _ = sentence
        spanish, links = self._contract(spanish, shape.links, "spanish")
        english, links = self._contract(english, links, "informal" if informal else "formal")
        english = _A_BEFORE_VOWEL.sub(" an ", english)
        spanish = spanish.replace("¿ ", "¿").replace("¡ ", "¡")
        return AlignedPair(_capitalised(english), _capitalised(spanish), links)

    def _contract(self, text: str, links: Links, table: str) -> tuple[str, Links]:
        while table in self.finders and (found := self.finders[table].search(text)):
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
    end = 3 if text[1:2] in "¿¡" else 2  # The text starts with a space.
    return text[1:end].upper() + text[end:]
