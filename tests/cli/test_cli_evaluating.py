"""evaluate."""

import pytest
import sacrebleu

import engine
from engine.corpus import load_corpus


def test_evaluate_scores_the_models_own_test_split_as_sacrebleu_does(attentui, model):
    pairs = load_corpus("demo").test
    outputs = [t.text for t in engine.load(model).translate_many([s for s, _ in pairs], beam=1)]
    found = attentui("evaluate", "--model", model, "--beam", 1, "--json").json
    assert found["bleu"] == pytest.approx(
        sacrebleu.corpus_bleu(outputs, [[t for _, t in pairs]]).score
    )
    assert (found["synthetic"], found["pairs"]) == (True, len(pairs))
    assert {"chrf", "loss", "signature", "samples", "worst"} <= found.keys()


def test_evaluate_compares_two_models_and_calls_the_demo_synthetic(attentui, train, model):
    train("--name", "raw")
    short = "--beam", 1, "--max-words", 4, "--split", "valid"
    report = attentui("evaluate", "--model", model, "--model", "raw", *short).out
    for part in (f"{model} leads by", ": significant", "is synthetic", "Worst", "at most 4 words"):
        assert part in report


def test_other_data_is_read_in_the_models_direction(attentui, model, tmp_path):
    [translation] = attentui("translate", "--model", model, "I want the red car today.").lines
    (tmp_path / "test.es").write_text(translation.upper().strip(".") + " !\n")
    (tmp_path / "test.en").write_text("I want the red car today.\n")
    command = "evaluate", "--model", model, "--data", tmp_path, "--json"
    assert attentui(*command).json["chrf"] < 50
    assert attentui(*command, "--loose").json["chrf"] == 100
    assert "translates en-es" in attentui(*command, "--langs", "es-en").err


def test_evaluate_says_when_the_models_corpus_has_changed_or_gone(
    attentui, train, pairs_file, tmp_path
):
    corpus = tmp_path / "pairs.tsv"
    corpus.write_bytes(pairs_file.read_bytes())
    train("--name", "a", "--data", corpus)
    corpus.write_bytes(pairs_file.read_bytes() + b"five.\tcinco.\n")
    assert "has changed" in attentui("evaluate", "--model", "a", "--beam", 1).err
    corpus.unlink()
    assert "--data" in attentui("evaluate", "--model", "a").refusal
