"""A published model is the same model here as under `transformers`."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import safetensors.torch
import torch

import engine
from engine.corpus import load_corpus
from engine.model import Tokens
from engine.text.special_tokens import START

ATTENTUI = str(Path(sys.executable).with_name("attentui"))
OPUS = Path(__file__).resolve().parents[3] / "shared/published-models"
PAIRS = [
    ("I want the red book, and the dog sleeps in the big house.", "Quiero el libro rojo."),
    ("where is  Tom’s “cat” 猫", "¿Dónde está el gato de Tom, y por qué no come el pan?"),
]


def reference(folder):
    import transformers

    languages = {"src_lang": "eng_Latn", "tgt_lang": "spa_Latn"} if "nllb" in str(folder) else {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **languages)
    return transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval(), tokenizer


def published_ids(vocabulary, ids):
    return [vocabulary.original_ids[each] for each in ids]


@torch.no_grad()
def assert_same_logits(translator, model, tokenizer, prefix):
    ours, cpu = translator.tokenizer, torch.device("cpu")
    sources, targets = zip(*PAIRS, strict=True)
    source, target = ours.encode_sources(sources), ours.encode_targets(targets)
    fed = Tokens.padded(target, cpu).shifted_right()
    logits = translator.model.logits(translator.model(Tokens.padded(source, cpu), fed))
    real = [index for index in range(logits.shape[-1]) if index != START]
    for row, (text, translation) in enumerate(PAIRS):
        given = tokenizer(prefix + text, text_target=translation, return_tensors="pt")
        assert published_ids(ours.source, source[row]) == given.input_ids[0].tolist()
        assert published_ids(ours.target, target[row]) == given.labels[0].tolist()
        wanted = model(**given).logits[0]
        found = logits[row, : len(wanted)]
        theirs = wanted[:, published_ids(ours.target, real)]
        torch.testing.assert_close(found[:, real], theirs, atol=1e-4, rtol=0)
        torch.testing.assert_close(found.logsumexp(-1), wanted.logsumexp(-1), atol=1e-4, rtol=0)


def test_each_family_has_the_ids_and_logits_of_transformers(published, family):
    task = "translate English to Spanish: "
    prefix = {"opus-many": ">>spa<< ", "t5": task, "flan": task}.get(family, "")
    translator = engine.load(published(family), langs="en-es")
    assert_same_logits(translator, *reference(published(family)), prefix)


def test_the_real_t5_small_gives_the_greedy_output_of_transformers(t5_small):
    model, tokenizer = reference(t5_small.removeprefix("hf:"))
    translator, task = engine.load(t5_small), "translate English to German: "
    assert_same_logits(translator, model, tokenizer, task)
    lines = ["Two dogs run through the snow.", "where is the station", "It costs 1.50 euros."]
    given = tokenizer([task + line for line in lines], padding=True, return_tensors="pt")
    wanted = tokenizer.batch_decode(
        model.generate(**given, max_length=40), skip_special_tokens=True
    )
    assert [each.text for each in translator.translate_many(lines, beam=1)] == wanted

    seen = translator.attention(translator.translate("The old man reads a red book."))
    assert seen.columns == ["The", "old", "man", "reads", "a", "red", "book", "."]
    links = {
        row: seen.columns[each.argmax()] for row, each in zip(seen.rows, seen.weights, strict=True)
    }
    assert (links["Mann"], links["rotes"], links["Buch"]) == ("man", "red", "book")


@pytest.mark.parametrize("name", ["opus-mt-en-mg", "opus-mt-tc-big-fr-en"])
def test_real_opus_tokenizers_give_the_same_ids(tmp_path, name):
    if not (OPUS / name).is_dir():
        pytest.skip("needs the real tokenizer files in ../shared/published-models")
    import transformers

    folder = shutil.copytree(OPUS / name, tmp_path / name, copy_function=shutil.copyfile)
    small = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1}
    small |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "dtype": "float32"}
    config = transformers.MarianConfig.from_pretrained(folder, **small)
    config.save_pretrained(folder)
    torch.save(transformers.MarianMTModel(config).state_dict(), folder / "pytorch_model.bin")
    translator, (model, tokenizer) = engine.load(folder), reference(folder)
    assert_same_logits(translator, model, tokenizer, "")
    lines = [side for pair in load_corpus("demo").dev[:200] for side in pair]
    found = translator.tokenizer.encode_sources(lines)
    assert [published_ids(translator.tokenizer.source, ids) for ids in found] == tokenizer(
        lines
    ).input_ids


@pytest.mark.parametrize(
    ("langs", "tags"),
    [
        ("en-zh", ["eng_Latn", "zho_Hans"]),
        ("ar-zh-TW", ["arb_Arab", "zho_Hant"]),
        ("ace_Arab-German", ["ace_Arab", "deu_Latn"]),
    ],
)
def test_nllb_is_given_its_tags_and_they_stay_out_of_text_and_maps(published, langs, tags):
    translator = engine.load(published("nllb"), langs=langs)
    translation = translator.translate("the red book")
    [sentence], pieces = translation.sentences, translator.tokenizer.source.pieces
    assert [pieces[sentence.source_ids[0]], pieces[sentence.target_ids[0]]] == tags
    assert sentence.source == "the red book" and tags[1] not in translation.text
    assert translator.attention(translation).columns == ["the", "red", "book"]


@pytest.mark.parametrize(
    ("family", "langs", "message"),
    [
        ("nllb", None, "Name a pair with --langs"),
        ("opus-many", None, "Name a pair with --langs"),
        ("opus-many", "en-de", "does not know de"),
        ("opus", "es-en", "translates en-es alone"),
        ("t5", "en-fi", "translates en-es, but not en-fi"),
    ],
)
def test_a_missing_or_impossible_direction_is_refused(published, family, langs, message):
    with pytest.raises(engine.UserError, match=message):
        engine.load(published(family), langs=langs).translate("A book.")


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def cut_short(folder):
    os.truncate(folder / "model.safetensors", 3000)


def drop_a_tensor(folder):
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    del tensors["model.encoder.layers.1.fc1.bias"]
    safetensors.torch.save_file(tensors, folder / "model.safetensors")


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def pickle_code(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"x": MakesAFolder(folder / "ran")}, folder / "pytorch_model.bin")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (functools.partial(edit_config, model_type="bert"), "architecture 'bert'"),
        (functools.partial(edit_config, decoder_ffn_dim=7), "decoder_ffn_dim=7"),
        (functools.partial(edit_config, encoder_ffn_dim=7, decoder_ffn_dim=7), "of the shape"),
        (cut_short, "cut short"),
        (drop_a_tensor, r"has no model\.encoder\.layers\.1\.fc1\.bias"),
        (pickle_code, "more than tensors"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (lambda folder: (folder / "source.spm").unlink(), "needs a tokenizer"),
        (lambda folder: (folder / "source.spm").write_text("x"), "damaged"),
    ],
)
def test_a_folder_that_cannot_be_opened_is_named_and_opens_once_mended(
    published, tmp_path, spoil, message
):
    folder = shutil.copytree(published("opus"), tmp_path / "model")
    spoil(folder)
    with pytest.raises(engine.UserError, match=message):
        engine.load(folder)
    assert not (folder / "ran").exists()
    shutil.copytree(published("opus"), folder, dirs_exist_ok=True)
    assert engine.load(folder).translate("A book.").text


def tag(name):
    return hashlib.sha1(name.encode()).hexdigest()


class Hub(http.server.BaseHTTPRequestHandler):
    """As much of the Hub as a download needs, for the one model own/model."""

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        folder, path, commit = self.server.folder, self.path.partition("?")[0], "a" * 40
        files = {file.name: file.stat().st_size for file in folder.iterdir()}
        name, status, headers = path.rpartition("/")[2], 200, {}
        if "own/model" not in path:
            status, body, headers = 404, b"", {"X-Error-Code": "RepoNotFound"}
        elif "/tree/" in path:
            tree = [{"type": "file", "path": n, "size": s, "oid": tag(n)} for n, s in files.items()]
            body = json.dumps(tree).encode()
        elif path.startswith("/api/"):
            siblings = [{"rfilename": n, "size": size} for n, size in files.items()]
            body = json.dumps({"id": "own/model", "sha": commit, "siblings": siblings}).encode()
        else:
            body, headers = (
                (folder / name).read_bytes(),
                {"ETag": tag(name), "X-Repo-Commit": commit},
            )
        self.send_response(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.server.fetched += [name] * (name in files)
            broken = self.server.breaks and name == "model.safetensors"
            self.wfile.write(body[: len(body) // 2] if broken else body)

    def log_message(self, *_):
        pass


def test_a_download_takes_what_it_needs_once_survives_a_break_and_then_works_offline(
    published, tmp_path
):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder, server.fetched = shutil.copytree(published("opus"), tmp_path / "served"), []
    for needless in ("tf_model.h5", "rust_model.ot", "pytorch_model.bin", "modeling.py"):
        (server.folder / needless).write_text("raise SystemExit")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": tmp_path / "hub"}
    environment = os.environ | own | {"ATTENTUI_CACHE": tmp_path / "cache", "HF_HUB_OFFLINE": "0"}

    def translate(name):
        command = [ATTENTUI, "translate", "--model", name, "A book."]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    server.breaks = True
    assert "The Hub has no model own/other" in translate("hf:own/other").stderr
    broken = translate("hf:own/model")
    assert broken.returncode == 1 and "Could not download all" in broken.stderr
    assert "Traceback" not in broken.stderr and "model.safetensors" in server.fetched
    server.breaks, before = False, set(server.fetched)
    server.fetched.clear()
    online = translate("hf:own/model").stdout
    assert online == engine.load(server.folder).translate("A book.").text + "\n"
    assert "model.safetensors" in server.fetched and "config.json" not in server.fetched
    assert not {"tf_model.h5", "pytorch_model.bin", "modeling.py"} & {*before, *server.fetched}
    server.shutdown()
    server.server_close()
    assert translate("hf:own/model").stdout == online
