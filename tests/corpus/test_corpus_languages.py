"""Headers, keys and file names give the languages and the direction, and short words do not."""

import json

import pytest

from engine.corpus import load_corpus
from engine.corpus.languages import parse_languages
from engine.errors import UserError

PAIRS = [("The door is open.", "Bunt bi ubbeeku na."), ("I am fine.", "Maa ngi fi.")]
PAIRS += [("See you soon.", "Ba beneen yoon."), ("I want water.", "Dama bëgg ndox.")]
SWAPPED = [(target, source) for source, target in PAIRS]


@pytest.fixture
def load(tmp_path):
    def load(rows, *args, name="a.tsv", **options):
        text = rows if isinstance(rows, str) else "".join("\t".join(row) + "\n" for row in rows)
        (tmp_path / name).write_text(text, "utf-8")
        return load_corpus(str(tmp_path / name), *args, **options)

    return load


def languages(corpus):
    return f"{corpus.source_language}-{corpus.target_language}"


@pytest.mark.parametrize(
    ("header", "codes"),
    [
        ("fr,wol", "fr-wo"),
        ("FR,WO", "fr-wo"),
        ("yo,ha", "yo-ha"),
        ("amh,tir", "am-ti"),
        ("es,bzd", "es-bzd"),
        ("de,hsb", "de-hsb"),
        ("cze,dut", "cs-nl"),
        ("French,Wolof", "fr-wo"),
        ("Français,Bambara", "fr-bm"),
        ("Ingles,Espanol", "en-es"),
        ("Spanish,Bribri", "es-bzd"),
        ("English,Ewe", "en-ee"),
        ("German,Swiss German", "de-gsw"),
        ("Haitian Creole,English (US)", "ht-en"),
        ("Английский,Русский", "en-ru"),
        ("english_sentences,nepali_sentences", "en-ne"),
        ("EnglishText,KhmerText", "en-km"),
        ("Source (French),Target (Wolof)", "fr-wo"),
        ("English sentence,Swiss German sentence", "en-gsw"),
        ("Frase en inglés,Frase en español", "en-es"),
        ("text_fr,text_mos", "fr-mos"),
        ("eng_Latn,arb_Arab", "en-ar"),
        ("sentence_ace_Latn,sentence_kac_Latn", "ace-kac"),
        ("pt-BR,zh-Hant-TW", "pt-zh"),
    ],
)
def test_a_header_may_name_any_language(load, header, codes):
    rows = [header.split(","), *PAIRS]
    corpus = load(rows)
    assert (languages(corpus), corpus.pairs, corpus.report.notes) == (codes, PAIRS, ())
    assert load(rows, "-".join(reversed(codes.split("-")))).pairs == SWAPPED


@pytest.mark.parametrize(
    "header",
    [
        "Front,Back",
        "Term,Definition",
        "Side A,Side B",
        "text_a,text_b",
        "input,output",
        "0,1",
        "inputs,targets",
        "src,ref",
    ],
)
def test_a_header_that_names_no_language_is_still_a_header(load, header):
    assert load([header.split(","), *PAIRS], "en-wo").pairs == PAIRS


def test_one_known_language_settles_the_direction(load):
    assert load([("Spanish", "Wixarika"), *PAIRS], "hch-es").pairs == SWAPPED
    assert load([("English", "Moroccan Darija"), *PAIRS], "ary-en").pairs == SWAPPED
    assert load([("Nepali", "Meaning"), *PAIRS], "en-ne").pairs == SWAPPED


def test_a_language_answers_to_its_macrolanguage_but_not_to_another(load):
    assert load([("Spanish", "Quechua"), *PAIRS], "quy-es").pairs == SWAPPED
    with pytest.raises(UserError, match="cannot give en-fr"):
        load([("English", "Bribri"), *PAIRS], "en-fr")


FIRST_ROWS = "sun,sol sea,mar red,rot yes,oui the,das and,und one,uno it,eso no,non de,of Hi,Oi"
FIRST_ROWS += " Run,Ren dog,can back,atrás front,frente Germany,Alemania French,Francés even,par"
FIRST_ROWS += " Polish,Pulir bench,banco to,a Go,Va man,homme"
PHRASES = ["I speak English,Hablo inglés", "French fries,Patatas fritas", "English,El inglés"]


