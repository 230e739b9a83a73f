"""A run that is killed, stopped or paused goes on as if nothing had happened."""

import random
import shutil
import signal
import time
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from run_helpers import (
    ENDLESS,
    EVERY_STEP,
    assert_identical,
    assert_whole,
    checkpoint,
    exit_code,
    metrics,
    new_run,
    signal_at,
    spawn,
    train,
    twin,
    wait_for,
    write_corpus,
)

import engine
from engine import runs
from engine.errors import UserError
from engine.runs.history import HistoryReader
from engine.training import budget
from engine.training.step import TrainStep


def kill_at(run, step):
    assert exit_code(spawn(train, run, partial(signal_at, step, signal.SIGKILL))) == -9


@pytest.mark.parametrize(
    "settings",
    [
        {"steps": 20, "threads": 1},
        {"epochs": 2, "threads": 2},
        {"steps": 20, "optimizer": "adam", "schedule": "noam", "arch": "fg", "precision": "bf16"},
    ],
    ids=["steps", "epochs on two threads", "adam in bf16"],
)
def test_resume_after_kill_is_exact_in_warm_up_and_across_an_epoch(settings):
    settings = settings | {"evaluate": "epoch"}
    straight = train(new_run(**settings))
    epoch = round(straight.status().step / straight.status().epoch)
    run = new_run(**settings, checkpoint_seconds=EVERY_STEP)
    assert 3 < run.settings()["warmup"] < epoch

    for step in (3, epoch + 1, epoch + 3):
        kill_at(run, step)
        assert checkpoint(run).metadata.step == step - 1 < len(metrics(run))
    assert_identical(train(run), straight)
    assert_whole(run)


def test_a_run_killed_before_its_first_checkpoint_starts_again():
    run = new_run(steps=4)
    kill_at(run, 1)
    assert not run.weights_file("last").exists()
    assert_identical(train(run), train(new_run(steps=4)))


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_after_kills_at_random_moments_the_run_opens_and_resumes_exactly(kills):
    run = new_run(
        steps=ENDLESS, checkpoint_seconds=EVERY_STEP, evaluate="epoch", schedule="constant"
    )
    dice, torn_saves = random.Random(1), 0

    def saving():
        return any(run.path.glob(".*.safetensors.*"))

    for kill in range(kills):
        step = checkpoint(run).metadata.step if kill else 0
        worker = spawn(train, run)
        wait_for(lambda pid=worker.pid: run.pid() == pid)
        if kill % 3 < 2:  # every third kill may find the worker still starting
            wait_for(lambda step=step: run.status().step > step + 2)
        time.sleep(dice.uniform(0, 0.1))
        while kill % 3 == 1 and not saving():
            assert worker.is_alive()
        worker.kill()
        worker.join()
        torn_saves += saving()
        assert runs.open_run(run.name).status().state == "dead"
        assert engine.load(run).translate("one").text and checkpoint(run).metadata.step >= step

    train(run, steps=1)
    straight = train(twin(run, steps=run.status().step, checkpoint_seconds=30))
    torch.testing.assert_close(*(checkpoint(r).tensors for r in (run, straight)), rtol=0, atol=0)
    assert metrics(run) == metrics(straight)
    assert not list(run.path.glob(".*"))
    assert torn_saves >= kills // 10


def test_a_viewer_notices_that_a_resume_has_cut_the_history_back():
    run = new_run(steps=12, evaluate="epoch", checkpoint_seconds=EVERY_STEP)
    kill_at(run, 5)
    early, late = HistoryReader(run), HistoryReader(run)
    assert len(early.read().step) == len(late.read().step) == 5
    lengths = []
    train(run, lambda _: lengths.append(len(early.read().step)))

    assert min(lengths) == 4
    fresh = HistoryReader(run).read()
    for history in (early.read(), late.read()):  # the late one never saw the file shrink
        assert history.step.tolist() == list(range(1, 13))
        assert history.seconds.tolist() == fresh.seconds.tolist()
        assert history.pinned == fresh.pinned


