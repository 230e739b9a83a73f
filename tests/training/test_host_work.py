"""What goes on beside a step: batches made ahead, files written, and memory that runs out."""

import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest
import torch
from torch.testing import assert_close

import engine
from engine.decoding import torch_backend
from engine.errors import UserError
from engine.fast.prefetch import Prefetcher
from engine.model.file import ModelFile
from engine.runs import Run
from engine.runs.history import HistoryReader
from engine.training import checkpointing
from engine.training.distributed import DistributedContext
from engine.training.loader import Loader
from engine.training.plan import make_plan
from engine.training.ranks import RankInfo
from engine.training.step import TrainStep

RECIPE = {"preset": "tiny", "device": "cpu", "precision": "fp32", "threads": 1, "dev_pairs": 4}
RECIPE |= {"batch_tokens": 200, "max_length": 24, "word_alignment_start": False}
forking = pytest.mark.skipif(sys.platform != "linux", reason="helpers are forked")


def made_by(step, parts):
    return os.getpid(), step, parts


@forking
def test_helpers_make_the_batches_that_the_step_would_have_made():
    settings = {"steps": 9, "augment": True, "word_dropout": 0.1, "sampled_negatives": 50}
    plan, corpus = make_plan(RECIPE | settings)
    dataset = corpus.dataset(plan.tokenizer, plan.config.data.max_length)
    loader = Loader(plan.new_model(dataset), dataset, plan.config, DistributedContext(RankInfo()))
    ahead = Prefetcher(lambda *request: (os.getpid(), loader.load(*request)), helpers=2)
    for request in [(7, 1), (8, 1), (9, 1), (9, 2), (10, 2), (3, 2)]:
        maker, data = ahead(*request)
        assert maker != os.getpid()
        assert_close(data, loader.load(*request), rtol=0, atol=0)


@forking
def test_when_a_helper_is_lost_the_step_does_its_work_and_none_is_left():
    ahead = Prefetcher(made_by, helpers=2)
    helpers = [psutil.Process(ahead(step, 1)[0]) for step in (1, 2)]
    helpers[0].kill()
    made = [ahead(step, 1) for step in range(3, 8)]
    assert [each[1] for each in made] == [3, 4, 5, 6, 7] and made[-1][0] == os.getpid()
    assert not any(helper.is_running() for helper in helpers)


@forking
def test_helpers_hold_none_of_the_workers_files_and_die_when_it_is_killed(tmp_path):
    program = """if True:
        import os, sys
        from engine.fast.prefetch import Prefetcher
        lock = open(sys.argv[1], "w")
        ahead = Prefetcher(lambda *_: os.getpid(), helpers=3)
        print(*(ahead(step, 1) for step in range(3)), flush=True)
        input()"""
    command = [sys.executable, "-c", program, tmp_path / "lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        helpers = [psutil.Process(int(pid)) for pid in worker.stdout.readline().split()]
        held = [file.path for helper in helpers for file in helper.open_files()]
        worker.send_signal(signal.SIGKILL)
    assert len(helpers) == 3 and str(tmp_path / "lock") not in held
    for _ in range(300):
        helpers = [h for h in psutil.wait_procs(helpers, 0.1)[1] if not has_ended(h)]
    assert not helpers


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_large_model_trains_on_while_the_weights_of_one_step_are_written(monkeypatch):
    monkeypatch.setattr(checkpointing, "_LARGE_MODEL", 0)
    step, save, at_step_5 = TrainStep.__call__, ModelFile.save, threading.Event()
    weights, saved = {}, {}

    def watched_step(train_step, number, *arguments, **options):
        result = step(train_step, number, *arguments, **options)
        weights[number] = train_step.model.encoder_norm.weight.clone()
        if number == 5:
            at_step_5.set()
        return result

    def slow_save(file, path, durable):
        assert at_step_5.wait(60)
        save(file, path, durable)
        saved[file.metadata.step] = ModelFile.load(path).tensors["encoder_norm.weight"]

    monkeypatch.setattr(TrainStep, "__call__", watched_step)
    monkeypatch.setattr(ModelFile, "save", slow_save)
    run = engine.train(steps=6, checkpoint_seconds=1e-9, evaluate="end", **RECIPE)
    assert {1, 6} <= saved.keys() and not {2, 3, 4} & saved.keys()
    assert all(saved[number].equal(weights[number]) for number in saved)
    assert ModelFile.load(run.weights_file("last")).metadata.step == 6
    assert not run.weights_file("live").exists()


def test_a_write_that_fails_in_the_background_ends_the_run_with_its_cause(monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpointing, "_LARGE_MODEL", 0)
    monkeypatch.setattr(ModelFile, "save", full)
    with pytest.raises(UserError, match="No space left"):
        engine.train(steps=10**6, checkpoint_seconds=1e-9, **RECIPE)


@pytest.mark.parametrize(("asked", "steps"), [(None, [10, 20]), (5, [5, 10, 15, 20])])
def test_a_large_model_is_saved_less_often_unless_an_interval_is_set(monkeypatch, asked, steps):
    """A step takes a second here, and the checkpoint is 9.5 seconds' worth of writing."""
    settings = RECIPE | {"evaluate": "end", "checkpoint_seconds": asked}
    tensors = ModelFile.load(engine.train(steps=1, **settings).weights_file("last"), True).tensors
    clock, saved, step, save = [0], [], TrainStep.__call__, checkpointing.Checkpointer.save
    changes = {
        "_SAVE_SECONDS": 1,
        "_BYTES_A_SECOND": sum(tensor.nbytes for tensor in tensors.values()) / 9.5,
        "time": SimpleNamespace(monotonic=lambda: clock[-1]),
    }
    for name, value in changes.items():
        monkeypatch.setattr(checkpointing, name, value)
    monkeypatch.setattr(TrainStep, "__call__", lambda *a, **k: clock.append(a[1]) or step(*a, **k))
    monkeypatch.setattr(
        checkpointing.Checkpointer, "save", lambda c: saved.append(clock[-1]) or save(c)
    )
    engine.train(steps=20, **settings)
    assert saved == steps


def limit_search(monkeypatch, most_sentences):
    search = torch_backend.beam_search

    def hungry(model, sources, *arguments, **options):
        if len(sources) > most_sentences:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return search(model, sources, *arguments, **options)

    monkeypatch.setattr(torch_backend, "beam_search", hungry)


def test_a_search_that_does_not_fit_in_memory_is_split(monkeypatch):
    sentences = [f"I have {number} dogs." for number in range(2, 9)]
    whole = [each.text for each in engine.load().translate_many(sentences)]
    limit_search(monkeypatch, 2)
    assert [each.text for each in engine.load().translate_many(sentences)] == whole
    limit_search(monkeypatch, 0)
    with pytest.raises(UserError, match="Out of memory"):
        engine.load().translate("I eat.")


def test_a_run_that_is_out_of_memory_in_an_evaluation_saves_before_it_fails(monkeypatch, runs_dir):
    with monkeypatch.context() as patch:
        limit_search(patch, 0)
        patch.setattr("engine.training.timeline._SPARSE_STEPS", ())  # the pins would search sooner
        with pytest.raises(UserError, match=r"Out of memory\. Step 4 is saved"):
            engine.train(name="full", steps=6, evaluate_steps=4, **RECIPE)
    run = engine.resume(Run(runs_dir / "full"))
    unbroken = engine.train(steps=6, evaluate_steps=4, **RECIPE)
    assert HistoryReader(run).read().loss.tolist() == HistoryReader(unbroken).read().loss.tolist()
