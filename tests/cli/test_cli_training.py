"""train, resume and the commands that control runs."""

import json
import subprocess
import sys
import time

import pytest

import tui.app
from engine.runs import Run, list_runs
from tui.cli import experiment, workbench
from tui.cli import train as train_module
from tui.cli.control import wait_while


@pytest.fixture
def opened(monkeypatch):
    """Pretend to be on a terminal, and note which runs the workbench is opened on."""
    calls = []
    for module in (workbench, train_module, experiment):
        monkeypatch.setattr(module, "is_interactive", lambda: True)
    monkeypatch.setattr(tui.app, "open_workbench", lambda runs, **_: calls.append(list(runs)))
    return calls


def test_a_fine_tune_prints_its_start_each_dev_set_and_why_it_stopped_early(train, trained):
    stalling = "--set=lr=1e-9", "--set=patience=1", "--set=evaluate_steps=2", "--steps", 50
    lines = train("--init", trained("preln").path, *stalling).lines
    first = next(line for line in lines if line.startswith("step"))
    assert first.startswith("step 0") and "not finite" not in first
    assert "dev BLEU" in first and "demo (synthetic) (before)" in first
    assert lines[-2].startswith("Stopped early.")


def test_piped_training_prints_the_plan_the_evaluation_and_what_next(train, runs_dir):
    text = "\n".join(train("--name", "my run", "--arch", "fg").lines)
    for part in ("numbers.tsv, en-es", "FG, ", "d=32", "step 3/3", "dev BLEU", "--model 'my run'"):
        assert part in text
    assert Run(runs_dir / "my run").status().state == "finished"


def test_set_beats_flags_and_flags_beat_the_file(attentui, pairs_file, tmp_path):
    config = tmp_path / "run.toml"
    config.write_text('preset = "tiny"\narch = "fg"\nminutes = 9\nseed = 2\nheads = 4\n')
    given = "--config", config, "--data", pairs_file, "--steps", 7, "--seed", 3, "--arch", "preln"
    found = attentui("train", *given, "--set", "seed=4", "--dry-run", "--json").json
    assert (found["heads"], found["arch"], found["seed"]) == (4, "preln", 4)
    assert (found["steps"], found["minutes"]) == (7, None)
    assert found["parameters"] > 0
    assert not list_runs()


def test_a_dry_run_prints_a_config_that_reads_back(attentui, train, tmp_path):
    (tmp_path / "all.toml").write_text(train("--dry-run").out)
    again = attentui("train", "--config", tmp_path / "all.toml", "--dry-run", "--json")
    assert again.json == train("--dry-run", "--json").json


@pytest.mark.parametrize("mistake", [("--device", "cuda:99"), ("--langs", "de-fr")])
def test_a_mistake_found_while_preparing_frees_the_name(train, mistake):
    assert train("--name", "a", *mistake).code == 1
    assert not list_runs()


def test_a_taken_name_is_refused_and_its_run_kept(train, own_run):
    assert "taken" in train("--name", "mine").refusal
    assert own_run.weights()


def test_resume_adds_a_budget_and_follows_a_moved_corpus(attentui, train, pairs_file, tmp_path):
    here = tmp_path / "here.tsv"
    here.write_bytes(pairs_file.read_bytes())
    train("--name", "a", "--data", here)
    assert "--minutes" in attentui("resume", "a").refusal
    there = here.rename(tmp_path / "there.tsv")
    assert "--data" in attentui("resume", "a", "--steps", 2).refusal
    assert "finished at step 5" in attentui("resume", "a", "--steps", 2, "--data", there).out


@pytest.mark.parametrize("plain", [["--plain"], []])
def test_a_damaged_checkpoint_is_reported_and_the_run_kept(attentui, own_run, opened, plain):
    own_run.weights_file("last").write_bytes(b"not weights")
    result = attentui("resume", "mine", "--steps", 1, *plain)
    assert (result.code, opened) == (1, [])
    assert "damaged" in result.err
    assert own_run.weights_file("best").exists()


def test_init_and_tensorboard_reach_the_run(train, model, runs_dir):
    assert train("--name", "a", "--init", model, "--tensorboard").code == 0
    assert Run(runs_dir / "a").settings()["init"] == str(model)
    assert list(runs_dir.glob("a/tensorboard/events.*"))


def test_a_detached_run_is_found_paused_woken_stopped_and_deleted(
    attentui, train, opened, runs_dir, tmp_path, monkeypatch
):
    def state():
        [listed] = attentui("runs", "--json", "--runs-dir", runs_dir).json
        return listed["state"], listed["pid"] is not None

    assert train("--steps", 10**8, "--name", "a", "--detach").lines == ["a"]
    deadline = time.monotonic() + 120
    while state() != ("training", True):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    monkeypatch.setenv("ATTENTUI_RUNS", str(tmp_path))  # as from another folder
    assert "paused at step" in attentui("pause", "a").out
    assert state() == ("paused", True)
    attentui("attach")
    assert opened == [[Run(runs_dir / "a")]]
    attentui("resume", "a", "--plain")
    assert state() == ("training", True)
    assert "stopped at step" in attentui("stop", "a").out
    assert state() == ("stopped", False)
    assert attentui("delete", runs_dir / "a").code == 0
    assert not list_runs(runs_dir)


