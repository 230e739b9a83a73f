"""From the rows that were read to a corpus: cleaned, split and reported on."""

from collections.abc import Mapping, Sequence

from engine.corpus.cleaning import Filtered, filter_rows
from engine.corpus.corpus import Corpus
from engine.corpus.records import Pair, Reading, Reason, Report
from engine.corpus.text_checks import notes_on_text
from engine.errors import UserError
from engine.progress import Progress

_SPLITS = ("train", "dev", "test")


def lines_as_given(corpus: Corpus) -> Mapping[str, Sequence[Pair]]:
    return corpus.lines


def assemble(
    name: str,
    readings: dict[str, Reading],
    progress: Progress,
    notes: Sequence[str] = (),
    edition: str | None = None,
) -> Corpus:
    from engine.corpus.splitting import seeded_split  # NumPy is slow to import.

    filtered = _filter_files(readings)
    splits = {split: found.kept for split, found in filtered.items()}
    pairs = [pair for found in filtered.values() for pair in found.kept]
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
    origin = (readings["train"].name, filtered["train"].line_numbers) if train else ("", ())
    return Corpus(name, *languages, synthetic, train, dev, test, pairs, lines, report, *origin)


def _filter_files(readings: dict[str, Reading]) -> dict[str, Filtered]:
    """The train file is read last, so that the dev and test pairs can be left out of it."""
    filtered: dict[str, Filtered] = {}
    for split in sorted(readings, key=lambda split: split == "train"):
        rows, file = readings[split].rows, readings[split].name
        if split == "train":
            held_out = [pair for found in filtered.values() for pair in found.kept]
            found = filter_rows(rows, file, keep_duplicates=False, held_out=held_out)
        else:  # Repeats stay in a given dev or test set, so that scores compare with other people's
            found = filter_rows(rows, file, keep_duplicates=True)
        if not found.kept:
            if any(drop.reason == Reason.HELD_OUT for drop in found.dropped):
                raise UserError(
                    f"Every pair of {file} is also in the dev or test file, so none is left to "
                    "train on. Give that file alone, and it is split for you."
                )
            counts = ", ".join(f"{drop.count:,} {drop.reason}" for drop in found.dropped)
            raise UserError(
                f"{file} has no usable sentence pairs (found {counts or 'no rows'}). Check it."
            )
        filtered[split] = found
    return {split: filtered[split] for split in _SPLITS if split in filtered}
