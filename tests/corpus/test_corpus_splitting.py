"""The seeded split."""

import re
import subprocess
import sys
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.corpus import load_corpus
from engine.corpus.seen import SeenSentences
from engine.corpus.splitting import seeded_split
from engine.errors import UserError
from engine.progress import silent


def split(pairs, seen=None):
    splits = seeded_split(pairs, ("dev", "test"), silent, seen)
    return splits["train"], splits["dev"], splits["test"]


def unrelated(count):
    return [(f"cat {n}", f"gato {n}") for n in range(count)]


def sentences(word):
    return st.builds(
        lambda n, case, mark: case(f"{word} {n}") + mark,
        st.integers(0, 60),
        st.sampled_from([str.lower, str.upper]),
        st.sampled_from(["", ".", " !"]),
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.tuples(sentences("cat"), sentences("niño")), min_size=1, max_size=50))
def test_no_sentence_is_on_two_sides_and_no_pair_is_lost(pairs):
    parts = split(pairs)
    assert parts[0]
    assert sorted(pair for part in parts for pair in part) == sorted(pairs)
    seen = [{re.sub(r"\W", "", s.lower()) for pair in part for s in pair} for part in parts]
    assert not any(one & other for one, other in combinations(seen, 2))
    turned = split([(target, source) for source, target in pairs])
    assert parts == tuple([(target, source) for source, target in part] for part in turned)


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(1, (1, 0, 0)), (3, (1, 1, 1)), (20, (17, 1, 2)), (25_000, (22_000, 1000, 2000))],
)
def test_held_out_sets_grow_with_the_corpus_up_to_a_cap(count, sizes):
    assert tuple(map(len, split(unrelated(count)))) == sizes


def test_a_common_sentence_stays_in_training_with_all_its_pairs():
    common = [(f"indeed {n}", "Sí.") for n in range(900)]
    train, dev, test = split(common + unrelated(100))
    assert (train[:900], len(dev), len(test)) == (common, 5, 10)


def test_several_translations_of_each_sentence_are_held_out_together():
    _, dev, test = split([(f"cat {n // 5}", f"gato {n}") for n in range(20)])
    assert (len(dev), len(test)) == (5, 5)


def test_a_corpus_that_cannot_be_split_says_so(tmp_path):
    (tmp_path / "a.tsv").write_text("Yes.\tSí.\nYeah.\t¡Sí!\n", encoding="utf-8")
    with pytest.raises(UserError, match="too few unrelated pairs"):
        load_corpus(str(tmp_path / "a.tsv")).split("dev")


def test_another_process_draws_the_same_split(tmp_path):
    path = tmp_path / "a.tsv"
    path.write_text("".join(f"{source}\t{target}\n" for source, target in unrelated(100)))
    script = "import sys, engine.corpus as c; print(c.load_corpus(sys.argv[1]).test)"
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.strip() == str(load_corpus(str(path)).test)


@pytest.mark.parametrize("seen", [None, SeenSentences.of([("dog", "perro")])])
def test_with_nothing_seen_the_split_is_the_one_that_released_runs_held_out(seen):
    _, *held_out = split(unrelated(60), seen)
    numbers = [[int(source.split()[1]) for source, _ in part] for part in held_out]
    assert numbers == [[27, 31, 55], [1, 10, 19, 32, 36, 50]]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(sentences("cat"), sentences("niño")), min_size=1, max_size=50),
    st.lists(st.tuples(sentences("cat"), sentences("niño")), max_size=20),
)
def test_no_seen_sentence_is_held_out_and_training_does_not_change_the_split(pairs, earlier):
    seen = SeenSentences.of(earlier)
    train, dev, test = split(pairs, seen)
    assert train and sorted(train + dev + test) == sorted(pairs)
    held_out, known = (
        {re.sub(r"\W", "", s.lower()) for pair in part for s in pair}
        for part in (dev + test, earlier)
    )
    assert not held_out & known
    assert split(pairs, seen | SeenSentences.of(train)) == (train, dev, test)


def test_the_few_new_pairs_of_a_seen_corpus_are_shared_with_training():
    pairs = unrelated(3000)
    train, dev, test = split(pairs, SeenSentences.of(pairs[100:]))
    assert dev and test
    assert 30 < len(set(train) & set(pairs[:100])) < 70


@pytest.mark.parametrize(
    ("trained", "given", "same"),
    [
        ("Where is it?", "where  is it", True),
        ("Straße", "STRASSE", True),
        ("İki ışık", "iki IŞIK", True),
        ("यह दिल है।", "यह दिल है", True),
        ("यह दिल है।", "यह दाल है।", False),
        ("ฉันดู", "ฉันดี", False),
        ("Sí.", "Si.", False),
        ("👍", "👎", False),
    ],
)
def test_training_leaves_out_the_pairs_of_a_given_dev_file(tmp_path, trained, given, same):
    rows = f"{trained}\tOne.\n{trained}\tTwo.\n"
    (tmp_path / "train.tsv").write_text(rows, encoding="utf-8")
    (tmp_path / "dev.tsv").write_text(f"{given}\tone\n", encoding="utf-8")
    corpus = load_corpus(str(tmp_path))
    assert [target for _, target in corpus.train] == (["Two."] if same else ["One.", "Two."])
    assert [(drop.reason, drop.lines) for drop in corpus.report.dropped] == [
        ("held-out", (1,))
    ] * same
    assert SeenSentences.of([(trained, "One.")]).contains([given]).tolist() == [same]