def test_delete_refuses_a_folder_that_is_no_run(attentui, pairs_file):
    assert "no run" in attentui("delete", pairs_file.parent, "--yes").refusal
    assert pairs_file.exists()


def test_runs_lists_the_sound_beside_the_damaged_and_the_newer(attentui, own_run, runs_dir):
    for name, manifest in (("torn", "{"), ("newer\x1b[2J", json.dumps({"format": 99}))):
        (runs_dir / name).mkdir()
        (runs_dir / name / "run.json").write_text(manifest)
    listed = {run["name"]: run for run in attentui("runs", "--json").json}
    assert [run["state"] for run in listed.values()] == ["unreadable", "unreadable", "finished"]
    assert (listed["mine"]["step"], listed["mine"]["path"]) == (400, str(own_run.path))
    table = attentui("runs")
    assert len(table.lines) == 4
    assert "damaged" in table.err and "newer format" in table.err
    assert "\x1b" not in table.out + table.err


def test_a_second_demo_reattaches_until_the_first_has_ended(attentui, opened):
    attentui("demo", "--minutes", 30)
    attentui("demo")
    assert opened[0] == opened[1] == list_runs()
    assert [run.settings()["arch"] for run in opened[0]] == ["fg", "preln"]
    assert "2 stopped" in attentui("stop", "demo-1").out
    attentui("demo")
    assert [run.name for run in opened[2]] == ["demo-fg-2", "demo-preln-2"]
    assert [run.settings()["minutes"] for run in list_runs()] == [30, 30, 2, 2]


def test_training_finishes_after_its_pipe_has_closed(pairs_file, runs_dir):
    command = [sys.executable, "-m", "tui", "train", "--data", pairs_file, "--name", "a"]
    command += ["--preset", "tiny", "--steps", "3", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert Run(runs_dir / "a").status().state == "finished"


@pytest.mark.slow
def test_the_plain_experiment_ends_with_its_chart_and_table(attentui, pairs_file):
    result = attentui("experiment", "warmup", "--data", pairs_file, "--set", "steps=5", "--ascii")
    assert result.code == 0, result.err
    assert result.out.isascii()
    for part in ("decoder 6", "FG without warm-up", "FG with warm-up", "PreLN without warm-up"):
        assert part in result.out


def test_every_warning_of_inspect_is_printed_whole_by_train_and_evaluate(
    attentui, train, pairs_file, runs_dir, tmp_path
):
    folder = tmp_path / "corpus"
    folder.mkdir()
    (folder / "train.tsv").write_text(pairs_file.read_text() + "a\tb\na\tb\nc\t\nSix!\tSEIS\n")
    for name in ("test", *(f"test_{n}_{'x' * 150}" for n in range(4))):
        (folder / f"{name}.tsv").write_text("en\tes\nsix.\tseis.\n")
    report = attentui("inspect", folder, "--json").json
    results = [
        train("--data", folder, "--name", "a"),
        train("--data", folder, "--dry-run"),
        attentui("evaluate", "--model", "a"),
    ]
    notes = Run(runs_dir / "a").corpus().notes
    assert len(notes) == len(report["dropped"]) + len(report["notes"])
    assert set(report["notes"]) < set(notes) and len("".join(notes)) > 600
    assert {"duplicate", "empty", "held-out"} <= {drop["reason"] for drop in report["dropped"]}
    of_the_test_split = [note for note in notes if " of train.tsv" not in note]  # it reads no more
    for result, due in zip(results, (notes, notes, of_the_test_split), strict=True):
        assert result.code == 0 and due
        assert not [note for note in due if note not in result.err or note in result.out]
    listed = attentui("runs", "--json").json
    assert [run["notes"] for run in listed] == [notes]
    assert "Warnings about the corpus of a:" in attentui("runs").err


def test_a_detached_start_returns_at_once_and_runs_says_why_it_failed(attentui, train, runs_dir):
    result = train("--langs", "de-fr", "--detach", "--name", "a")
    assert result.lines == ["a"] and "warnings about its corpus" in result.err
    wait_while(Run(runs_dir / "a"), "preparing", patience=120)
    assert "cannot give de-fr" in attentui("runs").err


def test_a_fine_tune_is_named_for_its_model_and_told_of_the_opposite_direction(train, trained):
    assert "translates" not in train("--init", trained("fg").path).err
    result = train("--init", trained("fg").path, "--langs", "es-en")
    assert "translates en-es, but these pairs are es-en" in result.err
    assert [run.name for run in list_runs()] == ["fg-1", "fg-2"]
