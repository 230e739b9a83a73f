"""A published model is the same model here as under `transformers`."""

import functools
import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import engine
from engine.corpus import load_corpus
from engine.model import Tokens
from engine.text.special_tokens import START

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
        ("opus-many", "de-es", "translates en-roa alone"),
        ("opus", "es-en", "translates en-es alone"),
        ("t5", "en-fi", "translates en-es, but not en-fi"),
    ],
)
def test_a_missing_or_impossible_direction_is_refused(published, family, langs, message):
    with pytest.raises(engine.UserError, match=message):
        engine.load(published(family), langs=langs).translate("A book.")


def test_a_typed_tag_takes_the_place_of_the_chosen_one(published):
    tokenizer = engine.load(published("opus-many"), langs="en-es").tokenizer
    [ids] = tokenizer.encode_sources([">>fra<< A book."])
    assert [piece for i in ids if ">>" in (piece := tokenizer.source.pieces[i])] == [">>fra<<"]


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
        (functools.partial(edit_config, d_model=16), "of the shape"),
        (functools.partial(edit_config, quantization_config={"bits": 8}), "quantised"),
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


def resave(folder, change):
    tensors = change(safetensors.torch.load_file(folder / "model.safetensors"))
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def as_an_old_half_precision_pickle(folder):
    model, _ = reference(folder)
    (folder / "model.safetensors").unlink()
    torch.save(model.half().state_dict(), folder / "pytorch_model.bin")  # with its positions
    return "sinusoidal"


def in_shards(folder):
    model, _ = reference(folder)
    model.save_pretrained(folder / "parts", max_shard_size="50KB")
    (folder / "model.safetensors").unlink()
    shutil.copytree(folder / "parts", folder, dirs_exist_ok=True)


def with_learned_positions(folder):
    names = [f"model.{stack}.embed_positions.weight" for stack in ("encoder", "decoder")]
    resave(folder, lambda tensors: tensors | {name: torch.randn(64, 32) for name in names})
    return "learned"


def edit_vocabulary(folder, change):
    ids = json.loads((folder / "vocab.json").read_text())
    (folder / "vocab.json").write_text(json.dumps(change(ids)))


def without_pad(folder):
    edit_vocabulary(folder, lambda ids: {piece: i for piece, i in ids.items() if piece != "<pad>"})


def with_more_pieces_than_rows(folder):
    edit_vocabulary(folder, lambda ids: ids | {"<added>": len(ids)})


@pytest.mark.parametrize(
    "quirk",
    [
        *(as_an_old_half_precision_pickle, in_shards, with_learned_positions),
        *(without_pad, with_more_pieces_than_rows),
    ],
)
def test_a_repositorys_quirks_give_the_logits_of_transformers(published, tmp_path, quirk):
    folder = shutil.copytree(published("opus"), tmp_path / "model")
    positions = quirk(folder) or "sinusoidal"
    translator, (model, tokenizer) = engine.load(folder), reference(folder)
    assert translator.config.model.positions == positions
    for stack in (model.float().model.encoder, model.model.decoder):
        if positions == "sinusoidal":  # as they were before rounding
            stack.embed_positions.weight.data.copy_(stack.embed_positions.create_weight())
    assert_same_logits(translator, model, tokenizer, "")


def test_a_t5_with_only_sentencepiece_and_no_tasks_reads_the_same_ids(t5_small, tmp_path):
    import transformers

    from engine.importers.hub import huggingface_hub  # with timeouts that it can take

    name = t5_small.removeprefix("hf:")
    shutil.copyfile(
        huggingface_hub.hf_hub_download(name, "spiece.model"), tmp_path / "spiece.model"
    )
    config = transformers.T5Config(d_model=8, d_ff=8, d_kv=4, num_heads=2, num_layers=1)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path)
    lines, real = [source for source, _ in PAIRS], engine.load(t5_small).tokenizer
    assert engine.load(tmp_path).tokenizer.source_prefix == []
    assert engine.load(tmp_path, langs="en-de").tokenizer.encode_sources(lines) == (
        real.encode_sources(lines)
    )


@pytest.mark.parametrize("group", ["roa", "mul", "ROMANCE", "fr+es+it"])
def test_a_model_for_a_group_of_languages_takes_one_of_them(published, tmp_path, group):
    folder = shutil.copytree(published("opus"), tmp_path / "model")
    options = {"source_lang": group, "target_lang": "eng"}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    assert engine.load(folder).translate("Un livre. Un autre.").text
    assert engine.load(folder, langs="fr-en").directed("es-en").corpus.source_language == "es"
    with pytest.raises(engine.UserError, match="alone, not fr-de"):
        engine.load(folder, langs="fr-de")


def test_a_typed_language_tag_is_one_token(published):
    vocabulary = engine.load(published("opus-many")).tokenizer.source
    tagged, plain = vocabulary.encode([">>fra<< A book.", "A book."])
    assert tagged == [vocabulary.ids[">>fra<<"], *plain]


def test_a_cache_that_cannot_be_written_is_named(published, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(engine.UserError, match="ATTENTUI_CACHE"):
        engine.load(published("opus"))
