"""evaluate."""

import json
import subprocess
import sys
from pathlib import Path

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


# Only a line feed ends a line. The empty and the repeated lines all count.
REFERENCES = ["El coche es rojo y grande.", "", "Uno\u2028dos tres\fcuatro cinco\x85seis."]
REFERENCES += ["El niño come pan con queso."] * 3 + ["Cafe\u0301 con\xa0leche,\rpor favor. "]
OTHERS = ["El auto es rojo y grande.", "Nada.", "", *["El niño come queso."] * 3, "Un café."]
OUTPUT = ["El auto es rojo y grande.", "Algo.", "Uno dos tres\fcuatro\u2028cinco."]
OUTPUT += ["El niño come pan.", "", "El niño come pan con queso.", "Café con leche, por favor."]


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, lines, encoding="utf-8", ending="\n"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes("".join(line + ending for line in lines).encode(encoding))
        return name

    return write


def test_plain_files_score_as_in_the_sacrebleu_command_however_they_were_saved(attentui, save):
    files = save("a", REFERENCES), save("b", OTHERS), "-i", save("hyp", OUTPUT)
    command = [sys.executable, "-m", "sacrebleu", *files, "-m", "bleu", "chrf", "-w", "6"]
    bleu, chrf = json.loads(subprocess.check_output(command))
    for form in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n")):
        save("a", REFERENCES, *form), save("b", OTHERS, *form), save("hyp", OUTPUT, *form)
        result = attentui("evaluate", "--ref", "a", "--ref", "b", "--hyp", "hyp", "--json")
        assert result.json["bleu"] == pytest.approx(bleu["score"], abs=1e-5)
        assert result.json["chrf"] == pytest.approx(chrf["score"], abs=1e-5)
        assert (result.json["signature"], result.json["pairs"]) == (bleu["signature"], 7)
        assert "b is empty on 1 of its lines" in result.err


def test_piped_output_is_scored_without_torch(save):
    code = "import sys; sys.modules['torch'] = None; from tui.cli import main; main()"
    command = [sys.executable, "-c", code, "evaluate", "--ref", save("a", OTHERS), "--hyp", "-"]
    printed = subprocess.check_output(command, input="\n".join(OTHERS), text=True)
    assert "BLEU 100.00" in printed and "length of the reference" in printed


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--ref a --hyp short", "short has 6 lines, but a has 7"),
        ("--ref a --ref short --hyp a", "short has 6 lines, but a has 7"),
        ("--ref a --src short", "short has 6 lines, but a has 7"),
        ("--ref a --hyp empty", "empty is empty"),
        ("--ref a --hyp missing", "Cannot read missing"),
        ("--ref . --hyp a", "Cannot read ."),
        ("--ref a", "--src"),
        ("--src a", "--ref"),
        ("--hyp a", "--ref"),
        ("--ref a --hyp a --data demo", "--data"),
        ("--ref a --hyp a --out new", "--model"),
        ("--ref a --hyp a --encoding klingon", "klingon"),
    ],
)
def test_files_that_cannot_be_scored_are_refused(attentui, save, options, said):
    save("a", REFERENCES), save("short", OUTPUT[1:]), save("empty", [])
    assert said in attentui("evaluate", *options.split()).refusal


def test_models_and_files_are_compared_with_the_first_and_translations_are_saved(
    attentui, model, save
):
    sources, targets = zip(*load_corpus("demo").test[:30], ("", ""), strict=True)
    files = "--src", save("src", sources), "--ref", save("ref", targets), "--beam", 1
    attentui("evaluate", "--model", model, *files, "--out", "new/out")
    lines = attentui("translate", "--model", model, "--beam", 1, *sources).lines
    assert Path("new/out").read_text() == "".join(line + "\n" for line in lines)

    systems = *["--model", model] * 3, "--hyp", "new/out", "--hyp", "src"
    found = attentui("evaluate", *systems, *files, "--out", "three", "--json").json["models"]
    assert [each["model"] for each in found] == [str(model)] * 3 + ["new/out", "src"]
    assert [each["significant"] for each in found[1:]] == [False, False, False, True]
    assert found[3]["bleu"] == found[0]["bleu"] == -found[4]["bleu_difference"] + found[4]["bleu"]
    assert found[3]["loss"] is None
    assert Path("three").read_text() == "".join(f"{s}\t{s}\t{s}\n" for s in lines)
    assert f"{model} leads src by" in attentui("evaluate", *systems, *files).out


