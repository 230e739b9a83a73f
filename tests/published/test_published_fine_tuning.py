import shutil

import numpy as np
import pytest

import engine
from engine.corpus import load_corpus
from engine.export import export
from engine.runs.history import HistoryReader
from engine.training.validation import Validator

QUICK = {"langs": "en-es", "threads": 1, "device": "cpu", "dev_pairs": 4, "evaluate": "end"}


@pytest.fixture
def pairs_file(tmp_path):
    pairs = [*load_corpus("demo").pairs[:300], ("The cat 猫.", "El gato Ж."), ("A 猫.", "Un gato.")]
    folder = tmp_path / "pairs"
    folder.mkdir()
    for name, some in (("dev", pairs[:10]), ("train", pairs[10:])):
        (folder / f"{name}.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in some), "utf-8")
    return folder


@pytest.mark.parametrize("family", ["opus", "nllb", "flan"])
def test_a_fine_tune_learns_stands_alone_and_resumes_exactly(
    published, pairs_file, tmp_path, family
):
    folder = shutil.copytree(published(family), tmp_path / "model")
    recipe = QUICK | {"init": str(folder), "schedule": "constant", "lr": 1e-2, "warmup": 1}
    recipe |= {"dropout": 0.1, "batch_tokens": 300, "precision": "fp32"}
    straight, run = (engine.train(pairs_file, steps=steps, **recipe) for steps in (12, 6))
    shutil.rmtree(folder)

    losses = HistoryReader(engine.resume(run, steps=6)).read().loss
    assert np.array_equal(losses, HistoryReader(straight).read().loss)
    assert losses[-1] < losses[0] - 0.5
    assert run.settings()["optimizer"] == "adam"
    translator = engine.load(run)
    shared = engine.load(export(run, "model", tmp_path / "shared.safetensors"))
    assert shared.tokenizer == translator.tokenizer
    assert translator.translate("A book.").text


def test_characters_that_the_vocabulary_lacks_are_counted_before_training(published, pairs_file):
    notes = []
    engine.resolve(QUICK | {"data": pairs_file, "init": str(published("t5"))}, on_note=notes.append)
    [sources], [targets] = ([note for note in notes if verb in note] for verb in ("read", "write"))
    assert "猫 (2)" in sources and "Ж (1)" in targets and "猫" not in targets


def test_a_fine_tune_that_only_does_harm_keeps_the_starting_model(
    published, pairs_file, monkeypatch
):
    scores = iter([30.0, 29.0])
    monkeypatch.setattr(Validator, "score", lambda _: {"dev_loss": 1.0, "dev_bleu": next(scores)})
    run = engine.train(pairs_file, init=str(published("t5")), steps=3, lr=0.01, **QUICK)
    assert "No evaluation beat the starting model" in run.status().message
    kept, original = (engine.load(each).translate("A book.") for each in (run, published("t5")))
    assert kept == original
