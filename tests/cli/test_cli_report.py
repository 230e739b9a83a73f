"""report."""

import csv
import json
import shlex
import shutil
from pathlib import Path
from statistics import fmean, stdev
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from sacrebleu import BLEU, CHRF
from sacrebleu.significance import PairedTest

import engine
from engine.analysis.evaluation import compare
from engine.analysis.scoring import Scorer
from engine.analysis.significance import against_first, holm, t_test
from engine.corpus import load_corpus
from engine.runs import Run, create_run

QUICK = "--beam", 1, "--threads", 1


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report(attentui):
    def call(*arguments):
        result = attentui("report", *arguments, "--out", "out", *QUICK)
        assert result.code == 0, result.err
        with Path("out/results.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file)), Path("out/report.md").read_text("utf-8")

    return call


@pytest.fixture
def few_pairs():
    pairs = load_corpus("demo").test[:40]
    Path("test.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in pairs), encoding="utf-8")
    return "--data", "test.tsv"


@pytest.fixture
def copy_of(trained, runs_dir):
    """A trained run under another name, as if it had been given these settings."""

    def copy(name, of="preln", **settings):
        run = Run(shutil.copytree(trained(of).path, runs_dir / name))
        manifest = json.loads(run.manifest_file.read_text())
        manifest["settings"] |= settings
        run.manifest_file.write_text(json.dumps(manifest))
        run.config_file.write_text(json.dumps(run.settings() | settings))
        return run

    return copy


def words_of(svg):
    texts = ElementTree.parse(Path("out", svg)).iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in texts]


def test_loose_runs_are_grouped_by_what_differs_and_scored_as_evaluate_does(
    attentui, report, copy_of, few_pairs
):
    copy_of("a", lr=0.5, seed=1), copy_of("b", "fg", arch="preln", warmup=20, lr=0.5, seed=2)
    copy_of("c", lr=0.25, seed=1, threads=7)
    rows, text = report("a", "c", "b", *few_pairs)
    assert [(row["run"], row["lr"], row["seed"]) for row in rows] == [
        ("a", "0.5", "1"),
        ("b", "0.5", "2"),
        ("c", "0.25", "1"),
    ]
    assert "threads" not in rows[0]
    found = attentui("evaluate", "--model=a", "--model=b", *few_pairs, *QUICK, "--json").json
    scores = [each["bleu"] for each in found["models"]]
    assert found["pairs"] == 40
    assert [float(row["test_bleu"]) for row in rows[:2]] == pytest.approx(scores, abs=1e-5)
    assert f"| lr=0.5 | 2 finished | {fmean(scores):.2f} ± {stdev(scores):.2f} |" in text
    assert "is not significant" in text
    assert {"lr=0.5", "lr=0.25", "Step", "Dev BLEU (greedy)"} <= set(words_of("curves.svg"))


def test_runs_are_scored_again_only_when_their_weights_or_pairs_change(
    report, copy_of, few_pairs, trained, monkeypatch
):
    from tui.cli import report as command

    opened, open_model = [], command.open_model

    def counting(file, *rest):
        opened.append(Path(file).parent.name)
        return open_model(file, *rest)

    monkeypatch.setattr(command, "open_model", counting)
    monkeypatch.setattr("engine.export.report.figures.figures", lambda _: {})
    _, b = copy_of("a"), copy_of("b")
    first = report("a", "b", *few_pairs)
    assert report("a", "b", *few_pairs) == first
    assert opened == ["a", "b"]
    assert "One seed each cannot show" in first[1]
    shutil.copy(trained("fg").weights(), b.weights())
    assert report("a", "b", *few_pairs)[0][1]["test_bleu"] != first[0][1]["test_bleu"]
    assert opened[2:] == ["b"]
    Path("test.tsv").write_text(Path("test.tsv").read_text().replace("a ", "o ", 1))
    report("a", "b", *few_pairs)
    assert opened[3:] == ["a", "b"]


def test_runs_that_did_not_finish_appear_as_such(report, train, copy_of, few_pairs):
    copy_of("good", dropout=0.0)
    stopped = copy_of("stopped", dropout=0.0, seed=2)
    stopped.write_status(replace(stopped.status(), state="stopped"))
    copy_of("damaged", dropout=0.1).weights().write_bytes(b"nothing")
    train("--name", "wild", "--set", "lr=1e6", "--steps", 40)
    create_run({"dropout": 0.3}, "unborn")
    rows, text = report("wild", "good", "stopped", "damaged", "unborn", *few_pairs)
    assert {row["run"]: (row["state"], bool(row["test_bleu"])) for row in rows} == {
        "wild": ("diverged", False),
        "good": ("finished", True),
        "stopped": ("stopped", True),
        "damaged": ("finished", False),
        "unborn": ("dead", False),
    }
    assert f"1 finished, 1 stopped | {float(rows[1]['test_bleu']):.2f} |" in text
    assert "is damaged" in text and "The first arm has no score" in text
    rows, text = report("unborn")
    assert "nothing to compare" in text
    assert sorted(path.name for path in Path("out").glob("[!.]*.svg")) == ["curves.svg"]


def test_users_text_stays_text(report, train):
    name = "=1+1|<b>`*_$x^$&[a](b)```"
    pairs = [(f"$x$ <i> a|b `c` {n}", f"我有 שלום &amp; *$\\frac$* <s> {n}") for n in range(60)]
    Path("@<u>.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in pairs), encoding="utf-8")
    train("--name", name, "--data", "@<u>.tsv")
    [row], text = report(name)
    assert (row["run"], row["test_set"]) == (f"'{name}", "'@<u>.tsv")
    assert name in words_of("curves.svg")
    assert any("$" in word for word in words_of("attention-1.svg"))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert not {"html_inline", "em_open", "strong_open"} & {child.type for child in inline}
    shown = {child.content for child in inline}
    assert name in shown and shown & {s for s, _ in pairs} and shown & {t for _, t in pairs}
    [commands] = [token.content for token in tokens if token.type == "fence"]
    assert name in shlex.split(commands)


def test_the_printed_commands_repeat_the_study(attentui, report, train, tmp_path, monkeypatch):
    train("--name", "a", "--set", "bias=true", "--seed", 3)
    [row], text = report("a")
    monkeypatch.setenv("ATTENTUI_RUNS", str(tmp_path / "again"))
    for command in text.split("```sh\n")[1].split("\n```")[0].splitlines():
        assert attentui(*shlex.split(command)[1:]).code == 0
    assert row["test_loss"] in Path("report/results.csv").read_text()


def test_only_an_earlier_reports_own_files_are_replaced(attentui, report):
    create_run({}, "a")
    Path("out").mkdir()
    Path("out/notes.md").write_text("mine")
    Path("out/curves.svg").write_text("mine")
    assert "curves.svg" in attentui("report", "a", "--out", "out").refusal
    assert "not a folder" in attentui("report", "a", "--out", "out/notes.md").refusal
    assert {path.read_text() for path in Path("out").iterdir()} == {"mine"}
    Path("out/curves.svg").unlink()
    report("a")
    Path("out/report.md").write_text("My conclusions.")
    assert "report.md" in attentui("report", "a", "--out", "out").refusal
    assert Path("out/report.md").read_text() == "My conclusions."


def test_a_gap_counts_only_if_it_stands_out_from_both_seeds_and_sentences():
    references = [target for _, target in load_corpus("demo").test[:400]]
    scorer, generator = Scorer([references]), np.random.default_rng(0)

    def arm(*shares_right):
        right = [generator.permutation(400) < 400 * share for share in shares_right]
        return [scorer.score(list(np.where(each, references, "No sé de eso."))) for each in right]

    low, high = arm(0.2, 0.5), arm(0.4, 0.7)
    assert against_first([low[:1], high[:1]])[0].significant
    assert not against_first([low, high])[0].significant
    same, better = against_first([arm(0.3, 0.3, 0.3), arm(0.31, 0.31, 0.31), arm(0.7, 0.72, 0.7)])
    assert better.significant and better.bleu_difference > 0 and not same.significant
    assert against_first([low[:1], low[:1]])[0].p_value == 1


def test_scores_and_p_values_are_those_of_sacrebleu():
    right = [target for _, target in load_corpus("demo").test[:251]]
    references = [right, [line.lower() for line in right]]
    first, second = (["Sí." if i % n == 0 else x for i, x in enumerate(right)] for n in (5, 6))
    ours = list(map(Scorer(references).score, (first, second)))
    systems, metrics = [("first", first), ("second", second)], {"bleu": BLEU()}
    _, theirs = PairedTest(systems, metrics, references, test_type="bs")()
    assert ours[1].bleu == pytest.approx(theirs["BLEU"][1].score)
    assert ours[1].chrf == pytest.approx(CHRF().corpus_score(second, references).score)
    assert 0.01 < compare(*ours).p_value == pytest.approx(theirs["BLEU"][1].p_value)
    assert ours[0].scorer.signature.startswith("nrefs:2|")


def test_p_values_match_the_tables():
    assert t_test([-1, 1], [-1 + 4.303 * 2**0.5, 1 + 4.303 * 2**0.5], 0, 99) == pytest.approx(
        0.05, abs=1e-4
    )
    assert t_test([0], [1.965], 1, 2000) == pytest.approx(0.05, abs=1e-4)
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_a_model_of_several_corpora_is_scored_on_each(attentui, report, runs_dir, pairs_file):
    Path("cats.tsv").write_text("".join(f"cat {n}.\tgato {n}.\n" for n in range(50)))
    quick = {"preset": "tiny", "steps": 3, "threads": 1, "device": "cpu"}
    engine.train([pairs_file, "cats.tsv"], name="a", **quick)
    engine.train(pairs_file, name="b", **quick)
    found = attentui("evaluate", "--model", "a", *QUICK, "--json").json
    assert [each["corpus"] for each in found["corpora"]] == ["numbers.tsv", "cats.tsv"]
    assert found["samples"] == found["corpora"][0]["samples"]
    (a, b), text = report("a", "b")
    assert float(a["test_loss"]) == pytest.approx(found["loss"], abs=1e-5)
    assert (bool(a["test_bleu_cats.tsv"]), bool(b["test_bleu_cats.tsv"])) == (True, False)
    assert "data=numbers.tsv + cats.tsv" in text and "another test set" not in text

    attentui("export", "a", "--format", "csv", "--out", "a.csv")
    last = list(csv.DictReader(Path("a.csv").read_text().splitlines()))[-1]
    wanted = Run(runs_dir / "a").status().dev_sets["cats.tsv"].loss
    assert float(last["dev_loss_cats_tsv"]) == wanted
    assert attentui("export", "a", "--format", "png", "--out", "a.png").code == 0


@pytest.mark.slow
def test_a_sweep_is_reported_in_grid_order_with_its_command(attentui, report, pairs_file):
    grid = "--vary", "lr=0.01,1e6", "--seeds", 2, "--preset", "tiny", "--steps", 30
    attentui("sweep", "--name", "s", *grid, "--data", pairs_file, "--threads", 1, "--plain")
    rows, text = report("s")
    assert [(row["lr"], row["seed"], row["state"], bool(row["test_bleu"])) for row in rows] == [
        ("0.01", "1", "finished", True),
        ("0.01", "2", "finished", True),
        ("1000000", "1", "diverged", False),
        ("1000000", "2", "diverged", False),
    ]
    assert "| lr=1000000 | 2 diverged |" in text
    assert "attentui sweep --name s --vary lr=0.01,1000000 --seeds 2" in text
