"""Folders, zips and line-aligned files, and how they are named and fingerprinted."""

import gzip
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from engine.corpus import fingerprint, load_corpus, locate
from engine.errors import UserError

SHARED = Path(__file__).parents[3] / "shared" / "corpora"
PAIRS = [(f"Cat {n}.", f"Gato {n}.") for n in range(40)]
TABLE = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


def write_sides(folder, pattern, pairs, languages=("en", "es")):
    folder.mkdir(exist_ok=True)
    for side, language in enumerate(languages):
        data = "".join(pair[side] + "\n" for pair in pairs).encode()
        path = folder / pattern.format(language)
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def swapped(pairs):
    return [(target, source) for source, target in pairs]


@pytest.mark.parametrize("pattern", ["corpus.{}", "corpus.{}.gz", "corpus.{}.txt", "corpus_{}.txt"])
def test_line_aligned_files_can_be_named_in_every_likely_way(tmp_path, pattern):
    folder = tmp_path / "mine"
    write_sides(folder, pattern, PAIRS)
    (folder / "README.txt").write_text("About")
    (folder / "notes.txt").write_text("To do")
    zipped = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "mine")
    for data in (folder, folder / pattern.format("en"), folder / "corpus", zipped):
        assert load_corpus(str(data)).pairs == PAIRS
        assert load_corpus(str(data), "es-en").pairs == swapped(PAIRS)
    assert load_corpus(str(folder / pattern.format("es"))).pairs == swapped(PAIRS)


def test_unequal_line_counts_are_refused_with_both_counts(tmp_path):
    write_sides(tmp_path, "a.{}", PAIRS)
    with (tmp_path / "a.es").open("a") as file:
        file.write("\n")
        file.flush()
        assert load_corpus(str(tmp_path)).pairs == PAIRS
        file.write("Uno más.\n")
    with pytest.raises(UserError, match=r"a.en has 40 lines but a.es has 42"):
        load_corpus(str(tmp_path))


def test_a_third_language_needs_choosing(tmp_path):
    write_sides(tmp_path, "a.{}", PAIRS)
    write_sides(tmp_path, "a.{}", [(f"猫{n}", f"قط {n}") for n in range(40)], ["zh", "ar"])
    with pytest.raises(UserError, match=r"4 languages \(en, ar, es, zh\).*--langs"):
        load_corpus(str(tmp_path))
    assert load_corpus(str(tmp_path), "ar-zh").pairs[0] == ("قط 0", "猫0")


def test_given_dev_and_test_files_are_kept_as_they_are(tmp_path):
    dev = [PAIRS[0], ("Dog.", "Perro."), ("Dog.", "Perro.")]
    write_sides(tmp_path, "train.{}.gz", PAIRS + PAIRS[:1])
    write_sides(tmp_path, "val.{}", dev)
    write_sides(tmp_path, "test_2016.{}", [("Hen.", "Gallina.")])
    write_sides(tmp_path, "test_2017.{}", [("Cow.", "Vaca.")])
    corpus = load_corpus(str(tmp_path))
    assert (corpus.train, corpus.dev, corpus.test) == (PAIRS[1:], dev, [("Hen.", "Gallina.")])
    assert corpus.split("dev") == corpus.split("val") == corpus.split("valid") == dev
    assert "test_2017.en, test_2017.es" in corpus.report.notes[-1]
    with pytest.raises(UserError, match="no split called 'exam'"):
        corpus.split("exam")


@pytest.mark.parametrize(
    ("given", "sizes"),
    [([], (34, 2, 4)), (["test"], (38, 2, 1)), (["dev"], (40, 1, 0))],
)
def test_a_folder_without_dev_files_gets_a_seeded_dev_split(tmp_path, given, sizes):
    (tmp_path / "train.tsv").write_text(TABLE)
    for split in given:
        (tmp_path / f"{split}.tsv").write_text("Dog.\tPerro.\n")
    corpus = load_corpus(str(tmp_path))
    assert (len(corpus.train), len(corpus.dev), len(corpus.test)) == sizes


def test_a_missing_split_is_named(tmp_path):
    write_sides(tmp_path, "test.{}", PAIRS)
    corpus = load_corpus(str(tmp_path))
    assert corpus.split("test") == PAIRS
    with pytest.raises(UserError, match="has no train split"):
        corpus.split("train")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "Found no corpus in"),
        (["train.en"], "train.en has no partner"),
        (["a.tsv", "b.tsv"], r"several corpora \(a.tsv; b.tsv\)"),
        (["a.en", "a.es"], "every line has a tab"),
    ],
)
def test_a_puzzling_folder_is_explained(tmp_path, names, message):
    for name in names:
        (tmp_path / name).write_text(TABLE)
    with pytest.raises(UserError, match=message):
        load_corpus(str(tmp_path))


