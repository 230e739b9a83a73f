import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config.schema import DataConfig
from engine.text.special_tokens import END, UNKNOWN
from engine.text.tokenizer import Tokenizer, words_of
from engine.text.truecaser import Truecaser
from engine.text.words import changes_a_number, join_sentences, split_sentences, split_words

PAIRS = [
    ("Where is Ana's red car?", "¿Dónde está el coche rojo de Ana?"),
    ("The boy and I live in Lima.", "El niño y yo vivimos en Lima."),
    ("The car is red.", "El coche es rojo."),
] * 3
SUBWORDS = Tokenizer.learn(PAIRS, DataConfig(vocab_size=400)).target
TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\ufdd0"), max_size=40)


@given(TEXTS | st.text("▁ ñé\t[/<s>m²…，😀", max_size=20))
def test_any_text_comes_back_unchanged_with_nothing_unknown(text):
    [ids] = SUBWORDS.encode([text])
    assert UNKNOWN not in ids
    assert SUBWORDS.decode(ids) == text


@given(TEXTS)
def test_every_word_is_traced_to_some_of_its_tokens(text):
    [ids] = SUBWORDS.encode([text])
    words, groups = words_of(SUBWORDS, [*ids, END])
    assert words == split_words(text)
    assert all(group and max(group) < len(ids) for group in groups)


def test_a_word_spelled_in_bytes_owns_all_of_them():
    [ids] = SUBWORDS.encode(["rojo 你好 coche"])
    words, groups = words_of(SUBWORDS, ids)
    assert [SUBWORDS.decode([ids[i] for i in group]).strip() for group in groups] == words


def test_a_large_alphabet_gets_a_vocabulary_that_holds_it():
    pairs = [(f"word {n}", chr(0x4E00 + n) * 2) for n in range(600)]
    tokenizer = Tokenizer.learn(pairs, DataConfig(vocab_size=300))
    assert max(map(len, tokenizer.target.encode([target for _, target in pairs]))) <= 3


def test_whole_words_are_lower_cased_and_rare_ones_unknown():
    pairs = [*PAIRS, ("Zebra", "Cebra")]
    words = Tokenizer.learn(pairs, DataConfig(tokens="words", min_count=2)).source
    assert words.decode(words.encode(["Ana's zebra is RED."])[0]) == "ana's <unk> is red."


@pytest.mark.parametrize(
    "sentences",
    [
        ["Hello.", "How are you?", "Fine!"],
        ["Mr. Smith paid 3.50 at 5 p.m. today.", "So did I.", "Really."],
        ['"Stop!" he said.', "Well... maybe."],
        ["i am here.", "you are not"],
        ["你好。", "再见！"],
    ],
)
def test_a_paragraph_is_split_into_its_sentences(sentences):
    assert split_sentences(join_sentences(sentences)) == sentences


def test_arabic_and_hindi_words_stay_whole():
    assert split_words("مَرْحَبًا नमस्ते!") == ["مَرْحَبًا", "नमस्ते", "!"]


def test_tidying_follows_the_corpus_and_spares_careful_typing():
    habits = Truecaser.learn([source for source, _ in PAIRS])
    assert habits.tidy("where is lima") == "Where is Lima?"
    assert habits.tidy("the boy and i") == "The boy and I."
    assert habits.tidy("WHERE IS LIMA, NASA?") == "Where is Lima, NASA?"
    assert Truecaser.learn(["STOP THE TRAIN."] * 5).tidy("STOP THE TRAIN.") == "STOP THE TRAIN."
    assert habits.tidy("The lima is RED!") == "The lima is RED!"
    assert Truecaser.learn(["no capitals here"] * 5).tidy("nor here") == "nor here"


@pytest.mark.parametrize(
    ("translation", "changed"),
    [
        ("Pagué 1.250,50 por 2.", False),
        ("Pagué 1250,50 por dos.", False),
        ("Pagué 125 por 2.", True),
    ],
)
def test_a_changed_number_is_told_from_one_written_differently(translation, changed):
    assert changes_a_number("I paid 1,250.50 for 2.", translation) == changed