@pytest.mark.parametrize("first", FIRST_ROWS.split() + PHRASES)
@pytest.mark.parametrize("langs", [None, "en-es"])
def test_words_that_happen_to_be_codes_or_names_stay_a_pair(load, first, langs):
    rows = [tuple(first.split(",")), *PAIRS]
    assert load(rows, langs).pairs == rows


WORDS = [("house", "casa"), ("green", "verde")]


@pytest.mark.parametrize(
    "first", ["my,mi", "at,en", "across,en", "ha,ja", "Englishman,inglés", "Old Greek,griego"]
)
@pytest.mark.parametrize("langs", [None, "en-es"])
def test_the_first_entry_of_a_word_list_is_no_header(load, first, langs):
    rows = [tuple(first.split(",")), *WORDS]
    assert load(rows, langs).pairs == rows


@pytest.mark.parametrize("header", ["en,es", "english,spanish", "English,Castellano"])
def test_a_word_list_may_have_a_header(load, header):
    assert languages(load([header.split(","), *WORDS])) == "en-es"
    assert load([header.split(","), *WORDS], "es-en").pairs[0] == ("casa", "house")


LONG_LIST = "house,casa green,verde water,agua three,tres with,con night,noche think,pensar"
LONG_LIST += " the,el window,ventana brother,hermano which,cuál walking,andando where,dónde"


@pytest.mark.parametrize("first", ["is,es", "in,en", "dry,seco", "audio,audio"])
@pytest.mark.parametrize("way", [1, -1])
def test_the_words_below_tell_an_entry_from_a_header(load, first, way):
    rows = [tuple(row.split(",")[::way]) for row in [first, *LONG_LIST.split()]]
    assert load(rows).pairs == rows
    assert load([("en", "gl")[::way], *rows[1:]]).pairs == rows[1:]


def test_columns_of_language_codes_give_the_direction(load):
    rows = [("source_lang", "target_lang", "source", "target"), *(("en", "wo", *p) for p in PAIRS)]
    assert load(rows, "wo-en").pairs == SWAPPED
    rows.append(("wo", "en", "Waaw.", "Yes."))
    with pytest.raises(UserError, match="several directions"):
        load(rows, "en-wo")
    assert len(load(rows, columns="source,target").pairs) == 5


@pytest.mark.parametrize(
    ("code", "text"), [("ru", "Да, это я."), ("zh", "是我。"), ("ja", "はい。")]
)
def test_scripts_that_contradict_langs_get_a_note(load, code, text):
    rows = [("Yes, it is I.", text)]
    assert "the other way round" in load(rows, f"{code}-en").report.notes[0]
    assert not load(rows, f"{code}-en", columns="2,1").report.notes
    assert not load(rows, f"en-{code}").report.notes


def test_line_aligned_files_may_each_have_a_header(tmp_path):
    (tmp_path / "a.en").write_text("English\nYes.\n")
    (tmp_path / "a.wo").write_text("Wolof\nWaaw.\n")
    assert load_corpus(str(tmp_path)).pairs == [("Yes.", "Waaw.")]


def test_a_doubtful_first_row_gets_a_note_whose_remedy_works(load):
    rows = [("Satz", "Übersetzung"), *PAIRS]
    assert "If it is a header" in load(rows).report.notes[0]
    assert load(rows, columns="Satz,Übersetzung").pairs == PAIRS


@pytest.mark.parametrize("third", ["wol", "Kabyle", "Wixarika", "bzd", "xx1"])
def test_a_table_of_many_languages_needs_choosing(load, third):
    rows = [("en", "es", third), *((a, f"Es {a}", b) for a, b in PAIRS)]
    with pytest.raises(UserError, match=r"--langs|--columns"):
        load(rows)
    assert load(rows, columns=f"en,{third}").pairs == PAIRS
    assert load(rows, "es-en").pairs[0] == (f"Es {PAIRS[0][0]}", PAIRS[0][0])


@pytest.mark.parametrize("extra", ["key", "pos", "Label", "context", "source"])
def test_a_column_of_labels_is_no_third_language(load, extra):
    labels = ["noun", "verb", "adj", "prep"]
    rows = [(extra, "en", "wo"), *((x, *pair) for x, pair in zip(labels, PAIRS, strict=True))]
    assert load(rows).pairs == PAIRS