@pytest.fixture
def clock(monkeypatch):
    """The budget's clock, on which a step takes a second and nothing else takes any time."""
    clock, step = SimpleNamespace(now=0.0), TrainStep.__call__

    def slow_step(*arguments, **options):
        clock.now += 1
        return step(*arguments, **options)

    monkeypatch.setattr(TrainStep, "__call__", slow_step)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_minutes_count_neither_preparation_nor_pauses_and_a_resume_spends_the_rest(clock):
    run = new_run(minutes=0.5, checkpoint_seconds=EVERY_STEP)
    paused_at = []

    def interfere(status):
        if status.state == "preparing":
            clock.now += 5
        elif status.state == "paused":
            paused_at.append(checkpoint(run).metadata.step)
            clock.now += 5
            runs.resume(run)
        elif status.step == 5 and not paused_at:
            runs.pause(run)
        elif status.step == 10:
            clock.now += 3600  # Ctrl+Z
        elif status.step == 15 and status.live:
            runs.stop(run)

    status = train(run, interfere).status()
    assert (status.state, status.seconds, paused_at) == ("stopped", 15, [5])
    clock.now += 5
    status = train(run).status()
    assert (status.state, status.step, status.seconds) == ("finished", 30, 30)
    rates = [record["lr"] for record in metrics(run)]
    assert rates == pytest.approx([record["lr"] for record in metrics(train(twin(run, steps=30)))])
    assert rates[-1] < max(rates) / 10


def test_a_finished_run_needs_more_budget_and_spends_it_on_top(clock):
    run = train(new_run(steps=5))
    with pytest.raises(UserError, match="Give it more"):
        train(run)
    assert train(run, steps=4).status().step == 9
    assert train(run, minutes=0.25).status().step == 24
    assert run.status().state == "finished"
    assert_whole(run)
    rates = [record["lr"] for record in metrics(run)[9:]]
    assert rates[0] < max(rates) > 5 * rates[-1]


def test_added_budget_is_not_added_again_by_a_kill():
    run = train(new_run(steps=3, checkpoint_seconds=EVERY_STEP))
    killer = partial(signal_at, 6, signal.SIGKILL)
    assert exit_code(spawn(partial(train, steps=5), run, killer)) == -9
    assert train(run).status().step == 8


def test_a_setting_that_would_make_another_run_cannot_change():
    run = train(new_run(steps=1))
    with pytest.raises(UserError, match="d_model cannot change"):
        train(run, steps=1, d_model=64)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_device_is_refused_if_asked_for_and_replaced_if_only_recorded():
    run = train(new_run(steps=1))
    recorded = run.config_file.read_text().replace('"device": "cpu"', '"device": "cuda:0"')
    run.config_file.write_text(recorded)
    assert train(run, steps=1).status().device.startswith("cpu")
    with pytest.raises(UserError, match="There is no cuda here"):
        train(run, steps=1, device="cuda")


def test_init_fine_tunes_on_a_new_corpus_and_leaves_the_parent_alone(tmp_path):
    parent = train(new_run("parent", steps=40))
    before = parent.weights().read_bytes()
    other = write_corpus(tmp_path / "other.tsv", seed=1)
    child = train(new_run(data=other, init="parent", steps=2))

    assert metrics(child)[1]["loss"] < 0.6 * metrics(parent)[0]["loss"]
    assert engine.load(child).tokenizer.source == engine.load(parent).tokenizer.source
    assert child.corpus().fingerprint != parent.corpus().fingerprint
    assert parent.weights().read_bytes() == before
    with pytest.raises(UserError, match="has d_model=32, which cannot change"):
        train(new_run(init="parent", d_model=64, steps=1))
    shutil.rmtree(parent.path)
    assert train(child, steps=1).status().step == 3
