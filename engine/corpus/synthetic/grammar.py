"""A synchronous grammar: each rule builds an English phrase and its Spanish translation at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated

from msgspec import Meta, Struct

from engine.corpus.synthetic.lexicon import Lexicon
from engine.corpus.synthetic.mistakes import GrammarError, defined
from engine.corpus.synthetic.phrases import Agreement, Pattern, Phrase, check_slots, pattern, word

NO_SUBJECT = Agreement()
# English patterns, each with its Spanish pattern and, optionally, how often it is picked.
Table = dict[str, str | tuple[str, Annotated[int, Meta(ge=0, le=10_000)]]]


class GrammarFile(Struct, forbid_unknown_fields=True):
    phrases: dict[str, Table]
    forms: dict[str, tuple[str, str]] = {}
    determiners: dict[str, dict[str, str]] = {}
    contractions: dict[str, dict[str, str]] = {}
    predicates: dict[str, Table] = {}


class Options(dict[Agreement, list["Option"]]):
    """What may fill a slot, given the subject; worked out the first time it is needed."""

    def __init__(self, find: Callable[[Agreement], list["Option"]]) -> None:
        self._find = find

    def __missing__(self, agreement: Agreement) -> list["Option"]:
        self[agreement] = self._find(agreement)
        return self[agreement]


@dataclass(frozen=True, slots=True)
class Rule:
    pattern: Pattern
    others: list[Options]  # The slots that agree with the subject.
    subject: Options | None = None  # If there is none, the enclosing rule's subject holds.
    subject_position: int = 0


# A finished phrase, a rule with slots to fill, or a further choice.
Option = Phrase | Rule | Options


_PRONOUNS = {"I": (0, 0), "you": (1, 0), "he": (2, 0), "she": (2, 1), "we": (3, 2), "they": (4, 2)}
_ADJECTIVE_SLOTS = ("quality", "gradable", "condition")
_PLAIN_NOUN = pattern("{determiner} {noun}", "{1} {2}")
_ADJECTIVE_PLACES = {  # With how often each is picked.
    "after": (pattern("{determiner} {adjective} {noun}", "{1} {3} {2}"), 5),
    "before": (pattern("{determiner} {adjective} {noun}", "{1} {2} {3}"), 1),
}


class Grammar:
    """Turns the names in a pattern's slots into the phrases and rules that they stand for."""

    def __init__(self, file: GrammarFile, lexicon: Lexicon) -> None:
        self.file, self.lexicon = file, lexicon
        self._open: list[str] = []  # The slots being looked up, outermost first.
        self.slot = cache(self._checked_slot)
        self.verb = cache(self._verb)
        self.nouns = cache(lambda name, number: _always([*lexicon.noun_phrases(name, number)]))
        self.determiners = cache(self._determiners)
        self.adjectives = cache(self._adjectives)

    def _checked_slot(self, name: str) -> Options:
        if name in self._open:
            circle = " > ".join([*self._open[self._open.index(name) :], name])
            raise GrammarError(f"A rule may not lead back to itself: {circle}.")
        self._open.append(name)
        options = self._slot(name)
        self._open.pop()
        if name not in _ADJECTIVE_SLOTS and not options[NO_SUBJECT]:
            raise GrammarError(f"Nothing can fill {{{name}}}. Give it a rule or a word.")
        return options

    def _slot(self, name: str) -> Options:
        if "/" in name:
            return _always(self._noun_rules(*name.split("/", 1)))
        if "." in name:
            return _always(self._predicate_rules(*name.split(".", 1)))
        if name in _PRONOUNS:
            return _always([word(name, "", Agreement(*_PRONOUNS[name], "name"))])
        if name in _ADJECTIVE_SLOTS:
            return Options(lambda subject: self._said_of(subject, name))
        options: list[Option] = []
        for english, spanish, weight in _entries(defined(self.file.phrases, name, "phrases")):
            options += [self._rule(pattern(english, spanish))] * weight
        return _always(options)

    def _rule(self, template: Pattern, *given: Options) -> Option:
        """Look up the slots of a pattern, except for the first ones if they are `given`."""
        if not template.slots:
            return template.fill([], NO_SUBJECT)
        slots = [*given, *(self.slot(name.lstrip("*")) for name in template.slots[len(given) :])]
        if template.english == template.spanish == "{0}":
            return slots[0]
        for position, name in enumerate(template.slots):
            if name.startswith("*"):
                subject = slots.pop(position)
                return Rule(template, slots, subject, position)
        return Rule(template, slots)

    def _predicate_rules(self, groups: str, form: str) -> list[Option]:
        rules: list[Option] = []
        tables = [defined(self.file.predicates, name, "predicates") for name in groups.split()]
        for english, spanish, weight in _entries(*tables):
            english_verb, _, english_rest = english.partition(" ")
            spanish_verb, _, spanish_rest = spanish.partition(" ")
            if form == "past" and self.lexicon.english.past.get(english_verb) == english_verb:
                continue  # "I read" would have two translations.
            # The verb becomes the first slot, which moves the others along by one.
            for number in range(english_rest.count("{"), 0, -1):
                spanish_rest = spanish_rest.replace(f"{{{number}}}", f"{{{number + 1}}}")
            template = pattern("{verb} " + english_rest, "{1} " + spanish_rest)
            rules += [self._rule(template, self.verb(english_verb, spanish_verb, form))] * weight
        return rules

    def _verb(self, english: str, spanish: str, form: str) -> Options:
        english_form, spanish_form = defined(self.file.forms, form, "forms")
        left = self.lexicon.english.conjugate(english, english_form)
        right = self.lexicon.spanish.conjugate(spanish, spanish_form if spanish else "base")
        forms: list[list[Option]] = [
            [word(*pair, NO_SUBJECT, is_verb=True)] for pair in zip(left, right, strict=True)
        ]
        return Options(lambda subject: forms[subject.person])

    def _noun_rules(self, determiner_set: str, classes: str) -> list[Option]:
        rules: list[Option] = []
        allowed = defined(self.file.determiners, determiner_set.rstrip("+"), "determiners")
        for name in self.lexicon.classes(classes):
            nouns = defined(self.lexicon.nouns, name, "nouns")
            for number in (each for each in nouns.numbers.split() if each in allowed):
                determiner = self.determiners(allowed[number], number)
                noun = self.nouns(name, number)
                choices = [Rule(_PLAIN_NOUN, [determiner], noun, 1)] * 4
                if determiner_set.endswith("+"):
                    choices += self._described(determiner, nouns.ser, noun)
                rules += choices * len(nouns.words) * (1 if number == "plural" else 2)
        return rules

    def _described(self, determiner: Options, sets: str, noun: Options) -> list[Rule]:
        rules = []
        for place, (template, weight) in _ADJECTIVE_PLACES.items():
            adjective = self.adjectives(sets, place)
            if adjective[NO_SUBJECT]:
                rules += [Rule(template, [determiner, adjective], noun, 2)] * weight
        return rules

    def _determiners(self, names: str, number: str) -> Options:
        by_gender: tuple[list[Option], ...] = [], []
        for name in names.split():
            known = self.lexicon.determiners.get(number, {})
            forms = defined(known, name, f"determiners.{number}").split("/")
            english = "" if name.startswith("(") else name
            by_gender[0].append(word(english, forms[0], NO_SUBJECT))
            by_gender[1].append(word(english, forms[-1], NO_SUBJECT))
        return Options(lambda noun: by_gender[noun.ending % 2])

    def _adjectives(self, sets: str, place: str) -> Options:
        """The adjectives of these sets that go "before" a noun, "after" it, or "alone"."""
        spanish = self.lexicon.spanish

        @cache
        def inflect(ending: int) -> list[Option]:
            phrases: list[Option] = []
            for english, base in self.lexicon.adjective_pairs(sets):
                if place == "alone" or (place == "before") == (base in spanish.before_noun):
                    shortened = place == "before" and ending == 0
                    form = (
                        spanish.before_noun[base] if shortened else spanish.adjective(base, ending)
                    )
                    phrases.append(word(english, form, NO_SUBJECT))
            return phrases

        return Options(lambda noun: inflect(noun.ending))

    def _said_of(self, subject: Agreement, slot: str) -> list[Option]:
        if not subject.noun_class:
            raise GrammarError(f"{{{slot}}} needs a subject. Star one, as in {{*person}}.")
        nouns = defined(self.lexicon.nouns, subject.noun_class, "nouns")
        sets = nouns.estar if slot == "condition" else nouns.ser
        if slot == "gradable":
            sets = " ".join(name for name in sets.split() if name not in self.lexicon.ungraded)
        if not (adjectives := self.adjectives(sets, "alone")[subject]):
            raise GrammarError(f"[nouns.{subject.noun_class}] has no adjectives for {{{slot}}}.")
        return adjectives


def expand(option: Option, agreement: Agreement, random: Callable[[], float]) -> Phrase:
    """Choose at random until a phrase or a rule is reached, and fill the rule's slots in turn."""
    while isinstance(option, Options):
        choices = option[agreement]
        option = choices[int(random() * len(choices))]
    if isinstance(option, tuple):
        return option
    if option.subject is not None:
        subject = expand(option.subject, agreement, random)
        agreement = subject[3]
    parts = []
    for slot in option.others:
        parts.append(expand(slot, agreement, random))
    if option.subject is not None:
        parts.insert(option.subject_position, subject)
    return option.pattern.fill(parts, agreement)


def _always(options: list[Option]) -> Options:
    return Options(lambda _: options)


def _entries(*tables: Table) -> list[tuple[str, str, int]]:
    entries = [
        (english, spanish, 1) if isinstance(spanish, str) else (english, *spanish)
        for table in tables
        for english, spanish in table.items()
    ]
    for english, spanish, _ in entries:
        check_slots(english, spanish)
    return entries