@pytest.mark.parametrize(
    "name",
    [
        "Sentence pairs in English-Wolof - 2026-01-01.tsv",
        "news.en-wo.tsv",
        "EN-WO.tsv",
        "phrases_en_wo.txt",
        "eng-wol.txt",
        "eng_Latn-wol_Latn.tsv",
        "English to Wolof.txt",
        "my_english_wolof_list (1).tsv",
        "wol.txt",
        "EnglishToWolof.tsv",
        "phrases-in-wolof.en-wo.tsv",
    ],
)
def test_a_files_name_gives_its_direction(load, name):
    assert languages(load(PAIRS, name=name)) == "en-wo"
    turned = load(PAIRS, "wo-en", name=name)
    assert turned.pairs == SWAPPED and "columns were swapped" in turned.report.notes[0]


@pytest.mark.parametrize(
    "name",
    [
        "new.txt",
        "run.txt",
        "all_the_new.tsv",
        "my_english.tsv",
        "to-be.tsv",
        "pt-br.tsv",
        "one-two.tsv",
        "spa-eng.txt",  # manythings.org's name for a file with English first
    ],
)
def test_words_in_a_name_are_not_languages(load, name):
    assert load(PAIRS, "es-en", name=name).pairs == PAIRS


@pytest.mark.parametrize(
    ("langs", "codes"),
    [
        ("wol-fra", "wo fr"),
        ("English,Haitian Creole", "en ht"),
        ("en-pt-BR", "en pt_br"),
        ("pt-BR-en", "pt_br en"),
        ("eng_Latn-cmn_Hans", "en_latn zh_hans"),
        ("en-zh_hans", "en zh_hans"),
        ("pes-prs", "fa prs"),
        ("src-tgt", "src tgt"),
        ("xx-yy", "xx yy"),
    ],
)
def test_langs_takes_any_code_or_name(langs, codes):
    assert parse_languages(langs) == tuple(codes.split())


RECORDS = [{"wo": target, "en": source} for source, target in PAIRS]


@pytest.mark.parametrize(
    "document",
    [
        [
            {"topic": f"Topic {n}", "title": f"A title {n}", "lines": RECORDS[n::3]}
            for n in range(3)
        ],
        [{"id": n, "title": f"A title {n}", "pair": record} for n, record in enumerate(RECORDS)],
        {"name": "My list", "about": "Some phrases", "data": RECORDS},
        {"rows": [{"row": {"translation": record}} for record in RECORDS]},
        {f"phrase{n}": record for n, record in enumerate(RECORDS)},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_pairs_nested_in_json_are_found(load, document, indent):
    assert sorted(load(json.dumps(document, indent=indent), name="a.json").pairs) == sorted(PAIRS)


def test_nested_pairs_under_unknown_keys_are_asked_for(load):
    document = [
        {"topic": f"Topic {n}", "title": f"A title {n}", "lines": [{"x": a, "y": b}]}
        for n, (a, b) in enumerate(PAIRS)
    ]
    with pytest.raises(UserError, match=r"nested .* --columns"):
        load(json.dumps(document), name="a.json")
    assert load(json.dumps(document), name="a.json", columns="y,x").pairs == SWAPPED


def test_a_split_without_a_header_is_never_left_facing_the_other_way(tmp_path):
    (tmp_path / "train.tsv").write_text("en\tes\nI eat.\tComo.\nI run.\tCorro.\n")
    (tmp_path / "dev.tsv").write_text("I sing.\tCanto.\nI read.\tLeo.\n")
    assert load_corpus(str(tmp_path), "en-es").dev[0] == ("I sing.", "Canto.")
    with pytest.raises(UserError, match="direction is unclear"):
        load_corpus(str(tmp_path), "es-en")


def test_a_folders_name_gives_the_direction_of_its_tables(tmp_path, load):
    (tmp_path / "en-wo").mkdir()
    load(PAIRS, name="en-wo/train.tsv")
    assert load_corpus(str(tmp_path / "en-wo"), "wo-en").pairs == SWAPPED
