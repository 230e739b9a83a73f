"""Large corpora are prepared once, within bounded memory."""

import json
import random
import resource
import sys

import psutil
import pytest
from run_helpers import exit_code, spawn, train

from engine.runs import create_run

ON_ONE_CORE = {"device": "cpu", "threads": 1}


def write_large_corpus(path, pairs):
    """Sentences of 4 to 16 made-up words, whose frequencies fall off as a real language's do."""
    dice = random.Random(0)
    syllables = [consonant + vowel for consonant in "bcdfglmnprstv" for vowel in "aeiouéñ"]
    words = ["".join(dice.choices(syllables, k=1 + len(str(rank)) // 2)) for rank in range(60_000)]
    with path.open("w", encoding="utf-8") as file:
        for _ in range(pairs):
            ranks = [int(len(words) ** dice.random()) for _ in range(dice.randint(4, 16))]
            source = " ".join(words[rank] for rank in ranks)
            file.write(f"{source.capitalize()}.\t{source[::-1].capitalize()}.\n")
    return path


def train_and_measure(run):
    statuses, process, sizes = [], psutil.Process(), []

    def note(status):
        statuses.append(status)
        family = [process, *process.children()[:2]]  # two workers, whatever the number of cores
        sizes.append(sum(each.memory_info().rss for each in family))

    train(run, note)
    alone = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    measured = {
        "peak_bytes": max(*sizes, alone * (1 if sys.platform == "darwin" else 1024)),
        "cpu_seconds": sum(process.cpu_times()[:4]),
        "left_running": len(process.children()),
        "tasks": [status.message for status in statuses if status.state == "preparing"],
        "shares": [s.progress for s in statuses if s.message.startswith("Tokenizing")],
    }
    (run.path / "measured.json").write_text(json.dumps(measured))


def start_on(data):
    run = create_run({"data": data, "langs": "en-es", "preset": "quick", "steps": 1} | ON_ONE_CORE)
    worker = spawn(train_and_measure, run)
    worker.join(3600)
    assert exit_code(worker) == 0
    measured = json.loads((run.path / "measured.json").read_text())
    print(f"{measured['cpu_seconds']:.1f} s of CPU, {measured['peak_bytes'] / 1e9:.2f} GB at most")
    return measured


@pytest.mark.parametrize("pairs", [25_000, pytest.param(2_000_000, marks=pytest.mark.slow)])
def test_a_large_corpus_is_prepared_once_with_progress_and_in_bounded_memory(
    tmp_path, monkeypatch, pairs
):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    data = write_large_corpus(tmp_path / "large.tsv", pairs)
    first, second = start_on(data), start_on(data)

    assert max(first["peak_bytes"], second["peak_bytes"]) < 1.5e9
    shares = first["shares"]
    assert shares == sorted(shares) and shares[-1] > 0.5
    assert second["tasks"] == ["Starting", "Building the model"]
    assert not first["left_running"]


@pytest.mark.slow
def test_ten_times_the_pairs_take_about_the_same_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    usual, large = (
        start_on(write_large_corpus(tmp_path / f"{pairs}.tsv", pairs))["peak_bytes"]
        for pairs in (120_000, 1_200_000)
    )
    assert large < 1.25 * usual
