"""From the rows that were read to a corpus: cleaned, split and reported on."""

from array import array
from collections.abc import Sequence

from engine.corpus.corpus import Corpus
from engine.corpus.filtering import filter_readings
from engine.corpus.records import Reading, Report
from engine.corpus.splitting import seeded_split
from engine.corpus.store import joined
from engine.corpus.text_checks import notes_on_text
from engine.progress import Progress

_SPLITS = ("train", "dev", "test")


def assemble(
    name: str,
    readings: dict[str, Reading],
    progress: Progress,
    notes: Sequence[str] = (),
    edition: str | None = None,
) -> Corpus:
    unordered = filter_readings(readings, progress)
    filtered = {split: unordered[split] for split in _SPLITS if split in unordered}
    splits = {split: found.kept for split, found in filtered.items()}
    pairs = joined(list(splits.values()))
    dropped = tuple(drop for found in filtered.values() for drop in found.dropped)

    seeded: tuple[str, ...] = ()
    if "train" in splits and "dev" not in splits:  # Training cannot do without a dev set.
        seeded = ("dev",) if "test" in splits else ("dev", "test")
        splits |= seeded_split(splits["train"], seeded, progress)

    parts = list(readings.values())
    languages = parts[0].languages
    notes = [*notes, *notes_on_text(name, pairs, languages)]
    report = Report(
        format="; ".join(dict.fromkeys(part.format for part in parts)),
        encoding=", ".join(dict.fromkeys(part.encoding for part in parts)),
        files=tuple(file for part in parts for file in part.files),
        read=len(pairs) + sum(drop.count for drop in dropped),
        dropped=dropped,
        seeded_splits=seeded,
        edition=edition,
        notes=(*notes, *(note for part in parts for note in part.notes)),
    )
    train, dev, test = (splits.get(split, []) for split in _SPLITS)
    lines = {split: found.usable for split, found in filtered.items()}
    synthetic = not report.files
    origin: tuple[str, Sequence[int]] = "", ()
    if train:
        origin = readings["train"].name, array("I", filtered["train"].line_numbers.tobytes())
    return Corpus(name, *languages, synthetic, train, dev, test, pairs, lines, report, *origin)
