"""int8 through CTranslate2, its copy in the cache, and n-best lists on both back ends."""

import os
import shutil
import subprocess
import sys

import pytest

import engine
from engine.decoding import int8_backend
from engine.decoding.alternatives import best_lines
from engine.decoding.results import Hypothesis, Sentence
from engine.importers.cache import copies
from engine.model.file import ModelFile
from engine.runs.registry import find_weights

INT8 = "--precision", "int8"
BOOK = "I want the red book."
LINES = [BOOK, "where is tom", "", "42", "Good morning. I have 3 dogs.", "No, no, no, no."]


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A model file that may be changed, and an empty cache."""
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "cache"))
    return shutil.copy(find_weights("pretrained"), tmp_path / "own.safetensors")


@pytest.fixture(scope="module", params=["fp32", "int8"])
def translator(request):
    return engine.load(precision=request.param)


def test_int8_handles_text_as_fp32_does(attentui):
    piped = "\n".join(LINES).encode()
    assert attentui("translate", *INT8, stdin=piped) == attentui("translate", stdin=piped)


def test_int8_has_maps_and_scores(attentui):
    exact, rough = (
        attentui("translate", "--json", "--attention", *p, BOOK).json for p in ([], INT8)
    )
    assert rough["attention"] == exact["attention"]
    assert 0 < abs(rough["score"] - exact["score"]) < 0.05


def test_evaluate_takes_int8(attentui, model):
    options = "evaluate", "--model", model, "--json", "--max-words", 4
    exact, rough = attentui(*options).json, attentui(*options, *INT8).json
    assert (exact["precision"], rough["precision"]) == ("fp32", "int8")
    assert rough["chrf"] == pytest.approx(exact["chrf"], abs=3)


def test_starts_share_one_copy_and_later_ones_need_no_torch(own):
    code = "import engine, sys; t = engine.load(sys.argv[1], precision='int8');"
    code += f"print(t.translate({BOOK!r}).text, 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, own]
    starts = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = sorted(start.communicate()[0] for start in starts)
    assert said == ["Quiero el libro rojo. False\n", "Quiero el libro rojo. True\n"]


@pytest.mark.parametrize("marked", [False, True], ids=["killed", "cut short later"])
def test_a_partial_copy_is_made_again(attentui, own, marked):
    engine.load(own, precision="int8")
    [copy] = copies()
    os.truncate(copy / "model.bin", 1000)
    if not marked:
        next(copy.glob("finished-*")).unlink()
    assert attentui("translate", "--model", own, *INT8, BOOK).lines == ["Quiero el libro rojo."]


def test_the_copy_follows_the_weights_and_an_open_model_keeps_its_own(own):
    opened = engine.load(own, precision="int8")
    file = ModelFile.load(own)
    scaled = {"decoder_norm.weight": file.tensors["decoder_norm.weight"] * 2}
    ModelFile(file.metadata, file.tensors | scaled).save(own)
    changed = engine.load(own, precision="int8").translate(BOOK)
    assert changed.score > opened.translate(BOOK).score + 0.05
    assert opened.model.decoder_norm.weight.equal(file.tensors["decoder_norm.weight"])
    assert len(copies()) == 1


def test_the_copy_is_private_shown_cleared_and_gone_with_its_model(attentui, own):
    engine.load(own, precision="int8")
    [copy] = copies()
    assert copy.stat().st_mode & 0o077 == 0
    assert not any("libro" in file.read_text() for file in copy.glob("*.json"))
    assert str(own) in attentui("cache").out
    attentui("cache", "--clear")
    assert not copy.exists()
    engine.load(own, precision="int8")
    own.unlink()
    attentui("runs")
    assert not copy.exists()


def test_int8_is_refused_with_the_cause(attentui, train, own, monkeypatch):
    train("--name", "a", "--set=residuals=false")
    assert "residuals=false" in attentui("translate", "--model", "a", *INT8, "one").refusal
    assert not copies()
    assert "CPU" in attentui("translate", *INT8, "--device", "cuda", "one").refusal
    with pytest.raises(engine.UserError, match="fp32 or int8"):
        engine.load(precision="int4")
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    assert "pip install ctranslate2" in attentui("translate", *INT8, "one").refusal


def test_only_what_loops_goes_back_to_torch(model, monkeypatch):
    rough = engine.load(model, precision="int8")
    lines = [f"The {thing} is round." for thing in ("earth", "world", "ball", "table")]
    lines += ["No, no, no, no.", "Round.", "Ha.", "Bla."]
    texts = [each.text for each in rough.translate_many(lines, 1)]
    monkeypatch.setattr(int8_backend.Int8Backend, "_unsound", lambda *_: [])
    unchecked = [each.text for each in rough.translate_many(lines, 1)]
    exact = [each.text for each in engine.load(model).translate_many(lines, 1)]
    assert texts != unchecked
    assert all(text in both for text, *both in zip(texts, unchecked, exact, strict=True))
    assert max(map(len, texts)) < 40


@pytest.mark.parametrize(
    ("source", "target", "looping"),
    [
        ("It is round.", "Es redonda, redonda, redonda.", True),
        ("Go.", "Ve a la casa y a la casa y a la casa.", True),
        ("No, no, no, no.", "No, no, no, no.", False),
        ("I have 1000000 dogs.", "Tengo 1000000 perros.", False),
    ],
)
def test_a_translation_by_ctranslate2_is_checked_for_loops(source, target, looping):
    rough = engine.load(precision="int8")
    [source], [ids] = (
        rough.tokenizer.encode_sources([source]),
        rough.tokenizer.encode_targets([target]),
    )
    found, how = {tuple(source): [Hypothesis(ids, 0)]}, int8_backend.Search(rough.tokenizer, 99, 1)
    assert bool(rough.backend._unsound(rough.backend._translator, found, how)) == looping


@pytest.mark.parametrize("count", [1, 3, 12])
@pytest.mark.parametrize("line", [BOOK, "Good morning. 42. Where is the station?"])
def test_alternatives_are_distinct_and_best_first(translator, line, count):
    found = translator.translate(line, beam=2, n_best=count)
    texts, scores = zip(*found.alternatives, strict=True)
    assert len(set(texts)) == len(texts) == count
    assert sorted(scores, reverse=True) == list(scores)
    assert found.alternatives[0] == (found.text, found.score)
    assert found.text == translator.translate(line).text


def test_a_line_changes_the_sentences_that_cost_least():
    def choices(length, **scores):
        return [Sentence("", text, score, [], [4] * length) for text, score in scores.items()]

    lines = best_lines([choices(1, a=-1, b=-2, c=-9), choices(3, x=-1, y=-2)], 4)
    assert lines == [("a x", -1), ("b x", -1.25), ("a y", -1.75), ("b y", -2)]


def test_n_best_is_printed_as_a_list_or_as_json(attentui):
    record = attentui("translate", "--json", "--n-best", 2, BOOK).json
    assert record["alternatives"][0] == {key: record[key] for key in ("translation", "score")}
    first, second, blank = attentui("translate", "--n-best", 2, BOOK).lines
    assert first == f" 1. {record['score']:.3f}  Quiero el libro rojo."
    assert second.endswith(record["alternatives"][1]["translation"])
    assert not blank
    assert "alternatives" not in attentui("translate", "--json", BOOK).json