def test_out_never_overwrites_an_input(attentui, own_run, save, tmp_path):
    save("data/test.en", ["The car is red."]), save("data/test.es", ["El coche es rojo."])
    save("hyp", ["El coche."])
    Path("soft").symlink_to("data/test.es")
    Path("hard").hardlink_to("data/test.en")
    inputs = "data/test.en", "data/../data/test.es", "soft", "hyp", own_run.weights()
    before = [Path(path).read_bytes() for path in inputs]
    plain = "--src", "data/test.en", "--ref", "data/test.es"
    corpora = "data", "data/test.en", "data/test.en,data/test.es"
    for pairs in (plain, *(("--data", data) for data in corpora)):
        for out in (*inputs, own_run.config_file, *["hard"] * (pairs == plain)):
            result = attentui("evaluate", "--model", "mine", *pairs, "--hyp", "hyp", "--out", out)
            assert "input" in result.refusal
    assert [Path(path).read_bytes() for path in inputs] == before


def test_scores_are_broken_down_by_the_length_of_the_source(attentui, save):
    sources = (
        ["one two three four five, "] * 4 + ["我喜欢看书，也喜欢听音乐。"] + ["word " * 51] * 2
    )
    files = "--src", save("s", sources), "--ref", save("r", OTHERS), "--hyp", save("h", OUTPUT)
    rows = attentui("evaluate", *files, "--json").json["by_length"]
    ranges = [(row["min_words"], row["max_words"], row["pairs"]) for row in rows]
    assert ranges == [(0, 5, 4), (6, 10, 1), (51, None, 2)]
    wanted = sacrebleu.corpus_bleu(OUTPUT[:4], [OTHERS[:4]]).score
    assert rows[0]["bleu"] == pytest.approx(wanted)
    assert rows[2]["chrf"] == pytest.approx(sacrebleu.corpus_chrf(OUTPUT[5:], [OTHERS[5:]]).score)
    assert f"{wanted:8.2f}{rows[1]['bleu']:8.2f}" in attentui("evaluate", *files).out
    assert attentui("evaluate", *files, "--max-words", 6, "--json").json["pairs"] == 3


def test_any_test_set_of_a_folder_is_scored_whole(attentui, model, save):
    pairs = load_corpus("demo").test
    sizes = {"train": 9, "newstest2013": 3, "newstest2014": 5, "x.flickr": 2, "y.flickr": 4}
    for name, size in sizes.items():
        for side, language in enumerate(("en", "es")):
            save(f"wmt/{name}.{language}", [pair[side] for pair in pairs[:size]])
    save("wmt/newstest2014.de", ["Ein Satz."] * 5)
    command = "evaluate", "--model", model, "--beam", 1, "--data", "wmt", "--json", "--split"
    found = attentui(*command, "newstest2014", "--samples", 5).json
    assert [(each["source"], each["reference"]) for each in found["samples"]] == pairs[:5]
    assert attentui(*command, "y.flickr").json["pairs"] == 4
    assert "several" in attentui(*command, "flickr").refusal
    assert "newstest2013, newstest2014" in attentui(*command, "newstest2015").refusal
    assert attentui(*command[:-3], "wmt/newstest2014.en", "--json").json["pairs"] == 5


def test_without_a_model_a_named_set_keeps_its_own_direction(attentui, save):
    for side, line in (("src.en", "The car is red."), ("ref.es", "El coche es rojo.")):
        kind = f"{side[:3]}set"
        lines = [f"<{kind}>", "<doc>", f'<seg id="1">{line}</seg>', "</doc>", f"</{kind}>"]
        save(f"wmt/newstest2014-enes-{side}.sgm", lines)
    options = "--data", "wmt", "--split", "newstest2014", "--hyp", save("h", ["El coche es rojo."])
    assert attentui("evaluate", *options, "--json").json["chrf"] == 100
