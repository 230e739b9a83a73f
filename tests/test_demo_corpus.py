import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import product
from random import Random

import pytest

from engine.corpus.synthetic.generate import WORD, Speller, demo_pairs, load_grammar
from engine.corpus.synthetic.grammar import NO_SUBJECT, Options, expand


@pytest.fixture(scope="module")
def pairs():
    return demo_pairs()


@pytest.fixture(scope="module")
def grammar():
    return load_grammar()


@pytest.fixture(scope="module")
def translate(grammar):
    """Finds a sentence by trying every derivation, not by waiting for chance to produce it."""
    speller = Speller(grammar)

    def translate(sentence):
        text = " " + sentence.lower().replace(" an ", " a ")
        for full, short in grammar.file.contractions["informal"].items():
            text = text.replace(short.lower(), full.lower())
        text = text.replace("cannot", "can not")
        known = {}

        def derive(option, agreement):
            key = id(option), agreement
            if key not in known:
                known[key] = {
                    each for each in attempt(option, agreement) if each[0].lower() in text
                }
            return known[key]

        def attempt(option, agreement):
            if isinstance(option, tuple):
                yield option
            elif isinstance(option, Options):
                for choice in {id(each): each for each in option[agreement]}.values():
                    yield from derive(choice, agreement)
            elif option.subject is None:
                for parts in product(*(derive(slot, agreement) for slot in option.others)):
                    yield option.pattern.fill(parts, agreement)
            else:
                at = option.subject_position
                for subject in derive(option.subject, agreement):
                    for parts in product(*(derive(slot, subject[3]) for slot in option.others)):
                        yield option.pattern.fill([*parts[:at], subject, *parts[at:]], subject[3])

        phrases = derive(grammar.slot("sentence"), NO_SUBJECT)
        spelled = {speller.spell(each, informal="'" in sentence) for each in phrases}
        [pair] = [each for each in spelled if each.source == sentence]
        return pair

    return translate


@pytest.mark.parametrize(
    ("english", "spanish"),
    [
        ("I want the red book.", "Quiero el libro rojo."),
        ("I want to buy a red car.", "Quiero comprar un coche rojo."),
        ("Where is the station?", "¿Dónde está la estación?"),
        ("The cat doesn't eat fish.", "El gato no come pescado."),
        ("Do you want the red book?", "¿Quieres el libro rojo?"),
        ("We have two white houses.", "Tenemos dos casas blancas."),
        ("These stations are big.", "Estas estaciones son grandes."),
        ("She is tired.", "Está cansada."),
        ("They are English.", "Son ingleses."),
        ("The water is cold.", "El agua está fría."),
        ("This water is hot.", "Esta agua está caliente."),
        ("I read a good book.", "Leo un buen libro."),
        ("He ate an apple yesterday.", "Comió una manzana ayer."),
        ("I looked for the pencils.", "Busqué los lápices."),
        ("I didn't pay for the ticket.", "No pagué el billete."),
        ("They brought the keys.", "Trajeron las llaves."),
        ("My mother went to the market.", "Mi madre fue al mercado."),
        ("We returned from the park.", "Volvimos del parque."),
        ("Ana sees the doctor.", "Ana ve al médico."),
        ("I cannot sleep.", "No puedo dormir."),
        ("I like dogs.", "Me gustan los perros."),
        ("Tom doesn't like coffee.", "A Tom no le gusta el café."),
        ("What does your sister want to eat?", "¿Qué quiere comer tu hermana?"),
        ("How many books do you have?", "¿Cuántos libros tienes?"),
        ("She's a teacher.", "Es profesora."),
        ("Good morning!", "¡Buenos días!"),
        ("The dog chases the cat.", "El perro persigue al gato."),
        ("The cat chases the dog.", "El gato persigue al perro."),
        ("The black dog chases the white cat.", "El perro negro persigue al gato blanco."),
        ("The doctor followed the tall girl.", "El médico siguió a la chica alta."),
        ("I want a red car and a blue house.", "Quiero un coche rojo y una casa azul."),
        ("The cow is not as big as the horse.", "La vaca no es tan grande como el caballo."),
    ],
)
def test_sentence_has_exactly_its_correct_translation(translate, english, spanish):
    assert translate(english).target == spanish


@pytest.mark.parametrize(
    ("english", "expected"),
    [
        (
            "I want to buy a red car.",
            "I-Quiero want-Quiero to-comprar buy-comprar a-un red-rojo car-coche .-.",
        ),
        (
            "Did you go to the park?",
            "Did-Fuiste you-Fuiste go-Fuiste to-al the-al park-parque ?-¿ ?-?",
        ),
        ("He doesn't eat fish.", "He-come doesn't-No doesn't-come eat-come fish-pescado .-."),
        ("Ana knows Tom.", "Ana-Ana knows-conoce Tom-Tom .-."),
        ("I don't like tea.", "I-me don't-No don't-gusta like-gusta tea-té .-."),
        ("Hello, what's this?", "Hello-Hola ,-, what's-qué what's-es this-esto ?-¿ ?-?"),
    ],
)
def test_links_join_the_words_that_translate_each_other(translate, english, expected):
    pair = translate(english)
    source, target = WORD.findall(pair.source), WORD.findall(pair.target)
    assert [f"{source[i]}-{target[j]}" for i, j in pair.links] == expected.split()


