"""A model knows what it and its parents were trained on, and no score hides it."""

import json
import os
import shutil
from pathlib import Path

import pytest
import sacrebleu
from msgspec.structs import replace

from engine.corpus import load_corpus
from engine.progress import silent
from engine.runs import Run, locks
from engine.runs.lineage import seen_by, seen_by_run
from engine.runs.registry import find_weights
from engine.runs.writer import RunWriter
from engine.system.files import write_json
from engine.training.plan import plan_for_run

SAVED = Path(__file__).parents[1] / "stored" / "format-1"


def write(path, pairs):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{s}\t{t}\n" for s, t in [("en", "es"), *pairs]), encoding="utf-8")
    return path


def cats(numbers):
    return [(f"cat {n}.", f"gato {n}.") for n in numbers]


@pytest.fixture
def evaluate(attentui):
    return lambda *more: attentui("evaluate", "--beam", 1, "--samples", 999, "--json", *more)


def scored(result):
    return [(sample["source"], sample["reference"]) for sample in result.json["samples"]]


def test_a_given_test_set_is_scored_whole_with_the_unseen_part_beside_it(
    attentui, evaluate, model, tmp_path
):
    demo = load_corpus("demo")
    old = [(source.upper() + "!", target) for source, target in demo.train[:7]]
    data = write(tmp_path / "given" / "test.tsv", [*old, *demo.test[:12]]).parent
    found = evaluate("--model", model, "--data", data).json
    rest = found["samples"][7:]
    wanted = sacrebleu.corpus_bleu(
        [s["translation"] for s in rest], [[s["reference"] for s in rest]]
    )
    assert (found["pairs"], found["seen"]) == (19, 7)
    assert found["bleu"] != found["bleu_unseen"] == pytest.approx(wanted.score)
    report = attentui("evaluate", "--model", model, "--data", data).out
    assert "on the 12 unseen pairs; it trained on 7" in report


def test_a_chain_of_fine_tunes_holds_out_only_unseen_pairs_and_keeps_its_split(
    attentui, train, evaluate, runs_dir, tmp_path
):
    train("--name", "a", "--data", write(tmp_path / "a.tsv", cats(range(100))))
    train("--name", "b", "--init", "a", "--data", write(tmp_path / "b.tsv", cats(range(100, 200))))
    everything = write(tmp_path / "c.tsv", cats(range(300)))
    before = scored(evaluate("--model", "b", "--data", everything))
    train("--name", "c", "--init", "b", "--data", everything)
    trained = {p for name in "ab" for p in load_corpus(str(tmp_path / f"{name}.tsv")).train}
    compared = scored(evaluate("--model", "a", "--model", "b", "--data", everything))
    attentui("delete", "a")
    attentui("delete", "b")
    assert attentui("resume", "c", "--steps", 1).code == 0

    run = Run(runs_dir / "c")
    with os.fdopen(locks.acquire(run.worker_lock)) as lock:
        plan, corpus = plan_for_run(RunWriter(run, lock.fileno()), silent)
    dev, test = plan.corpus().dev_sets()[0].pairs, scored(evaluate("--model", "c"))
    assert dev == corpus.dev_sets()[0].pairs == scored(evaluate("--model", "c", "--split", "dev"))
    assert test == before == compared != load_corpus(str(everything)).test
    assert dev and test and not trained & {*dev, *test}
    assert len(corpus.dataset(plan.tokenizer, 256)) == 300 - len(dev) - len(test)
    assert (
        evaluate("--model", "c", "--data", tmp_path / "a.tsv", "--split", "all").json["seen"] >= 85
    )


def test_a_corpus_that_was_all_trained_on_has_no_split_to_score(
    attentui, train, evaluate, tmp_path
):
    write(tmp_path / "given" / "dev.tsv", cats([99]))
    data = write(tmp_path / "given" / "train.tsv", cats(range(40)))
    train("--name", "a", "--data", data.parent)
    assert "--split all" in evaluate("--model", "a", "--data", data).refusal
    found = evaluate("--model", "a", "--data", data, "--split", "all").json
    assert (found["seen"], found["bleu_unseen"]) == (40, None)
    result = train("--init", "a", "--data", data)
    assert result.code == 0
    assert "no dev split" in result.err


