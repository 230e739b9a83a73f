"""How a model translated a sentence at one step of its training."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.runs.metrics import PinRecord

if TYPE_CHECKING:
    from pathlib import Path

    from engine.decoding.translator import Translator


def pin_records(translator: "Translator", sentences: Sequence[str], step: int) -> list[PinRecord]:
    records = []
    for translation in translator.translate_many(sentences, beam=1):
        seen = translator.attention(translation)
        rows = [[round(weight, 3) for weight in row] for row in seen.weights.tolist()]
        source, text = translation.source, translation.text
        records.append(PinRecord(step, source, text, seen.columns, seen.rows, rows))
    return records


def from_snapshot(snapshot: "Path", sentence: str) -> PinRecord:
    """What the worker would have recorded, had the sentence been pinned at the time."""
    from engine.decoding.translator import Translator
    from engine.model.file import ModelFile

    file = ModelFile.load(snapshot)
    return pin_records(Translator(file.model(), file.metadata), [sentence], file.metadata.step)[0]
