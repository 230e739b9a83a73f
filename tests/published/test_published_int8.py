"""Each family through CTranslate2: as an export, and as the int8 back end."""

import json

import ctranslate2
import numpy as np
import pytest
import sentencepiece
import tokenizers

import engine
from engine.analysis.what_if import forced
from engine.export import export
from engine.fast.ctranslate import convert
from engine.text.special_tokens import END

SOURCE, TARGET = "I want the red book.", "Quiero el libro rojo."


def pieces(folder, side, text):
    """As a user of the export would cut text, with nothing but its files."""
    prefix = json.loads((folder / "config.json").read_text())[f"{side}_prefix"]
    if (folder / "tokenizer.json").exists():
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        return prefix + tokenizer.encode(text, add_special_tokens=False).tokens
    processor = sentencepiece.SentencePieceProcessor(str(folder / f"{side}.spm"))
    return prefix + processor.encode(text, out_type=str)


def test_an_export_scores_as_we_do(published, family, tmp_path):
    ours = engine.load(published(family))
    folder = export(published(family), "ctranslate2", tmp_path / "out")
    source, target = pieces(folder, "source", SOURCE), pieces(folder, "target", TARGET)
    if ours.needs_direction:  # the user puts the tags in
        ours = ours.directed("en-es")
        source[:0] = [ours.tokenizer.source.pieces[i] for i in ours.tokenizer.source_prefix]
        target[:0] = [ours.tokenizer.target.pieces[i] for i in ours.tokenizer.target_prefix]
    [scored] = ctranslate2.Translator(str(folder), intra_threads=1).score_batch([source], [target])
    score = sum(scored.log_probs) / len(scored.log_probs)
    assert score == pytest.approx(forced(ours, SOURCE, TARGET).score, abs=1e-3)


@pytest.mark.parametrize("beam", [1, 3])
def test_int8_writes_tags_and_scores_as_torch_does(published, family, beam, monkeypatch, tmp_path):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    # Random weights babble, and every line would be handed back to torch.
    monkeypatch.setattr("engine.decoding.int8_backend.Int8Backend._unsound", lambda *_: [])
    # Left in 32 bits, the scores can be compared closely.
    monkeypatch.setattr("engine.fast.ctranslate.convert", lambda *given: convert(*given[:3]))
    translator = engine.load(published(family), langs="en-es", precision="int8")
    [sentence] = translator.translate(SOURCE, beam).sentences
    tag, ids = translator.tokenizer.target_prefix, sentence.target_ids
    assert ids[: len(tag)] == tag
    probs = np.exp(translator.xray(sentence).log_probs)
    probs[:, :END] = probs[len(tag), END] = 0  # CTranslate2 shares out what may not be written
    log_probs = np.log(probs[range(len(ids)), ids] / probs.sum(axis=1))
    assert sentence.score == pytest.approx(log_probs[len(tag) :].sum() / len(ids), abs=1e-3)


def test_the_real_t5_small_translates_in_int8(t5_small):
    translation = engine.load(t5_small, precision="int8").translate("The house is small.")
    assert translation.text == "Das Haus ist klein."
