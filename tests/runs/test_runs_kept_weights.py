"""The weights that a run keeps, and translates with, can be trusted."""

import itertools
import shutil
import signal
from functools import partial

import pytest
from run_helpers import (
    ENDLESS,
    EVERY_STEP,
    exit_code,
    metrics,
    new_run,
    signal_at,
    spawn,
    train,
)

import engine
from engine.errors import UserError
from engine.model.file import ModelFile
from engine.training.validation import Validator


def script_scores(monkeypatch, scores):
    """Each evaluation gives the next (loss, BLEU)."""
    given = ({"dev_loss": loss, "dev_bleu": bleu} for loss, bleu in scores)
    monkeypatch.setattr(Validator, "score", lambda _: next(given))


def best(run):
    return ModelFile.load(run.weights_file("best")).metadata


@pytest.mark.parametrize(("keep_best", "winner"), [("bleu", 1), ("loss", 0)])
def test_one_score_decides_the_best_across_a_resume_too(monkeypatch, keep_best, winner):
    script_scores(monkeypatch, [(3.94, 11.7), (4.02, 12.7), (4.0, 11.0), (3.99, 12.0)])
    run = train(train(new_run(epochs=3, evaluate="epoch", keep_best=keep_best)), epochs=1)
    scored = [record for record in metrics(run) if "dev_bleu" in record]
    assert len(scored) == 4
    assert best(run).step == scored[winner]["step"]
    assert run.status().best_dev_bleu == best(run).dev_bleu == scored[winner]["dev_bleu"]


def test_best_weights_that_are_newer_than_the_checkpoint_still_have_to_be_beaten(monkeypatch):
    run = new_run(steps=30, evaluate="epoch")
    exit_code(spawn(train, run, partial(kill_at_second_best, run)))
    kept = best(run)
    assert kept.step > ModelFile.load(run.weights_file("last")).metadata.step
    script_scores(monkeypatch, itertools.repeat((kept.dev_loss + 1e-3, kept.dev_bleu)))
    assert best(train(run)).step == kept.step
    assert run.status().best_dev_loss == kept.dev_loss


def kill_at_second_best(run, status):
    saved = run.weights_file("best").exists()
    if saved and best(run).step > ModelFile.load(run.weights_file("last")).metadata.step:
        signal_at(status.step, signal.SIGKILL, status)


@pytest.mark.parametrize(("bleu_at_the_stop", "step"), [(9.3, 4), (12.0, 7)])
def test_a_stopped_run_translates_with_its_best(monkeypatch, bleu_at_the_stop, step):
    script_scores(monkeypatch, [(4.0, 11.1), (4.0, bleu_at_the_stop)])
    run = train(new_run(steps=4, evaluate="end", checkpoint_seconds=EVERY_STEP))
    train(run, lambda status: status.step == 7 and run.leave_request("stop"), steps=ENDLESS)
    assert (run.status().state, run.status().step) == ("stopped", 7)
    assert best(run).step == step


def test_a_huge_but_finite_loss_is_divergence():
    run = new_run(steps=60, lr=100, muon_lr=100)
    with pytest.raises(UserError, match="diverged"):
        train(run)
    assert run.status().state == "failed" and not run.weights_file("best").exists()


@pytest.mark.parametrize("when", ["Learning the vocabulary", "Building the model", 3])
def test_a_worker_that_has_lost_its_folder_writes_nothing(monkeypatch, tmp_path, when):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    old, files = new_run("same", steps=9, checkpoint_seconds=EVERY_STEP), {}

    def replace_the_run(status):
        if when in (status.message, status.step) and not files:
            shutil.rmtree(old.path)
            files.update((path, path.read_bytes()) for path in new_run("same").path.iterdir())

    with pytest.raises(UserError, match="was removed or moved"):
        train(old, replace_the_run)
    assert {path: path.read_bytes() for path in old.path.iterdir()} == files


@pytest.mark.parametrize("spoil", [dict.popitem, lambda t: t.update({min(t): t[min(t)][:1]})])
def test_a_file_that_lacks_a_tensor_is_named_as_damaged(tmp_path, spoil):
    file = ModelFile.load(train(new_run(steps=1)).weights())
    spoil(file.tensors)
    file.save(tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        engine.load(tmp_path / "model.safetensors")
