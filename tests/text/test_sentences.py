import pytest

from engine.text.numbers import checked_numbers
from engine.text.sentences import join_sentences, split_sentences

LOWER_CASE = {"du", "no", "ill", "we", "etc", "bzw", "sad"}


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Hello.", "How are you?", "Fine!"]),
        ("en", ["Mr. Smith paid 3.50 at 5 p.m. today.", "So did I.", "Really."]),
        ("en", ['"Stop!" he said.', "Well... maybe."]),
        ("en", ["i am here.", "you are not"]),
        ("en", ["I am sad.", "you are not"]),
        ("en", ["I bought apples, pears, etc. and went home.", "He was born on Jan. 5 in Boston."]),
        ("en", ["She works for Acme Inc. and likes it.", "J. K. Rowling is in the U.S. Army."]),
        ("en", ["No.", "We saw No. 5.", "Tom is ill.", "Mary is 30.", "Tom is not."]),
        ("en", ["Open https://example.org/a?b=1 or user.Name now."]),
        ("de", ["Heute ist der 3. Mai.", "Ich bin 30.", "Du zahlst z. B. Miete bzw. Steuer."]),
        ("src", ["Im 19. Jahrhundert.", "Es war 1990.", "Gut."]),
        ("tr", ["Dr. Ali 3. katta.", "İyi."]),
        ("fr", ["M. Dupont est là !", "« Oui. »", "Bon."]),
        ("el", ["Τι κάνεις;", "Καλά."]),
        ("zh", ["你好。", "再见！"]),
        ("ja", ["「行く。」と言った。", "３．５です！", "はい"]),
        ("hi", ["डॉ. राम आए।", "वह है॥", "ठीक"]),
        ("ur", ["یہ کتاب ہے۔", "وہ کیا ہے؟", "قلم"]),
        ("am", ["ሰላም ነው።", "እንዴት ነህ፧", "ደህና።"]),
        ("hy", ["Բարեւ։", "Ինչպե՞ս ես։"]),
        ("km", ["ខ្ញុំស្រឡាញ់អ្នក។", "សួស្តី។"]),
    ],
)
def test_a_paragraph_is_split_into_its_sentences(language, sentences):
    assert split_sentences(join_sentences(sentences), language, LOWER_CASE) == sentences


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("1,299.50 for 2", "1.299,50 por 2"),
        ("1,299.50 for 2", "1 299,5 por dos"),
        ("1,00,000 at 5:30", "100000 a las 5.30"),
        ("on 1/2/2020", "el 1.2.2020"),
        ("12.5 and 3", "١٢٫٥ و ३"),
        ("712 zebras", "712 <rare71>"),
        ("twenty, pages 3-5", "20, páginas 3 a 5"),
    ],
)
def test_a_number_written_differently_is_the_same_number(source, translation):
    assert checked_numbers(source, translation, ("en", "es")) == (translation, [])


@pytest.mark.parametrize(
    ("source", "translation", "fault"),
    [
        ("I have 12 cats", "Tengo gatos", "lacks 12"),
        ("7 dogs and 7 cats", "7 perros y gatos", "lacks 7"),
        ("I have 2 cats", "Tengo tres gatos", "lacks 2"),
        ("٣ cats", "४ gatos", "lacks ٣ and has ४"),
        ("twenty cats", "30 gatos", "has 30"),
        ("at 5 p.m.", "a las 17", "lacks 5 and has 17"),
        ("120,000 m", "120 km", "lacks 120,000 and has 120"),
        ("2.5 billion", "25亿", "lacks 2.5 and has 25"),
    ],
)
def test_a_changed_or_lost_number_gets_a_notice(source, translation, fault):
    notice = f"The translation changes a number: it {fault}."
    assert checked_numbers(source, translation, ("en", "es")) == (translation, [notice])


@pytest.mark.parametrize(
    ("number", "copy"),
    [("1.50", "150"), ("0.125", "0125"), ("48213", "4813"), ("-5", "5"), ("1,299.99", "1,299")],
)
def test_a_miscopied_number_is_put_right(number, copy):
    texts = f"{number} miles in 9 days", f"{copy} millas en 9 días"
    text, [notice] = checked_numbers(*texts, ("en", "es"))
    assert text == f"{number} millas en 9 días" and f"{copy} for {number}" in notice
    text, [notice] = checked_numbers(*texts, ("en", "es"), repair=False)
    assert text == texts[1] and "changes a number" in notice


def test_a_short_unknown_word_before_a_number_is_an_abbreviation():
    assert len(split_sentences("See fig. 3 and vol. 2 for more.", "en", {"see", "dog"})) == 1
    assert len(split_sentences("I saw a dog. 2 cats saw me.", "en", {"see", "dog"})) == 2