def test_every_word_is_linked_except_spanish_particles(pairs):
    unlinked = set()
    for pair in pairs:
        source, target = WORD.findall(pair.source), WORD.findall(pair.target.lower())
        assert pair.links == tuple(sorted(set(pair.links)))
        assert {i for i, _ in pair.links} == set(range(len(source))), pair
        linked = {j for _, j in pair.links}
        assert linked <= set(range(len(target))), pair
        unlinked |= {word for j, word in enumerate(target) if j not in linked}
    assert unlinked == {"a", "al", "de", "que", "le", "lo", "el", "la", "los", "las", ","}


def test_red_is_always_linked_to_a_form_of_rojo(pairs):
    linked = set()
    for pair in pairs:
        source, target = WORD.findall(pair.source), WORD.findall(pair.target)
        linked |= {target[j] for i, j in pair.links if source[i] == "red"}
    assert linked == {"rojo", "roja", "rojos", "rojas"}


@pytest.mark.parametrize(
    ("noun", "articles", "ending"),
    [
        ("coche", {"el", "un"}, "o"),
        ("casa", {"la", "una"}, "a"),
        ("libros", {"los", "unos"}, "os"),
        ("camisas", {"las", "unas"}, "as"),
    ],
)
def test_articles_and_adjectives_agree_with_their_noun(pairs, noun, articles, ending):
    text = "\n".join(pair.target.lower() for pair in pairs)
    assert set(re.findall(rf"\b(el|la|los|las|un|una|unos|unas) {noun}\b", text)) <= articles
    adjectives = re.findall(rf"\b{noun} (?:es |son )?(?:roj|nuev|pequeñ|blanc)(\w+)", text)
    assert set(adjectives) == {ending}


def test_text_is_cased_spaced_and_contracted_naturally(pairs):
    for source, target, _ in pairs:
        assert re.fullmatch(r"[A-Z][A-Za-z']*(,? [A-Za-z']+)*[.?!]", source)
        assert re.fullmatch(r"[¿¡]?[A-ZÁÉ]\w*(,? ¿?\w+)*[.?!]", target)
        assert source.endswith("?") == target.endswith("?") == ("¿" in target)
        assert not re.search(r"(?i)\b(a el|de el|la agua|y h?i[^e]\w*|yo|tú)\b", target)
        assert not re.search(r"\b(a [aeio]|a um|an [^aeiou]|an uni|can not)", source)


def test_word_order_often_decides_the_meaning(pairs):
    """Counts the sentences whose words, in another order, have another translation."""
    meanings = defaultdict(set)
    bags = [frozenset(Counter(WORD.findall(pair.source.lower())).items()) for pair in pairs]
    for bag, pair in zip(bags, pairs, strict=True):
        if not pair.source.startswith(("Yesterday", "Last", "This morning", "Two days", "Please")):
            meanings[bag].add(pair.target)
    assert sum(len(meanings[bag]) > 1 for bag in bags) > 500


def test_pairs_are_distinct_and_of_every_length_from_2_to_14(pairs):
    assert len({pair.source for pair in pairs}) == len(pairs) == 30_000
    assert {len(WORD.findall(pair.source)) for pair in pairs} == set(range(2, 15))


def test_no_english_sentence_is_generated_with_two_translations(grammar):
    random, translations = Random(1).random, {}
    for _ in range(60_000):
        english, spanish, _, _ = expand(grammar.slot("sentence"), NO_SUBJECT, random)
        assert translations.setdefault(english, spanish) == spanish, english


def test_corpus_uses_at_least_400_content_words(pairs, grammar):
    lexicon = grammar.lexicon
    entries = [entry for nouns in lexicon.nouns.values() for entry in nouns.words]
    entries += [entry for adjectives in lexicon.adjectives.values() for entry in adjectives]
    entries += [entry for predicates in grammar.file.predicates.values() for entry in predicates]
    headwords = {re.split("[ _]", entry)[0] for entry in entries}
    used = {word for pair in pairs for word in WORD.findall(pair.source)}
    assert len(headwords & used) >= 400


def test_seed_alone_decides_the_corpus(pairs):
    assert demo_pairs(200) == pairs[:200] != demo_pairs(200, seed=1)
    script = (
        "from engine.corpus.synthetic.generate import demo_pairs; print(ascii(demo_pairs(200)))"
    )
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, text=True
        )
        assert printed.strip() == ascii(pairs[:200])