@pytest.mark.parametrize("names", [("spa.txt", "fra.txt"), ("en-es.txt", "en-fr.txt")])
def test_files_of_pairs_side_by_side_are_not_taken_for_two_sides(tmp_path, names):
    for name in names:
        (tmp_path / name).write_text(TABLE)
    assert load_corpus(str(tmp_path / names[0]), "es-en").pairs == swapped(PAIRS)


@pytest.mark.parametrize(("code", "folder"), [("spa", "spa-eng/"), ("spa", ""), ("kab", "")])
def test_a_manythings_zip_has_english_first(tmp_path, code, folder):
    path = tmp_path / f"{code}-eng.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{folder}{code}.txt", TABLE.replace("\n", "\tCC-BY 2.0 (France)\n"))
        archive.writestr(f"{folder}_about.txt", "Date of this file:\n2031-02-03\n")
        archive.writestr(f"__MACOSX/{folder}._{code}.txt", "\0\5")
    corpus = load_corpus(str(path))
    assert (corpus.source_language, corpus.pairs) == ("en", PAIRS)
    assert corpus.report.edition.startswith("Tatoeba of 2031-02-03, SHA-256 ")
    assert load_corpus(str(path), f"{code}-en").pairs == swapped(PAIRS)


def test_locate_gives_a_name_that_works_from_any_folder(tmp_path, monkeypatch):
    write_sides(tmp_path, "corpus.{}", PAIRS)
    monkeypatch.chdir(tmp_path)
    assert locate("tatoeba") == "tatoeba"
    assert locate(".") == str(tmp_path)
    assert locate("corpus") == str(tmp_path / "corpus")
    os.mkfifo("pipe")
    mistakes = {"tatoeb": "Did you mean tatoeba", "corpu": "Give a file", "": "Found no corpus"}
    for data, message in (mistakes | {"pipe": "is a pipe", "no/where": "Found no"}).items():
        with pytest.raises(UserError, match=message):
            locate(data)


def test_the_fingerprint_follows_the_bytes_and_options_but_not_the_place(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    for folder in (here, there):
        write_sides(folder, "train.{}", PAIRS)
        write_sides(folder, "dev.{}", PAIRS[:2])
    (there / "README.md").write_text("Not part of the corpus")
    original = fingerprint(str(here))
    assert fingerprint(str(there)) == original
    write_sides(there, "dev.{}", PAIRS[:3])
    others = [
        fingerprint(str(there)),
        fingerprint(str(here), "es-en"),
        fingerprint(str(here), encoding="cp1252"),
        fingerprint(str(here), columns="2,1"),
        fingerprint("demo"),
    ]
    assert len({original, *others}) == 6


def test_the_demo_is_called_synthetic_and_turns_round():
    corpus, turned = load_corpus("demo"), load_corpus("demo", "es-en")
    assert (corpus.name, corpus.synthetic) == ("demo (synthetic)", True)
    assert corpus.test and turned.test == swapped(corpus.test)


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, engine.corpus; print({'torch', 'numpy', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real corpora are not beside this checkout")
def test_the_real_corpora_are_read_whole():
    multi30k = load_corpus(str(SHARED / "multi30k"), "de-en")
    assert (len(multi30k.train), len(multi30k.dev), len(multi30k.test)) == (28_997, 1014, 1000)
    assert [(drop.reason, drop.count) for drop in multi30k.report.dropped] == [("duplicate", 3)]
    tatoeba = load_corpus(str(SHARED / "spa-eng.zip"))
    assert (len(tatoeba.pairs), len(tatoeba.dev), len(tatoeba.test)) == (118_964, 1000, 2000)
    assert tatoeba.report.edition == "Tatoeba of 2018-05-13"


def test_opennmts_names_give_sides_and_splits(tmp_path):
    write_sides(tmp_path, "{}-train.txt", PAIRS[:30], ("src", "tgt"))
    write_sides(tmp_path, "{}-val.txt", PAIRS[30:], ("src", "tgt"))
    corpus = load_corpus(str(tmp_path), "en-es")
    assert (corpus.train, corpus.dev) == (PAIRS[:30], PAIRS[30:])


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}.{{}}",
        "{{}}.{split}",
        "{split}/{{}}.{split}",
        "{split}/{{}}.txt",
        "wiki.{split}.{{}}",
    ],
)
def test_flores_names_give_dev_and_test(tmp_path, pattern):
    folder = tmp_path / "flores"
    folder.mkdir()
    for split, pairs in (("dev", PAIRS[:30]), ("devtest", PAIRS[30:])):
        path = folder / pattern.format(split=split)
        write_sides(path.parent, path.name, pairs, ("eng_Latn", "wol_Latn"))
        write_sides(path.parent, path.name, pairs, ["ace_Arab"])
    for data in (folder, shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "flores")):
        corpus = load_corpus(str(data), "wo-en")
        assert (corpus.train, corpus.dev + corpus.test) == ([], swapped(PAIRS))
        assert (len(corpus.test), corpus.report.notes) == (10, ())