def test_an_export_knows_nothing_and_its_child_only_a_part(
    attentui, train, evaluate, pairs_file, tmp_path
):
    train("--name", "a")
    attentui("export", "a", "--format", "model", "--out", tmp_path / "a.safetensors")
    everything = "--data", pairs_file, "--split", "all"
    result = evaluate("--model", tmp_path / "a.safetensors", *everything)
    assert (result.json["seen"], result.json["bleu_unseen"]) == (None, None)
    assert "may have seen" in result.err
    assert "may have seen" in train("--name", "b", "--init", tmp_path / "a.safetensors").err
    result = evaluate("--model", "b", *everything)
    count = len(load_corpus(str(pairs_file)).train)
    assert (result.json["seen"], result.json["seen_at_least"]) == (None, count)
    assert f"at least {count}" in result.err


def test_a_released_run_is_worked_out_from_its_corpus_while_that_is_unchanged(tmp_path):
    saved = shutil.copytree(SAVED, tmp_path / "saved")
    run, data = Run(saved / "finished"), saved / "pairs.tsv"
    run.config_file.write_text(json.dumps(run.settings() | {"data": str(data)}))
    seen = seen_by_run(run)
    corpus = load_corpus(str(data))
    assert seen.complete
    assert seen.contains(source for source, _ in corpus.train).sum() == 128
    assert not seen.contains(source for source, _ in corpus.test).any()
    data.write_bytes(data.read_bytes() + b"More.\tMas.\n")
    assert not seen_by_run(run).complete


def test_a_released_run_did_train_on_the_pairs_that_are_now_left_out(train, runs_dir, tmp_path):
    write(tmp_path / "given" / "train.tsv", cats(range(40)))
    data = write(tmp_path / "given" / "dev.tsv", cats(range(35, 45))).parent
    assert "Left out 5 lines of train.tsv also found in" in train("--name", "a", "--data", data).err
    run, dev = Run(runs_dir / "a"), [source for source, _ in cats(range(35, 45))]
    assert seen_by_run(run).contains(dev).sum() == 0
    run.seen_file.unlink()
    size = sum(len(target.encode()) for _, target in cats(range(40)))
    write_json(run.corpus_file, replace(run.corpus(), train_pairs=40, target_bytes=size))
    assert seen_by_run(run).contains(dev).sum() == 5


def test_a_resumed_run_is_told_when_an_upgrade_leaves_more_pairs_out(
    attentui, train, tmp_path, monkeypatch
):
    write(tmp_path / "given" / "train.tsv", cats(range(40)))
    data = write(tmp_path / "given" / "dev.tsv", cats(range(35, 45))).parent
    with monkeypatch.context() as before:
        before.setenv("ATTENTUI_CACHE", str(tmp_path / "old cache"))
        before.setattr("engine.corpus.filtering.sentence_key", lambda _: object())  # no two alike
        assert "40 pairs" in train("--name", "a", "--data", data).out
    result = attentui("resume", "a", "--steps", 1)
    assert "35 pairs" in result.out
    assert "Left out 5 lines" in result.err and "tokens" not in result.err


def test_a_damaged_record_is_named(evaluate, own_run):
    own_run.seen_file.write_bytes(own_run.seen_file.read_bytes()[:-40])
    assert "seen.npz is damaged" in evaluate("--model", "mine").refusal


def test_the_bundled_model_has_a_small_record_of_its_training_split(corpora):
    weights = find_weights("pretrained")
    assert weights.with_name("seen.npz").stat().st_size < 2_000_000
    split, seen = load_corpus(str(corpora / "tatoeba-split"), "en-es"), seen_by(weights)
    assert seen.complete
    assert seen.contains(sentence for pair in split.train for sentence in pair).mean() > 0.96
    drawn = load_corpus(str(corpora / "spa-eng.zip"), "en-es")
    held_out = [*split.dev, *split.test, *drawn.dev, *drawn.test]
    assert not seen.contains(sentence for pair in held_out for sentence in pair).any()
