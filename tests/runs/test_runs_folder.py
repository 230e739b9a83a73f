"""Making, finding and reading run folders."""

import os
import stat
import subprocess
import sys
from importlib import metadata

import pytest
import torch
from run_helpers import EVERY_STEP, metrics, new_run, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import engine
from engine import runs
from engine.errors import UserError
from engine.runs import Status, StepRecord
from engine.runs.control import claim
from engine.runs.history import HistoryReader
from engine.runs.writer import RunWriter


@pytest.mark.parametrize(
    "name",
    [
        "../out",
        "a/b",
        "{tmp}/out",
        "..",
        ".",
        "",
        " ",
        "a\\b",
        "~x",
        "-x",
        "a\nb",
        "a\0",
        "x" * 300,
    ],
)
def test_a_name_cannot_leave_the_runs_folder(tmp_path, name):
    with pytest.raises(UserError, match="cannot name a run"):
        runs.create_run({}, name.format(tmp=tmp_path), tmp_path / "runs")
    assert not list(tmp_path.iterdir())


def test_a_taken_or_reserved_name_is_refused_and_unnamed_runs_take_free_ones():
    first = runs.create_run({"seed": 7}, "preln-1")
    with pytest.raises(UserError, match="is taken"):
        runs.create_run({}, "preln-1")
    with pytest.raises(UserError, match="is reserved"):
        runs.create_run({}, "pretrained")
    assert first.settings()["seed"] == 7
    assert runs.create_run({}).name == "preln-2"


@pytest.mark.parametrize("name", ["[bold]*", "ñ 中文"])
def test_an_odd_name_is_just_a_name(name):
    run = train(new_run(name, steps=1))
    assert runs.list_runs() == [runs.open_run(name)] == [run]


@pytest.mark.parametrize("name", ["nothing", "~nobody-at-all", "a\0b", "x" * 5000])
def test_an_unknown_run_is_a_plain_mistake(name):
    with pytest.raises(UserError, match="There is no run"):
        runs.open_run(name)


def test_delete_leaves_a_folder_that_is_not_a_run(tmp_path):
    with pytest.raises(UserError, match="is not a run"):
        runs.delete(runs.Run(tmp_path))
    assert tmp_path.exists()


@pytest.mark.parametrize("umask", [0o002, 0o077], ids=oct)
def test_every_file_follows_the_umask(umask):
    before = os.umask(umask)
    try:
        run = train(new_run(steps=1))
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in run.path.iterdir()}
    assert modes == dict.fromkeys(modes, 0o666 & ~umask)


def test_only_the_last_and_the_best_weights_are_kept_and_a_finished_run_uses_the_best():
    run, used = new_run(steps=3, checkpoint_seconds=EVERY_STEP), set()
    train(run, lambda status: status.step == 2 and used.add(run.weights().stem))
    assert used == {"live"}
    assert sorted(path.stem for path in run.path.glob("*.safetensors")) == ["best", "last"]
    assert run.weights().stem == "best"


@pytest.mark.parametrize("state", ["stopped", "paused", "failed", "finished", "dead", "training"])
def test_a_run_translates_with_its_best_weights_whatever_else_is_damaged(state):
    run = train(new_run(steps=2))
    lock = claim(run, {"steps": 1})
    run.write_status(Status(state="training" if state == "dead" else state))
    if state not in ("paused", "training"):
        os.close(lock)
    whole = run.weights_file("best").read_bytes()
    run.weights_file("live").write_bytes(whole)
    assert run.status().state == state
    assert run.weights().stem == ("live" if state == "training" else "best")
    for which in ("live", "last"):
        run.weights_file(which).write_bytes(whole[:-9])
    assert engine.load(run).step == 2
    if state in ("paused", "training"):
        os.close(lock)


def test_a_finished_run_without_its_best_weights_uses_the_last():
    run = train(new_run(steps=2))
    run.weights_file("best").unlink()
    assert run.weights().stem == "last"


def test_a_run_records_the_versions_that_made_it():
    versions = runs.create_run({}).manifest().versions
    assert versions["attentui"] == metadata.version("attentui")
    assert torch.__version__.startswith(versions["torch"])


def test_any_message_fits_the_status_file():
    run = runs.create_run({})
    run.write_status(Status(state="failed", message="\udcff" + "\x1b" * 5000, plan="p" * 200))
    assert run.status().message.startswith("?\x1b")
    run.write_status(Status(state="stopped"))
    assert run.status().state == "stopped"


def test_the_history_waits_for_half_a_line_and_skips_a_torn_one():
    run = runs.create_run({})
    reader = HistoryReader(run)
    assert not len(reader.read().step)
    with run.metrics_file.open("ab", buffering=0) as file:
        file.write(b'{"step":1,"loss":2,"lr":1}\n\0\0\xff\n{"step":3,"lo')
        history = reader.read()
        assert history.step.tolist() == [1] and reader.read() is history
        file.write(b'ss":null,"lr":1}\n')
    assert reader.read().step.tolist() == [1, 3]
    assert reader.read().loss == pytest.approx([2, float("nan")], nan_ok=True)


def test_a_long_history_is_read_whole():
    run = runs.create_run({})
    lock = claim(run)
    RunWriter(run, lock).add_steps([StepRecord(step, 1 / step, 0.001) for step in range(1, 50_001)])
    os.close(lock)
    assert HistoryReader(run).read().step.tolist() == list(range(1, 50_001))


def test_tensorboard_shows_every_step_once_across_a_failure():
    def fail(status):
        if status.step == 3 and status.live:
            raise ZeroDivisionError

    run = new_run(steps=5, tensorboard=True, checkpoint_seconds=EVERY_STEP)
    with pytest.raises(ZeroDivisionError):
        train(run, fail)
    train(run)
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("loss")] == [1, 2, 3, 4, 5]
    losses = [record["loss"] for record in metrics(run)]
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(losses)
    assert [event.step for event in events.Scalars("dev_bleu")] == [5]


def test_viewers_do_not_load_torch():
    program = (
        "import sys, engine.runs.history; engine.runs.create_run({'init': 'pretrained'});"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
