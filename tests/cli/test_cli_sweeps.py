"""The sweep command, and the commands that take a sweep's name."""

import pytest

from engine.runs import control, list_runs, locks
from engine.runs.sweeps import find_sweep


@pytest.fixture
def sweep(attentui, pairs_file):
    quick = "--data", pairs_file, "--preset", "tiny", "--threads", 1, "--device", "cpu"
    return lambda *arguments: attentui("sweep", *quick, *arguments)


def test_a_piped_sweep_outlasts_a_failed_run_and_ends_with_its_table(attentui, sweep):
    result = sweep("--name", "s", "--vary", "lr=1e5,1e-3", "--steps", 30, "--jobs", 1)
    heading, failed, finished = map(str.split, result.lines)
    assert heading[:4] == ["run", "lr", "seed", "state"]
    assert (failed[3], finished[:5]) == ("failed", ["s-lr0.001", "0.001", "1", "finished", "30"])
    assert "diverged" in result.err
    _, listed = attentui("runs", "--json").json
    assert (listed["sweep"], listed["settings"]["lr"]) == ("s", 0.001)
    assert f"{listed['best_dev_loss']:.2f}" == finished[5]
    assert "is a sweep" in attentui("translate", "--model", "s", "one").refusal
    assert "not running" in attentui("stop", "s").refusal
    assert "and its 2 runs" in attentui("delete", "s").out
    assert not list_runs() and find_sweep("s") is None


def test_an_arm_that_cannot_train_is_found_before_any_starts(sweep, runs_dir):
    result = sweep("--name", "s", "--vary", "langs=en-es,de-fr", "--steps", 3, "--detach")
    assert (result.code, result.out) == (1, "")
    assert "de" in result.err
    assert not list(runs_dir.iterdir())


def test_a_dry_run_gives_each_runs_settings(sweep):
    runs = sweep("--vary", "arch=preln,fg", "--seeds", 2, "--dry-run", "--json").json
    assert [(run.pop("arch"), run.pop("seed")) for run in runs] == [
        (arch, seed) for arch in ("preln", "fg") for seed in (1, 2)
    ]
    assert all(run == runs[0] for run in runs)
    assert not list_runs()


def test_a_sweeps_command_repeats_it(attentui, sweep, pairs_file, tmp_path, monkeypatch):
    monkeypatch.setattr(control, "detach", lambda _, __, lock: locks.release(lock))
    mixture = "--data", "demo", "--weights", "3,1", "--dev", pairs_file, "--set", "bias=true"
    sweep("--name", "s", "--vary", "lr=1e-3,3e-3", "--vary", "seed=4,9", "--detach", *mixture)
    attentui(*find_sweep("s").command, "--detach", "--runs-dir", tmp_path)
    first, again = ([run.settings() for run in list_runs(where)] for where in (None, tmp_path))
    assert first == again and len(first) == 4
    assert (first[0]["data"], first[0]["weights"]) == ([str(pairs_file), "demo"], [3, 1])
    assert first[0]["dev"] == [str(pairs_file)]
