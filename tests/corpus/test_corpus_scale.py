"""A large corpus loads with progress and in bounded memory."""

import json
import random
import subprocess
import sys

import pytest

# It counts two workers, whatever the number of cores.
LOAD = """
import json, sys, psutil
from engine.corpus import load_corpus
process, tasks, peak = psutil.Process(), set(), 0
def progress(task, done, total):
    global peak
    assert total is None or done <= total
    tasks.update([task] if total else [])
    peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()[:2]]))
corpus = load_corpus(sys.argv[1], progress=progress)
progress("Done", 1, 1)
print(json.dumps([len(corpus.pairs), len(corpus.dev), len(corpus.test), sorted(tasks), peak]))
"""


@pytest.mark.parametrize(
    ("count", "megabytes"), [(25_000, 150), pytest.param(1_200_000, 350, marks=pytest.mark.slow)]
)
def test_a_large_corpus_loads_with_progress_in_bounded_memory(tmp_path, count, megabytes):
    chance = random.Random(0)
    english, spanish = ([f"{stem}{n}" for n in range(999)] for stem in ("cat", "año"))
    with (tmp_path / "big.tsv").open("w", encoding="utf-8") as file:
        for _ in range(count):
            sides = (" ".join(chance.choices(words, k=12)) for words in (english, spanish))
            print(*sides, sep="\t", file=file)
    printed = subprocess.check_output([sys.executable, "-c", LOAD, tmp_path / "big.tsv"])
    *facts, peak = json.loads(printed)
    opening = ["Opening big.tsv"] * (count > 1_000_000)  # a small file is open at once
    tasks = ["Done", "Finding duplicates", *opening, "Reading big.tsv", "Splitting"]
    assert facts == [count, 1000, 2000, tasks]
    assert peak < megabytes * 10**6
