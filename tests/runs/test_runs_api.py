"""Mistakes made from Python are put right as easily as those on the command line."""

import pytest
from run_helpers import RECIPE, write_corpus

import engine


def test_a_call_that_fails_on_its_corpus_can_be_repeated_under_the_same_name(tmp_path):
    data = tmp_path / "pairs.tsv"
    data.write_text("one\ntwo\n")
    with pytest.raises(engine.UserError, match="only one column"):
        engine.train(data, name="mine", steps=1, **RECIPE)
    run = engine.train(write_corpus(data), name="mine", steps=1, **RECIPE)
    assert run.status().state == "finished"


def test_a_device_that_torch_does_not_know_is_a_users_mistake():
    with pytest.raises(engine.UserError, match="device"):
        engine.load(device="gpu")