@pytest.mark.parametrize("name", ["newstest2014", "tst2015", "my_testset"])
def test_a_test_set_by_another_name_is_not_trained_on(tmp_path, name):
    write_sides(tmp_path, "europarl.{}", PAIRS[:30])
    write_sides(tmp_path, name + ".{}", PAIRS[30:])
    assert load_corpus(str(tmp_path)).test == PAIRS[30:]


@pytest.mark.parametrize("pattern", ["{}.{{}}", "{}_{{}}.txt"])
def test_a_test_set_without_translations_is_passed_over_with_a_note(tmp_path, pattern):
    write_sides(tmp_path, pattern.format("train"), PAIRS[:30], ("es", "bzd"))
    write_sides(tmp_path, pattern.format("dev"), PAIRS[30:35], ("es", "bzd"))
    write_sides(tmp_path, pattern.format("test"), PAIRS[35:], ["es"])
    corpus = load_corpus(str(tmp_path), "es-bzd")
    assert (corpus.train, corpus.dev, corpus.test) == (PAIRS[:30], PAIRS[30:35], [])
    assert f"{pattern.format('test').format('es')} has no translations" in corpus.report.notes[0]


@pytest.mark.parametrize("name", ["news.tsv", "extra.en", "more.xlsx", "es.po", "more/news.tsv"])
def test_a_file_that_is_not_read_is_named(tmp_path, name):
    folder = tmp_path / "mine"
    (folder / "more").mkdir(parents=True)
    for file in ("train.tsv", name, "README.md", "prepare.py"):
        (folder / file).write_text(TABLE)
    for data in (folder, shutil.make_archive(tmp_path / "packed", "zip", folder)):
        (note,) = load_corpus(str(data)).report.notes
        assert f"{name}." in note and "README" not in note and "prepare" not in note


def test_words_at_the_end_of_a_name_are_not_languages(tmp_path):
    for name in ("part_one.txt", "part_two.txt", "data_old.txt", "data_new.txt"):
        (tmp_path / name).write_text(TABLE)
        assert load_corpus(str(tmp_path / name)).pairs == PAIRS


def test_lines_of_tags_are_dropped_and_sentences_with_tags_are_kept(tmp_path):
    tags = [("<talkid>7</talkid>",) * 2, ("<title>A day</title>", "<title>Un día</title>")]
    tags += [('<doc id="1">',) * 2, ("</doc>",) * 2]
    kept = [("<b>Hello</b>", "<b>Hola</b>"), ("<none>", "<ninguno>"), *PAIRS]
    write_sides(tmp_path, "train.tags.en-es.{}", tags + kept)
    corpus = load_corpus(str(tmp_path))
    assert corpus.pairs == kept
    assert [(drop.reason, drop.lines) for drop in corpus.report.dropped] == [
        ("markup", (1, 2, 3, 4))
    ]


@pytest.mark.parametrize(
    ("sentence", "named"),
    [
        ("the do@@ or", "@@"),
        ("▁the ▁do or", "subword marks"),
        ("i don &apos;t", "entities"),
        ("El niÃ±o", "wrong encoding"),
    ],
)
def test_what_other_programs_left_in_the_text_is_named(tmp_path, sentence, named):
    write_sides(tmp_path, "a.{}", [(sentence, "Algo"), *PAIRS])
    (note,) = load_corpus(str(tmp_path)).report.notes
    assert named in note


@pytest.mark.parametrize(
    "files",
    [
        {"test.tsv": "Hello there.\nBye now.\n"},
        {"test.csv": "en,es\nHello there.,\nBye now.,\n"},
        {"test.jsonl": '{"en": "Hello there."}\n'},
        {"test.en": "Hello there.\n", "test.es": ""},
        {"test.src": "Hello there.\n"},
    ],
)
def test_a_blind_test_set_in_any_format_is_passed_over(tmp_path, files):
    for name, text in {"train.tsv": "en\tes\n" + TABLE, **files}.items():
        (tmp_path / name).write_text(text)
    corpus = load_corpus(str(tmp_path))
    assert (corpus.pairs, corpus.report.files) == (PAIRS, ("train.tsv",))
    assert "has no translations" in corpus.report.notes[0]


def test_an_unread_file_is_named_however_deep_it_lies(tmp_path):
    for name in ("train.tsv", "more/2024/march/news.tsv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("The cat.\tEl gato.\nA dog.\tUn perro.\n")
    assert "more/2024/march/news.tsv" in " ".join(load_corpus(str(tmp_path)).report.notes)
