"""Runs and models that released versions saved must open for ever. Never remake these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.analysis.eval_sets import check_own_corpus, own_corpora
from engine.export import export
from engine.fast.pooled_dropout import PooledDropout
from engine.model.file import ModelFile
from engine.runs.history import HistoryReader

SAVED = Path(__file__).with_name("format-1")
EXPECTED = json.loads((SAVED / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(SAVED, tmp_path / "saved")


def translations(model):
    return [each.text for each in engine.load(model).translate_many(EXPECTED["sources"], beam=1)]


@pytest.mark.parametrize("name", EXPECTED["translations"])
def test_a_saved_model_translates_as_it_did(saved, name):
    model = saved / name / "last.safetensors" if name == "stopped" else saved / name
    assert translations(model) == EXPECTED["translations"][name]
    again = export(model, "model", saved / "again.safetensors")
    assert translations(again) == EXPECTED["translations"][name]


def test_a_stopped_run_resumes_with_the_losses_that_its_release_gave(saved, monkeypatch):
    """Without dropout, whose masks depend on how a batch is laid out in rows."""
    monkeypatch.setattr(PooledDropout, "forward", lambda _, x: x)
    run = engine.resume(saved / "stopped", data=str(saved / "pairs.tsv"))
    losses = HistoryReader(run).read().loss
    assert len(losses) == 300
    wanted = [0.1929851, 0.1872076, 0.1964975, 0.2068533, 0.1997589]  # from the release itself
    wanted += [0.1935321, 0.2006761, 0.2124225, 0.19521, 0.2102925]
    np.testing.assert_allclose(losses[EXPECTED["stopped_at"] :][:10], wanted, rtol=2e-3)


@pytest.mark.parametrize(("name", "steps"), [("finished", 300), ("words", 200)])
def test_a_finished_run_trains_on(saved, name, steps):
    run = engine.resume(saved / name, data=str(saved / "pairs.tsv"), steps=5)
    losses = HistoryReader(run).read().loss
    assert len(losses) == steps + 5
    assert losses[-5:].mean() < 1.3 * losses[-25:-5].mean()


def test_an_export_can_be_fine_tuned(saved):
    run = engine.train(saved / "pairs.tsv", init=str(saved / "export.safetensors"), steps=3)
    assert HistoryReader(run).read().loss[0] < 1.5


def test_a_stopped_run_of_the_demo_resumes_on_the_grammar_that_it_began_on(tmp_path):
    saved = shutil.copytree(SAVED.with_name("format-1-demo"), tmp_path / "saved")
    expected = json.loads((saved / "expected.json").read_text(encoding="utf-8"))
    run = engine.resume(saved / "stopped")
    losses = HistoryReader(run).read().loss[expected["stopped_at"] :]
    np.testing.assert_allclose(losses[:10], expected["losses_after_resume"], rtol=2e-3)
    assert engine.resume(run.path, data="demo", steps=1).status().step == 121


def test_a_model_of_the_demo_is_scored_on_the_grammar_that_it_learned():
    model = ModelFile.load(SAVED.with_name("format-1-demo") / "stopped/last.safetensors").metadata
    [corpus] = own_corpora(model)
    assert not check_own_corpus("stopped", model, corpus.data)
