"""The seeded split."""

import re
import subprocess
import sys
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.corpus import load_corpus
from engine.corpus.splitting import seeded_split
from engine.errors import UserError
from engine.progress import silent


def split(pairs):
    splits = seeded_split(pairs, ("dev", "test"), silent)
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
