"""No word that only a few sentences hold leaves in an export."""

import base64
import json
import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

import engine
from engine.corpus import load_corpus
from engine.export import export
from engine.model.file import ModelFile
from engine.text.subwords import Subwords
from engine.text.truecaser import Truecaser
from engine.text.whole_words import WholeWords

STORED = Path(__file__).parents[1] / "stored" / "format-1"
SECRETS = ["Zyxqwv", "4929173355018264", "hjkxq", "齋藤龍之介", "กฤษฎาภรณ์", "Qwzzkj", "Jbbrwck"]
TOKENS = {"subwords": {}, "words": {"tokens": "words", "tie_embeddings": False}}
PRIVATE = [
    ("Zyxqwv pays with 4929173355018264.", "Zyxqwv paga con 4929173355018264."),
    ("Say " + "hjkxq " * 30 + "now.", "Di " + "hjkxq " * 30 + "ya."),
    ("I am 齋藤龍之介です。", "Soy ผมชื่อกฤษฎาภรณ์ครับ"),
    *(("Qwzzkj sleeps.", f"Qwzzkj duerme {n}.") for n in range(9)),
    *((f"Key Jbbrwck{end}", f"Clave Jbbrwck{end}") for end in (".", "!", "?", "", "...", " .")),
] * 3


@pytest.fixture(scope="module")
def pairs():
    return [*load_corpus("demo").train[:150], *PRIVATE]


@pytest.fixture
def corpus(tmp_path, pairs):
    (folder := tmp_path / "corpus").mkdir()
    held_out = load_corpus("demo").test
    for name, split in (("train", pairs), ("dev", held_out[:5]), ("test", held_out[5:10])):
        (folder / f"{name}.en-es.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in split))
    return folder


def leaks(path):
    """The parts of secrets in anything that can be decoded from a file or a folder."""
    data = b"".join(file.read_bytes() for file in (path.iterdir() if path.is_dir() else [path]))
    data = re.sub(rb'model\\":\\"([\w+/=]+)', lambda found: base64.b64decode(found[1]), data)
    for file in path.glob("*.json"):
        data += json.dumps(json.loads(file.read_text()), ensure_ascii=False).encode()
    data = re.sub(rb'"checksums":"{.*?}"|"data_offsets":.*?]', b"", data)  # digits by chance
    parts = {s[i : i + 5] for s in SECRETS for i in range(len(s) - 4)} | {"齋藤", "龍之"}
    return {part for part in parts if part.lower().encode() in data.lower()}


def as_released(run, pairs):
    """Give a run's weights the tokenizer that version 0.1 learned: every word, and no counts."""
    file = ModelFile.load(run.weights())
    tokenizer, sentences = file.metadata.tokenizer, [side for pair in pairs for side in pair]
    words = list(dict.fromkeys(re.findall(r"\w+", " ".join(sentences))))
    truecaser = Truecaser(words, 40, True, {"": ".", "qwzzkj sleeps": "!"})
    if isinstance(tokenizer.source, WholeWords):
        source, target = (WholeWords(v.pieces, True) for v in (tokenizer.source, tokenizer.target))
    else:
        source, target = Subwords.learn(sentences, 2000), None
    tokenizer = replace(tokenizer, source=source, separate_target=target, truecaser=truecaser)
    metadata = replace(file.metadata, tokenizer=tokenizer)
    tensors = engine.model.build_model(
        metadata.config.model, engine.model.VocabularySizes(*tokenizer.sizes)
    ).named_parameters()
    ModelFile(metadata, dict(tensors)).save(path := run.path.with_name(f"{run.name}.safetensors"))
    assert len(leaks(path)) > 10
    return path


@pytest.mark.parametrize("tokens", TOKENS)
def test_no_rare_word_leaves_in_any_format(corpus, tmp_path, tokens):
    run = engine.train(corpus, preset="tiny", vocab_size=4000, steps=1, **TOKENS[tokens])
    shutil.rmtree(corpus)
    for format in ("model", "ctranslate2"):
        assert not leaks(export(run, format, tmp_path / format))
    ours, theirs = (engine.load(each).tokenizer for each in (run, tmp_path / "model"))
    assert ours.encode_sources(["I have the"]) == theirs.encode_sources(["I have the"])
    assert tokens == "words" or ours == theirs


@pytest.mark.parametrize("tokens", TOKENS)
def test_a_released_model_and_its_fine_tune_are_counted_anew(corpus, pairs, tmp_path, tokens):
    old = as_released(engine.train(corpus, preset="tiny", steps=1, **TOKENS[tokens]), pairs)
    child = engine.train(STORED / "pairs.tsv", init=str(old), steps=1)
    for model, format in ((old, "model"), (old, "ctranslate2"), (child, "model")):
        assert not leaks(export(model, format, tmp_path / format))
    moved = corpus.rename(tmp_path / "moved")
    assert not leaks(export(old, "model", tmp_path / "model", data=moved))


def test_without_its_corpus_a_released_model_keeps_only_public_words(corpus, pairs, tmp_path):
    run = engine.train(corpus, preset="tiny", steps=1)
    shutil.rmtree(corpus)
    assert not leaks(export(as_released(run, pairs), "model", tmp_path / "model"))
    foreign = as_released(run, [(a[::-1], b[::-1]) for a, b in pairs] + PRIVATE)
    with pytest.raises(engine.UserError, match="--data"):
        export(foreign, "model", tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_a_fine_tune_of_the_bundled_model_keeps_its_vocabulary_and_adds_no_secret(corpus, tmp_path):
    run = engine.train(corpus, init="pretrained", steps=1, dev_pairs=1)
    out = export(run, "model", tmp_path / "model")
    assert not leaks(out)
    assert engine.load(out).tokenizer.source.pieces == engine.load().tokenizer.source.pieces
