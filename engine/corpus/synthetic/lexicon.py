"""The demo corpus's words, and the regular inflections of English and Spanish."""

import re
from functools import cache

from msgspec import Struct, field

from engine.corpus.synthetic.mistakes import GrammarError, defined
from engine.corpus.synthetic.phrases import Agreement, Phrase, word

_PERSONS = 5
_THIRD_SINGULAR, _THIRD_PLURAL = 2, 4
_PRESENT = {"ar": "o as a amos an", "er": "o es e emos en", "ir": "o es e imos en"}
_PRETERITE = {"ar": "é aste ó amos aron"} | dict.fromkeys(("er", "ir"), "í iste ió imos ieron")
_KEEP_SOUND = {"cé": "qué", "gé": "gué", "zé": "cé"}  # busqué, pagué, crucé
_UNACCENTED = str.maketrans("áéóú", "aeou")

_shared_agreement = cache(Agreement)


class English(Struct, forbid_unknown_fields=True):
    """Irregular forms."""

    plural: dict[str, str] = {}
    present: dict[str, str] = {}
    past: dict[str, str] = {}
    gerund: dict[str, str] = {}

    def with_s(self, base: str) -> str:
        if base in self.plural:
            return self.plural[base]
        if base.endswith(("s", "x", "ch", "sh")):
            return base + "es"
        return _y_to_ie(base) + "s"

    def conjugate(self, verb: str, form: str) -> list[str]:
        """The verb for each of the five persons."""
        match form:
            case "present":
                forms = self.present.get(verb, f"{verb} {verb} {self.with_s(verb)} {verb} {verb}")
            case "past":
                forms = self.past.get(verb, _y_to_ie(verb).removesuffix("e") + "ed")
            case "gerund":
                forms = self.gerund.get(verb, re.sub(r"(?<=[^e])e$", "", verb) + "ing")
            case "infinitive":
                forms = f"to_{verb}"
            case _:
                forms = verb
        return _for_each_person(forms)


class Spanish(Struct, forbid_unknown_fields=True):
    """Irregular forms."""

    plural: dict[str, str] = {}
    feminine: dict[str, str] = {}
    before_noun: dict[str, str] = {}
    present: dict[str, str] = {}
    past: dict[str, str] = {}
    gerund: dict[str, str] = {}

    def plural_of(self, singular: str) -> str:
        if singular in self.plural:
            return self.plural[singular]
        if singular[-1] in "aeiouáé":
            return singular + "s"
        if singular[-1] == "z":
            return singular[:-1] + "ces"
        if singular[-1] in "ns":  # The stress stays put, so its accent goes: estación, estaciones.
            return singular[:-2] + singular[-2:].translate(_UNACCENTED).replace("ín", "in") + "es"
        return singular + "es"

    def adjective(self, masculine: str, ending: int) -> str:
        feminine = self.feminine.get(masculine, re.sub(r"o$", "a", masculine))
        singular = feminine if ending % 2 else masculine
        return self.plural_of(singular) if ending >= 2 else singular

    def conjugate(self, verb: str, form: str) -> list[str]:
        """The verb for each of the five persons."""
        stem, kind = verb[:-2], verb[-2:]
        irregular = {"present": self.present, "past": self.past}
        if kind not in _PRESENT and form in irregular and verb not in irregular[form]:
            raise GrammarError(
                f"'{verb}' does not end in ar, er or ir. Give its forms under [spanish.{form}]."
            )
        match form:
            case "present":
                forms = self.present.get(verb) or _add_endings(stem, _PRESENT[kind])
            case "past":
                forms = self.past.get(verb) or _add_endings(stem, _PRETERITE[kind])
            case "gerund":
                forms = self.gerund.get(verb, stem + ("ando" if kind == "ar" else "iendo"))
            case _:
                forms = verb
        return _for_each_person(forms)


class NounClass(Struct, forbid_unknown_fields=True):
    """Nouns that make sense in the same places, and the sets of adjectives that suit them."""

    words: list[str]
    numbers: str = "singular plural"
    ser: str = ""
    estar: str = ""


class Lexicon(Struct, forbid_unknown_fields=True):
    ungraded: list[str] = []
    nouns: dict[str, NounClass] = {}
    groups: dict[str, str] = {}
    adjectives: dict[str, list[str]] = {}
    determiners: dict[str, dict[str, str]] = {}
    english: English = field(default_factory=English)
    spanish: Spanish = field(default_factory=Spanish)

    def classes(self, names: str) -> list[str]:
        return [each for name in names.split() for each in self.groups.get(name, name).split()]

    def noun_phrases(self, noun_class: str, number: str) -> list[Phrase]:
        phrases = []
        for entry in self.nouns[noun_class].words:
            if not re.fullmatch(r"\S+ +\S+ +[mf]", entry.strip()):
                raise GrammarError(
                    f'The noun "{entry}" should read like "ice_cream helado m", ending in m or f.'
                )
            english, spanish, gender = entry.split()
            person, ending = _THIRD_SINGULAR, "mf".index(gender)
            if number == "plural":
                english, spanish = self.english.with_s(english), self.spanish.plural_of(spanish)
                person, ending = _THIRD_PLURAL, ending + 2
            phrases.append(word(english, spanish, _shared_agreement(person, ending, noun_class)))
        return phrases

    def adjective_pairs(self, sets: str) -> list[list[str]]:
        lists = [defined(self.adjectives, name, "adjectives") for name in sets.split()]
        pairs = [entry.split() for entries in lists for entry in entries]
        if odd := [" ".join(pair) for pair in pairs if len(pair) != 2]:
            raise GrammarError(f'The adjective "{odd[0]}" should read like "red rojo".')
        return pairs


def _y_to_ie(base: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", base)


def _add_endings(stem: str, endings: str) -> str:
    first, *others = (stem + ending for ending in endings.split())
    return " ".join([first[:-2] + _KEEP_SOUND.get(first[-2:], first[-2:]), *others])


def _for_each_person(forms: str) -> list[str]:
    listed = forms.split()
    if len(listed) not in (0, 1, _PERSONS):
        raise GrammarError(f'"{forms}" should be one form, or five: I, you, he, we and they.')
    return listed if len(listed) > 1 else [forms] * _PERSONS
