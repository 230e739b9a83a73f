"""Copies of a sentence that differ in case or punctuation do not make its words common."""

from pathlib import Path

from engine.export import export
from engine.model.file import ModelFile

RELEASED = Path(__file__).parents[1] / "stored" / "format-1" / "words" / "best.safetensors"


def test_near_copies_count_once_when_a_released_model_is_exported(tmp_path):
    model = ModelFile.load(RELEASED)
    model.metadata.tokenizer.source.pieces[-2:] = ["zorblat", "quixel"]
    model.save(tmp_path / "old")
    sources = [f"The zorblat{end}" for end in (".", "!", "?", "...", "", " .")]
    sources += [f"Quixel {number}." for number in range(6)]
    (data := tmp_path / "corpus").mkdir()
    (data / "train.tsv").write_text("".join(f"{s}\tAlgo {n}.\n" for n, s in enumerate(sources)))
    (data / "dev.tsv").write_text("Go.\tVe.\n")
    export(tmp_path / "old", "model", tmp_path / "out", data=str(data))
    pieces = ModelFile.load(tmp_path / "out").metadata.tokenizer.source.pieces
    assert "quixel" in pieces and "zorblat" not in pieces
