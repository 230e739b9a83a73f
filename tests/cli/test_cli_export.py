"""Each export holds what the run holds, and harms nothing that lies in its way."""

import csv
import json
import re
import sys
from pathlib import Path

import pytest
import torch

import engine
from engine.analysis.evaluation import mean_loss
from engine.corpus import load_corpus
from engine.export import export
from engine.model.file import ModelFile

FORMATS = ("model", "huggingface", "ctranslate2", "csv", "png")
DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture(scope="module")
def sources():
    return [source for source, _ in load_corpus("demo").test[:200]]


def test_a_model_file_is_small_and_translates_like_its_run(attentui, model, sources, tmp_path):
    out = tmp_path / "new" / "shared.safetensors"
    assert attentui("export", model, "--format", "model", "--out", out).code == 0
    tensors = ModelFile.load(out, with_trainer=True).tensors
    assert tensors.keys() == dict(engine.load(model).model.named_parameters()).keys()
    assert {tensor.dtype for tensor in tensors.values()} == {torch.float16}
    ours, theirs = (attentui("translate", "--model", m, "--beam=1", *sources) for m in (model, out))
    assert sum(map(str.__eq__, ours.lines, theirs.lines)) >= 0.95 * len(sources)


def test_hidden_words_are_counted_aloud(attentui, model, tmp_path):
    old = Path(__file__).parents[1] / "stored" / "format-1"
    options = "--format", "model", "--out", tmp_path / "out"
    assert attentui("export", model, *options).err == ""
    (corpus := tmp_path / "a.en-es.tsv").write_text(
        "".join(f"Zebra {n}.\tCebra {n}.\n" for n in range(9))
    )
    run = engine.train(corpus, preset="tiny", tokens="words", tie_embeddings=False, steps=1)
    assert "were hidden" in attentui("export", run.path, *options).err
    assert attentui("export", old / "finished", *options, "--data", old / "pairs.tsv").code == 0
    assert attentui("export", old / "finished", *options, "--data", tmp_path / "gone").refusal


def test_a_model_file_names_no_local_path(attentui, train, model, pairs_file, tmp_path):
    train("--name", "a", "--init", model)
    out = export("a", "model", tmp_path / "a.safetensors")
    for folder in (pairs_file.parent, model.parent):
        assert bytes(folder) not in out.read_bytes()
    assert "--data" in attentui("evaluate", "--model", out).refusal
    assert attentui("evaluate", "--model", out, "--data", pairs_file, "--beam", 1).code == 0


def test_the_documented_ctranslate2_program_gives_our_greedy_output(sources, tmp_path, monkeypatch):
    """With the documented model. A barely trained one loops, which only our search prevents."""
    monkeypatch.chdir(tmp_path)
    export("pretrained", "ctranslate2", "en-es")
    program = {}
    exec(re.search(r"```python\n(.*?)```", (DOCS / "export.md").read_text(), re.S)[1], program)
    ours = engine.load().translate_many(sources, beam=1, as_is=True)
    assert sum(program["translate"](t.source) == t.text for t in ours) >= 0.99 * len(sources)


@pytest.mark.parametrize("arch", ["fg", "preln"])
@pytest.mark.parametrize(
    "shape",
    [
        ["bias=true"],
        ["tie_embeddings=false"],
        ["bias=true", "tie_embeddings=false", "tokens=words"],
        ["positions=learned", "norm=rms", "activation=gelu"],
        ["positions=rotary", "activation=swiglu"],
        ["positions=relative", "activation=geglu", "attention_scaling=false"],
        ["positions=none", "activation=silu"],
    ],
    ids=" ".join,
)
def test_ctranslate2_scores_as_we_do_in_every_shape(train, tmp_path, arch, shape):
    import ctranslate2

    train("--name", "a", "--arch", arch, "--set=warmup=0", *(f"--set={each}" for each in shape))
    theirs = ctranslate2.Translator(str(export("a", "ctranslate2", tmp_path)), intra_threads=1)
    translator = engine.load("a")
    tokenizer, pair = translator.tokenizer, ("one six ten.", "uno seis diez.")
    source = [tokenizer.source.pieces[i] for i in tokenizer.encode_sources(pair[:1])[0][:-1]]
    target = [tokenizer.target.pieces[i] for i in tokenizer.encode_targets(pair[1:])[0][:-1]]
    [scored] = theirs.score_batch([source], [target])
    loss = -sum(scored.log_probs) / len(scored.log_probs)
    assert loss == pytest.approx(mean_loss(translator, [pair]), abs=1e-4)


def test_ctranslate2_refuses_sentence_wide_layers(attentui, train, tmp_path):
    train("--name", "a", "--set=slots=10", "--set=max_length=9")
    result = attentui("export", "a", "--format", "ctranslate2", "--out", tmp_path / "out")
    assert "sentence-wide" in result.refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("setting", ["norm=none", "residuals=false", "causal_mask=false"])
def test_ctranslate2_refuses_what_it_would_get_wrong(attentui, train, tmp_path, setting):
    train("--name", "a", f"--set={setting}")
    assert setting in attentui("export", "a", "--format=ctranslate2", "--out", tmp_path).refusal


def test_an_export_goes_to_neither_a_stream_nor_a_folder(attentui, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for out, cause in (("-", "pipe or a terminal"), (".", "is a folder")):
        assert cause in attentui("export", model, "--format", "csv", "--out", out).refusal
    assert not list(tmp_path.iterdir())


def test_the_csv_holds_every_step_and_no_formula(own_run, tmp_path):
    steps = [json.loads(line) for line in own_run.metrics_file.read_text().splitlines()]
    steps[0]["layer_grad_norms"]["=1+1;@SUM(A1)"] = 1.0
    steps[1]["loss"] = None
    own_run.metrics_file.write_text("".join(json.dumps(step) + "\n" for step in steps))
    text = export(own_run, "csv", tmp_path / "a.csv").read_text()
    rows = list(csv.DictReader(text.splitlines()))
    assert [float(row["loss"]) for row in rows[2:]] == [step["loss"] for step in steps[2:]]
    assert (rows[1]["loss"], float(rows[-1]["dev_bleu"])) == ("nan", steps[-1]["dev_bleu"])
    assert not {"=", "@", ";"} & set(text)


def test_the_png_takes_a_name_that_looks_like_mathematics(own_run, tmp_path):
    odd = own_run.path.rename(own_run.path.with_name("$^_$ 中"))
    assert export(odd, "png", tmp_path / "curves").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("format", FORMATS)
def test_only_an_earlier_export_is_replaced(attentui, own_run, tmp_path, format):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "config.json").write_text("{}")
    best = own_run.weights_file("best")
    before = best.read_bytes()
    for taken in (tmp_path / "thesis", tmp_path / "thesis" / "config.json", best, own_run.path):
        assert "exists" in attentui("export", "mine", "--format", format, "--out", taken).refusal
    assert ((tmp_path / "thesis" / "config.json").read_text(), best.read_bytes()) == ("{}", before)
    for _ in range(2):
        assert attentui("export", "mine", "--format", format, "--out", tmp_path / "out").code == 0
    assert {path.name for path in tmp_path.iterdir()} == {"thesis", "out"}


def test_curves_need_a_run(attentui, model, tmp_path):
    file = export(model, "model", tmp_path / "m")
    assert "no metrics" in attentui("export", file, "--format=csv", "--out", tmp_path / "c").refusal


def test_a_missing_extra_is_named(attentui, model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    result = attentui("export", model, "--format", "ctranslate2", "--out", tmp_path / "out")
    assert "pip install ctranslate2" in result.refusal
