"""Junk is found whatever its share, kind or languages, and good pairs are left alone."""

import json
import random
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from engine.corpus import load_corpus
from engine.corpus.facts import notes_on
from engine.corpus.junk import learn_junk_filter, sample_of
from engine.corpus.synthetic.generate import demo_pairs

SHARED = Path(__file__).parents[3] / "shared" / "corpora"
SPANISH = list(dict.fromkeys((pair.source, pair.target) for pair in demo_pairs(900)))
ENGLISH = [source for source, _ in SPANISH]
# A made-up language without spaces, in which each Spanish word is two Han characters.
UNSPACED = [
    (en, "".join(chr(0x4E00 + zlib.crc32(w.encode(), n) % 900) for w in es.split() for n in (1, 2)))
    for en, es in SPANISH
]
SPOIL = {
    "untranslated": lambda source, target: (source, source),
    "swapped": lambda source, target: (target, source),
    "length-ratio": lambda source, target: (source, " ".join([target] * 8)),
}


def spoiled(pairs, kinds, is_junk=lambda number: number % 2):
    rng = random.Random(0)
    return [SPOIL[rng.choice(kinds)](*p) if is_junk(n) else p for n, p in enumerate(pairs)]


@pytest.fixture
def load(tmp_path):
    def load(pairs, langs=None, dev=None):
        for name, rows in (("train.tsv", pairs), ("dev.tsv", dev)):
            if rows:
                (tmp_path / name).write_text("".join(f"{a}\t{b}\n" for a, b in rows), "utf-8")
        return load_corpus(str(tmp_path), langs)

    return load


def assert_cleaned(corpus, good):
    before, after = set(corpus.pairs), set(corpus.without_junk().pairs)
    good = before & set(good)
    assert len(after - good) <= 0.1 * len(before - good)
    assert len(good - after) < 0.02 * len(good)


@pytest.mark.parametrize("pairs", [SPANISH, UNSPACED], ids=["latin", "unspaced"])
@pytest.mark.parametrize("kinds", [[*SPOIL], *([kind] for kind in SPOIL)], ids=["all", *SPOIL])
def test_half_junk_is_caught_when_mixed_in_or_in_a_block(load, pairs, kinds):
    assert_cleaned(load(spoiled(pairs, kinds), "en-es" if pairs is SPANISH else "en-zh"), pairs)
    assert_cleaned(load(spoiled(pairs, kinds, lambda n: 2 * n >= len(pairs))), pairs)


def test_a_copy_may_differ_in_case_and_punctuation(load):
    copies = [(source, source.lower().rstrip(".?!")) for source in ENGLISH[600:]]
    assert_cleaned(load(SPANISH[:600] + copies), SPANISH)


def test_which_half_is_swapped_is_told_by_the_dev_file_the_languages_or_nothing(load):
    mixed = spoiled(SPANISH[50:], ["swapped"])
    unsure = load(mixed).without_junk()
    assert unsure.pairs == mixed and "ambiguous" in unsure.report.notes[-1]
    turned = [pair[::-1] for pair in SPANISH]
    assert_cleaned(load(mixed, "es-en"), turned)
    assert_cleaned(load(mixed, dev=turned[:50]), turned)
    assert_cleaned(load(mixed, dev=SPANISH[:50]), SPANISH)
    assert "from the dev file" in load(mixed).without_junk().report.notes[-1]


def misspelled(sentence, rng):
    position = rng.randrange(len(sentence))
    return sentence[:position] + rng.choice(["", "x", "ee"]) + sentence[position + 1 :]


def test_clean_corpora_and_tasks_within_one_language_stay_whole(load):
    rng = random.Random(0)
    same = [(word, word) for word in ("hotel", "OK", "%s: %s", "Buenos Aires", "no", "pasta")]
    words = {(en.split()[-1].strip(".?!"), es.split()[-1].strip(".?!")) for en, es in SPANISH}
    corpora = {
        "clean": SPANISH + same,
        "copying": [(s, s) for s in ENGLISH],
        "reversal": [(s, s[::-1]) for s in ENGLISH],
        "word order": [(s, " ".join(s.split()[::-1])) for s in ENGLISH],
        "spelling": [(misspelled(s, rng) if n % 2 else s, s) for n, s in enumerate(ENGLISH)],
        "summary": [(" ".join(ENGLISH[n : n + 1 + n % 9]), s) for n, s in enumerate(ENGLISH)],
        "one pair": SPANISH[:1],
    }
    for name, pairs in corpora.items():
        corpus = load(pairs)
        assert corpus.without_junk() == corpus, name
    kept = load(sorted(words) + same).without_junk().pairs
    assert {*same} <= {*kept} and len(kept) > 0.99 * len(words | {*same})


def test_junk_leaves_drawn_splits_but_no_pair_moves_and_given_files_stay_whole(load):
    pairs = spoiled(SPANISH, [*SPOIL])
    corpus = load(pairs)
    cleaned = corpus.without_junk()
    for split in ("train", "dev", "test"):
        assert cleaned.split(split) == [p for p in corpus.split(split) if p in SPANISH]
    assert cleaned.report.read == len(cleaned.pairs) + sum(d.count for d in cleaned.report.dropped)
    assert "with a wild length ratio (lines" in notes_on(cleaned.report)[-2]
    assert load(pairs[40:], dev=pairs[:40]).without_junk().dev == pairs[:40]


def test_chunks_are_judged_as_the_whole_is():
    pairs = spoiled(SPANISH, [*SPOIL]) * 2
    junk_filter = learn_junk_filter("a", ("en", "es"), sample_of(pairs), pairs, ())
    chunks = [junk_filter.kinds(pairs[start : start + 7]) for start in range(0, len(pairs), 7)]
    kinds = junk_filter.kinds(pairs).tolist()
    assert [kind for chunk in chunks for kind in chunk] == kinds and len(set(kinds)) == 4


def test_inspect_counts_each_kind_with_examples(tmp_path):
    pair = ("She reads a book.", "Ella lee un libro.")
    junk = {kind: spoil(*pair) for kind, spoil in SPOIL.items()}
    path = tmp_path / "a.tsv"
    path.write_text("".join(f"{a}\t{b}\n" for a, b in [("en", "es"), *junk.values(), *SPANISH]))

    def inspect(*options):
        command = [sys.executable, "-c", "from tui.cli import main; main()", "inspect", path]
        return subprocess.check_output([*command, *options], encoding="utf-8")

    assert json.loads(inspect("--json"))["dropped"][1:] == [
        {"reason": kind, "file": "a.tsv", "count": 1, "lines": [line], "examples": [[*example]]}
        for line, (kind, example) in enumerate(junk.items(), 2)
    ]
    report = inspect("--ascii")
    assert "1 with swapped sides: line 3" in report and "un libro. -> She reads" in report
    assert len(inspect("--pairs", "--keep-junk").splitlines()) == len(SPANISH) + 3


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real corpora are not beside this checkout")
def test_real_sentences(load):
    sides = ((SHARED / "tatoeba-split" / f"test.{code}").read_text() for code in ("en", "es"))
    pairs = list(zip(*map(str.splitlines, sides), strict=True))
    for kinds in ([*SPOIL], ["swapped"]):
        assert_cleaned(load(spoiled(pairs, kinds), "en-es"), pairs)
