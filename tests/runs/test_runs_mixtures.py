"""Several corpora in one run, their dev curves, and early stopping."""

import numpy as np
import pytest
from run_helpers import metrics, new_run, train, write_corpus

from engine.batching.dataset import Dataset, Side
from engine.batching.order import BatchOrder
from engine.config.schema import TrainingConfig
from engine.corpus import load_corpus
from engine.corpus.seen import SeenSentences
from engine.errors import UserError
from engine.runs.history import HistoryReader
from engine.training.plan import make_plan


@pytest.fixture
def two(tmp_path):
    """They draw on so few words that they share many sentences."""
    return [write_corpus(tmp_path / f"{name}.tsv", seed, 300) for seed, name in enumerate("ab")]


def evaluated(run):
    return [record for record in metrics(run) if "dev_bleu" in record]


def test_weights_are_shares_of_the_tokens_and_every_pair_gets_its_turn():
    lengths = np.r_[np.full(50, 20), np.full(4000, 5)]
    side = Side(np.zeros(lengths.sum(), np.int32), lengths)
    order = BatchOrder(
        Dataset(side, side, mixture=[(50, 3), (4000, 1)]), TrainingConfig(batch_tokens=500)
    )
    dealt = np.concatenate([order.pairs(1 + step) for step in range(4 * order.steps_per_epoch)])
    assert lengths[dealt[dealt < 50]].sum() / lengths[dealt].sum() == pytest.approx(0.75, abs=0.01)
    assert len(set(dealt)) == len(lengths)


def test_each_corpus_has_a_curve_and_none_is_trained_on_anothers_held_out_pairs(two):
    run = train(new_run(data=two, weights="3,1", steps=6, evaluate_steps=2))
    assert [record["step"] for record in evaluated(run)] == [2, 4, 6]
    last = evaluated(run)[-1]
    assert list(last["dev_sets"]) == HistoryReader(run).read().dev_sets == ["a.tsv", "b.tsv"]
    losses = [score["loss"] for score in last["dev_sets"].values()]
    assert last["dev_loss"] == pytest.approx(np.mean(losses))
    seen = SeenSentences.load(run.seen_file)
    for corpus in (load_corpus(str(path)) for path in two):
        assert not seen.contains(source for source, _ in [*corpus.dev, *corpus.test]).any()
    assert train(run, steps=1).status().step == 7


def test_a_dev_file_decides_and_is_never_trained_on(two):
    run = train(new_run(data=two[0], dev=two[1], steps=2))
    (record,) = evaluated(run)
    assert record["dev_loss"] == record["dev_sets"]["b.tsv"]["loss"]
    sources = [source for source, _ in load_corpus(str(two[1])).pairs]
    assert not SeenSentences.load(run.seen_file).contains(sources).any()


def test_a_fine_tune_is_scored_before_its_first_step_and_on_its_parents_dev_pairs(two):
    parent = train(new_run("parent", data=two[0], steps=3))
    first, last = evaluated(train(new_run(data=two[1], init="parent", steps=2)))
    assert (first["step"], last["step"]) == (0, 2)
    before = first["dev_sets"]["a.tsv (before)"]
    assert before["loss"] == pytest.approx(evaluated(parent)[-1]["dev_loss"], rel=1e-5)
    assert last["dev_loss"] == last["dev_sets"]["b.tsv"]["loss"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"weights": "1"}, "one weight for each"), ({"weights": "1,0"}, "weights cannot be")],
)
def test_bad_weights_are_refused(two, settings, message):
    with pytest.raises(UserError, match=message):
        new_run(data=two, **settings)


def test_a_corpus_named_twice_and_opposite_directions_are_refused(tmp_path, two):
    with pytest.raises(UserError, match="twice"):
        new_run(data=[two[0], two[0]])
    for path, header in zip(two, ("English\tFrench\n", "English\tItalian\n"), strict=True):
        path.write_text(header + path.read_text())
    with pytest.raises(UserError, match=r"a\.tsv is en-fr and b\.tsv is en-it"):
        make_plan({"data": list(map(str, two))})


def test_a_run_that_stops_improving_anneals_ends_and_says_why(tmp_path):
    unrelated = tmp_path / "dev.tsv"
    unrelated.write_text("a quick zebra\tla cebra veloz\nsome jam\tmermelada\n")
    recipe = {"dev": unrelated, "evaluate_steps": 5, "patience": 3, "hold": 0.9}
    run = train(new_run(steps=5000, **recipe))
    status, rates = run.status(), [record["lr"] for record in metrics(run)]
    assert status.state == "finished"
    assert status.step < 500
    assert "had not improved for 3 evaluations" in status.message
    assert rates[-1] < rates[-2] < max(rates)
    assert rates[-1] < max(rates) / 3
    assert evaluated(run)[-1]["step"] == status.step
    assert train(run, steps=2).status().step == status.step + 2


def test_patience_is_on_only_where_the_budget_is_long_for_the_corpus(two):
    def patience(epochs):
        return make_plan({"data": str(two[0]), "epochs": epochs})[0].config.training.patience

    assert (patience(3), patience(100)) == (0, 10)
