import unicodedata

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.config.schema import DataConfig
from engine.text.special_tokens import END, UNKNOWN
from engine.text.tokenizer import Tokenizer, words_of
from engine.text.whole_words import WholeWords
from engine.text.words import UNSPACED, VISIBLE, bare_words, split_words

PAIRS = [
    ("Where is Ana's red car?", "¿Dónde está el coche rojo de Ana?"),
    ("The boy and I live in Lima.", "El niño y yo vivimos en Lima."),
    ("The car is red.", "El coche es rojo."),
]
PAIRS = [(f"{n}. {source}", f"{n}. {target}") for source, target in PAIRS for n in range(5)]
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
    assert UNSPACED.search(text) or words == split_words(text)
    assert VISIBLE.findall("".join(words)) == VISIBLE.findall(text)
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
    "words",
    [
        ["مَرْحَبًا", "नमस्ते", "!"],
        ["من", "می\u200cخواهم", "؟"],
        ["ሰላም", "ነው", "።"],
        ["Ինչպե՞ս", "ես", "։"],
        ["Ankara'da", "1,299.50", "👨\u200d👩\u200d👧"],
    ],
)
def test_a_map_shows_whole_words_in_any_spaced_script(words):
    assert words_of(SUBWORDS, SUBWORDS.encode([" ".join(words)])[0])[0] == words


@pytest.mark.parametrize(
    ("start", "ends"),
    [
        ("ฉันชอบ", ["หนังสือ", "แมว", "กาแฟ", "ข้าว", "นม"]),
        ("ខ្ញុំចូលចិត្ត", ["សៀវភៅ", "ឆ្មា", "កាហ្វេ", "បាយ", "ទឹក"]),
        ("わたしがすきなのは", ["ほん", "ねこ", "コーヒー", "ご飯", "牛乳"]),
    ],
)
def test_a_map_shows_the_models_tokens_where_there_are_no_spaces(start, ends):
    pairs = [("I like it.", start + one + other) for one in ends for other in ends]
    vocabulary = Tokenizer.learn(pairs, DataConfig()).target
    [ids] = vocabulary.encode([text := start + ends[1] + ends[0]])
    words, groups = words_of(vocabulary, ids)
    assert "".join(words) == text and len(words) > 1
    assert [index for group in groups for index in group] == sorted({i for g in groups for i in g})
    assert not any(unicodedata.category(word[0]).startswith("M") for word in words)


def test_word_vocabularies_follow_unicode():
    assert bare_words("ฉันชอบแมว ខ្ញុំស្រឡាញ់") == ["ฉัน", "ชอบ", "แมว", "ខ្ញុំ", "ស្រឡាញ់"]
    for text in ("मुझे किताब चाहिए।", "ฉันชอบแมว", "私は猫が好き。", "می\u200cخواهم؟"):
        words = WholeWords.learn([text], [], 1, punctuation=True)
        assert words.decode(words.encode([text])[0]) == text
    assert WholeWords.learn(["İyi IŞIK"], [], 1, True).pieces[4:] == ["iyi", "ışık"]


def test_the_reference_presets_cut_words_as_their_systems_do():
    text = "Ana's 3.5 m² e-mail"
    assert WholeWords.learn([text], [], 1, True).split(text) == [
        *("ana", "'", "s", "3", ".", "5", "m²", "e", "-", "mail")
    ]
    assert bare_words(text) == ["ana's", "3", "5", "m²", "e", "mail"]


def test_a_released_word_vocabulary_cuts_words_as_it_was_trained():
    for punctuation, words in (("true", ["क", "ि", "私は"]), ("false", ["कि", "私", "は"])):
        saved = f'{{"type": "words", "pieces": [], "punctuation": {punctuation}}}'
        assert msgspec.json.decode(saved, type=WholeWords).split("कि 私は") == words


def test_sources_and_targets_are_normalised_alike():
    tokenizer = Tokenizer.learn(PAIRS, DataConfig())
    untidy = [" -t,  --tuples-only \t    nin\u0303o "]
    tidy = tokenizer.encode_sources(["-t, --tuples-only niño"])
    assert tokenizer.encode_targets(untidy) == tokenizer.encode_sources(untidy) == tidy
    released = Tokenizer(tokenizer.source, None)
    assert released.target.decode(released.encode_targets(untidy)[0]) == untidy[0]
    assert tokenizer.added_to(released).encode_targets(untidy) == tidy
