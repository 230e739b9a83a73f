"""An export is the same model under `transformers`, and again when it is imported."""

import json
import re
import shutil

import pytest
import torch
from msgspec.structs import replace

import engine
from engine.config.schema import Config
from engine.corpus import load_corpus
from engine.export import export
from engine.export.rare_words import without_rare_words
from engine.export.tokenizer_json import described
from engine.model import Tokens, VocabularySizes, build_model
from engine.model.file import ModelFile, named_weights
from engine.runs.registry import find_weights
from engine.text.tokenizer import Tokenizer

SOURCE, TARGET = "I want the red book, and the dog sleeps.", "Quiero el libro rojo."
ODD = [
    "  It’s “Tom’s”\t猫 🐈‍⬛ ▁x </s> <pad> <0x41>",
    "cafe\u0301 İI ΟΔΟΣ 3.5 किताब a_b",
    "a\xa0b...",
]


def opened(folder):
    import transformers

    model, found = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(found.values())
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def generated(model, tokenizer, lines, **options):
    ids = model.generate(**tokenizer(lines, padding=True, return_tensors="pt"), **options)
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


@torch.no_grad()
def our_logits(translator):
    """Those of the target's own tokens, which every numbering of a vocabulary has."""
    tokenizer, model, cpu = translator.tokenizer, translator.model, torch.device("cpu")
    source = Tokens.padded(tokenizer.encode_sources([SOURCE]), cpu)
    target = Tokens.padded(tokenizer.encode_targets([TARGET]), cpu)
    return model.logits(model(source, target.shifted_right()))[0][:, target.ids[0]]


@torch.no_grad()
def assert_same_model(translator, out):
    model, tokenizer = opened(out)
    prefix = re.search(r'tokenizer\("(.*)One sentence', (out / "README.md").read_text())[1]
    given = tokenizer(prefix + SOURCE, text_target=TARGET, return_tensors="pt")
    ours, again = our_logits(translator), engine.load(out)
    theirs = model(**given).logits[0][:, given.labels[0]]
    torch.testing.assert_close(theirs, ours, atol=2e-4, rtol=0)
    torch.testing.assert_close(our_logits(again), ours, atol=2e-4, rtol=0)
    assert again.tokenizer == translator.tokenizer
    assert again.corpus.target_language == translator.corpus.target_language
    # Random weights repeat a token at once, which only our search prevents.
    length = 1 + len(translator.tokenizer.target_prefix)
    first = model.generate(given.input_ids, num_beams=1, max_length=1 + length)[0]
    wanted = translator.translate(SOURCE, beam=1, as_is=True).sentences[0].target_ids[:length]
    found = tokenizer.decode(first, skip_special_tokens=True)
    assert found.split() == translator.tokenizer.target.decode(wanted).split()


def test_each_published_family_is_exported_with_its_direction(published, family, tmp_path):
    out = export(published(family), "huggingface", tmp_path / "out", langs="en-es")
    assert_same_model(engine.load(published(family), langs="en-es"), out)


def test_a_fine_tune_keeps_its_direction_origin_and_licence_but_no_path(published, tmp_path):
    base = shutil.copytree(published("t5"), tmp_path / "base")
    (base / "README.md").write_text('---\nlicense: "cc-by-nc-4.0"\n---\n')
    for name in ("config.json", "tokenizer_config.json"):
        settings = json.loads((base / name).read_text())
        (base / name).write_text(json.dumps(settings | {"_name_or_path": str(base)}))
    rows = "".join(f"{b}\t{a}\n" for a, b in load_corpus("demo").dev[:60])
    (corpus := tmp_path / "pairs.es-en.tsv").write_text(rows)
    run = engine.train(corpus, init=str(base), steps=3, threads=1)
    out = export(run, "huggingface", tmp_path / "out")
    assert_same_model(engine.load(run), out)
    assert "fine-tuned from base" in (out / "README.md").read_text()
    assert engine.load(out).metadata.origin.licence == "cc-by-nc-4.0"
    for file in (*out.iterdir(), export(run, "model", tmp_path / "file")):
        assert bytes(tmp_path) not in file.read_bytes()


def test_the_bundled_model_gives_our_output_with_plain_generate(tmp_path):
    out, ours = export("pretrained", "huggingface", tmp_path / "out"), engine.load()
    model, tokenizer = opened(out)
    lines = [source for source, _ in load_corpus("demo").test[:20]]
    greedy, beam = ([t.text for t in ours.translate_many(lines, n, as_is=True)] for n in (1, 4))
    assert generated(model, tokenizer, lines, num_beams=1) == greedy
    # The two beam searches prune differently.
    assert sum(map(str.__eq__, generated(model, tokenizer, lines), beam)) >= 19
    assert tokenizer(ODD).input_ids == ours.tokenizer.encode_sources(ODD)
    assert engine.load(out).translate("where is tom").text == ours.translate("where is tom").text


