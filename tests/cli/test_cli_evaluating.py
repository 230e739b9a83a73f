"""evaluate."""

import subprocess
import sys

import pytest
import sacrebleu

import engine
from engine.analysis import bleu_tokenizers, evaluation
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


def sacrebleu_command(samples, folder, *options):
    for side in ("translation", "reference"):
        (folder / side).write_text("".join(s[side] + "\n" for s in samples), encoding="utf-8")
    command = [sys.executable, "-m", "sacrebleu", "reference", "-i", "translation", "-b", "-w", "4"]
    return float(subprocess.check_output([*command, *options], cwd=folder))


def test_split_all_scores_every_line_as_the_sacrebleu_command_does(attentui, model, tmp_path):
    pairs = [*load_corpus("demo").test[:20], *[("The car is red.", "Rojo es el coche.")] * 10]
    (tmp_path / "a.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in pairs), encoding="utf-8")
    options = "--data", tmp_path / "a.tsv", "--split", "all", "--samples", 30, "--json"
    result = attentui("evaluate", "--model", model, *options)
    samples = result.json["samples"]
    assert [(sample["source"], sample["reference"]) for sample in samples] == pairs
    assert result.json["bleu"] == pytest.approx(sacrebleu_command(samples, tmp_path), abs=1e-3)
    assert "Kept 9 duplicate lines" in result.err


def test_chinese_is_scored_by_its_own_tokenizer_everywhere(attentui, train, runs_dir, tmp_path):
    numbers = {"one": "一", "two": "二", "six": "六", "ten": "十", "nine": "九"}
    pairs = [
        (f"{a} {b} {c}", f"我有{x}{y}{z}个。")
        for a, x in numbers.items()
        for b, y in numbers.items()
        for c, z in numbers.items()
    ]
    (tmp_path / "a.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in pairs), encoding="utf-8")
    train("--name", "raw", "--data", tmp_path / "a.tsv")
    train("--name", "a", "--data", tmp_path / "a.tsv", "--steps", 60)
    command = "evaluate", "--model", "a", "--split", "all", "--samples", 125, "--beam", 1, "--json"
    found = attentui(*command, "--model", "raw").json
    wanted = sacrebleu_command(found["samples"], tmp_path, "-l", "en-zh")
    assert found["bleu"] == pytest.approx(wanted, abs=1e-3)
    assert wanted > 10 and found["significant"]
    assert evaluation.greedy_bleu(engine.load("a"), pairs) == pytest.approx(wanted, abs=1e-3)
    assert attentui(*command, "--tokenize", "13a").json["bleu"] == 0


@pytest.mark.parametrize(
    ("references", "tokenizer"),
    [
        (["我喜欢书本。", "無法開啟 PostgreSQL 資料庫。"], "zh"),
        (["私は本が好きです。", "東京都庁"], "char"),
        (["ฉันชอบหนังสือ"], "char"),
        (["ខ្ញុំចូលចិត្តសៀវភៅ"], "char"),
        (["ငါစာအုပ်ကြိုက်တယ်"], "char"),
        (["ང་དེབ་ལ་དགའ།"], "char"),
        (["나는 책을 좋아한다."], "13a"),
        (["मुझे किताबें पसंद हैं।"], "13a"),
        (["The sign said 出口, which means exit."], "13a"),
        (["1 + 1"], "13a"),
    ],
)
def test_the_tokenizer_suits_the_script_of_the_references(references, tokenizer):
    assert bleu_tokenizers.tokenizer_for(references) == tokenizer


def test_a_tokenizer_is_never_downloaded_and_a_missing_package_is_named(
    attentui, monkeypatch, tmp_path
):
    monkeypatch.setattr(bleu_tokenizers, "SACREBLEU_DIR", tmp_path)
    monkeypatch.delattr("sacrebleu.tokenizers.tokenizer_spm.download_file")
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ja_mecab.MeCab", None)
    assert "does not download" in attentui("evaluate", "--tokenize", "flores200").refusal
    assert "sacrebleu[ja]" in attentui("evaluate", "--tokenize", "ja-mecab").refusal