@pytest.mark.parametrize("tokens", ["subwords", "words", "bare_words"])
def test_our_tokenizers_cut_and_join_odd_text_alike(tokens):
    pairs = [(line, f"{line} 我们 是") for line in ODD[1:]] + load_corpus("demo").dev[:50]
    ours = Tokenizer.learn(pairs, Config.of({"tokens": tokens, "tie_embeddings": False}).data)
    theirs = described(ours)
    theirs.encode_special_tokens = True
    for source, target in pairs:
        [ids], [written] = ours.encode_sources([source]), ours.encode_targets([target])
        assert theirs.encode(source).ids == ids
        renumbered = [theirs.token_to_id(ours.target.pieces[each]) for each in written]
        assert theirs.decode(renumbered) == ours.target.decode(written)


@pytest.fixture
def shaped(tmp_path):
    """A model file of these settings, with random weights."""

    def make(settings):
        changes = {
            name: {"true": True, "false": False}.get(value, value)
            for name, value in (each.split("=") for each in settings.split())
        }
        config = Config.of({"d_model": 16, "d_ff": 24, "vocab_size": 400} | changes)
        pairs = [(f"{SOURCE} {n}", f"{TARGET} {n}") for n in range(5)] + [("Zanzibar", "Zanzíbar")]
        tokenizer = Tokenizer.learn(pairs, config.data)
        torch.manual_seed(0)
        model = build_model(config.model, VocabularySizes(*tokenizer.sizes))
        weights = {name: t + torch.randn_like(t) / 3 for name, t in named_weights(model).items()}
        bundled = ModelFile.load(find_weights("pretrained")).metadata
        ModelFile(replace(bundled, config=config, tokenizer=tokenizer), weights).save(path)
        return path

    path = tmp_path / "shaped.safetensors"
    return make


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ("arch=fg", "marian"),
        ("arch=fg bias=true tie_embeddings=false activation=silu", "marian"),
        ("arch=fg positions=learned attention_scaling=false bias=true", "marian"),
        ("arch=fg tokens=words tie_embeddings=false positions=none", "marian"),
        ("activation=gelu", "pegasus"),
        ("positions=fairseq tie_output=false", "pegasus"),
        ("positions=learned tokens=bare_words tie_embeddings=false bias=true", "pegasus"),
        ("norm=rms positions=relative", "t5"),
        ("norm=rms positions=none activation=geglu attention_scaling=false", "t5"),
        ("norm=rms positions=relative activation=swiglu tokens=words tie_embeddings=false", "t5"),
    ],
)
def test_a_model_trained_here_becomes_the_architecture_that_fits(shaped, tmp_path, settings, kind):
    out = export(shaped(settings), "huggingface", tmp_path / "out")
    assert json.loads((out / "config.json").read_text())["model_type"] == kind
    assert not any(b"anzibar" in file.read_bytes() for file in out.iterdir())
    ours = engine.load(tmp_path / "shaped.safetensors")
    ours.tokenizer = without_rare_words(
        tmp_path / "shaped.safetensors", None, print
    ).metadata.tokenizer
    assert_same_model(ours, out)


@pytest.mark.parametrize(
    "settings",
    [
        *("positions=rotary", "positions=relative", "activation=swiglu", "norm=none"),
        *("residuals=false", "causal_mask=false", "norm=rms positions=sinusoidal"),
        *("norm=rms positions=relative bias=true", "arch=fg norm=rms"),
    ],
)
def test_what_no_architecture_expresses_is_refused_by_name(shaped, tmp_path, settings):
    with pytest.raises(engine.UserError, match=settings.split()[-1]):
        export(shaped(settings), "huggingface", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["shaped.safetensors"]


def test_a_new_export_leaves_the_users_files_and_none_of_the_old(published, tmp_path):
    out = export(published("opus"), "huggingface", tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    export(published("t5"), "huggingface", out)
    assert (out / "notes.txt").exists() and not (out / "source.spm").exists()
    assert len({file.stat().st_mode for file in out.iterdir()}) == 1
    with pytest.raises(engine.UserError, match="not an earlier huggingface export"):
        export("pretrained", "huggingface", published("opus"))
