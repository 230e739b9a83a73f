"""From the rows that were read to a corpus: cleaned, split and reported on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from engine.corpus.cleaning import Filtered, filter_rows
from engine.corpus.records import Corpus, Pair, Reading, Reason, Report
from engine.errors import UserError
from engine.progress import Progress

_SPLITS = ("train", "dev", "test")


@dataclass(frozen=True, kw_only=True)
class _CorpusWithLines(Corpus):
    lines: Mapping[str, Sequence[Pair]] = field(repr=False, compare=False)


def lines_as_given(corpus: Corpus) -> Mapping[str, Sequence[Pair]]:
    """Every pair of the train, dev and test files, with duplicates and held-out pairs left in."""
    assert isinstance(corpus, _CorpusWithLines)
    return corpus.lines


def assemble(
    name: str, readings: dict[str, tuple[str, Reading]], progress: Progress, synthetic: bool
) -> Corpus:
    from engine.corpus.splitting import seeded_split  # NumPy stays out of the import path.

    filtered = _filter_files(readings)
    splits = {split: found.kept for split, found in filtered.items()}
    pairs = [pair for found in filtered.values() for pair in found.kept]
    dropped = tuple(drop for found in filtered.values() for drop in found.dropped)

    seeded: tuple[str, ...] = ()
    if "train" in splits and "dev" not in splits:  # Training cannot do without a dev set.
        seeded = ("dev",) if "test" in splits else ("dev", "test")
        splits |= seeded_split(splits["train"], seeded, progress)

    parts = [reading for _, reading in readings.values()]
    report = Report(
        format="; ".join(dict.fromkeys(reading.format for reading in parts)),
        encoding=", ".join(dict.fromkeys(reading.encoding for reading in parts)),
        files=(),
        read=len(pairs) + sum(drop.count for drop in dropped),
        dropped=dropped,
        seeded_splits=seeded,
    )
    train, dev, test = (splits.get(split, []) for split in _SPLITS)
    lines = {split: found.usable for split, found in filtered.items()}
    return _CorpusWithLines(
        name, *parts[0].languages, synthetic, train, dev, test, pairs, report, lines=lines
    )


def _filter_files(readings: dict[str, tuple[str, Reading]]) -> dict[str, Filtered]:
    """The train file is read last, so that the dev and test pairs can be left out of it."""
    filtered: dict[str, Filtered] = {}
    for split in sorted(readings, key=lambda split: split == "train"):
        file, reading = readings[split]
        if split == "train":
            held_out = [pair for found in filtered.values() for pair in found.kept]
            found = filter_rows(reading.rows, file, keep_duplicates=False, held_out=held_out)
        else:  # Repeats stay in a given dev or test set, so that scores compare with other people's
            found = filter_rows(reading.rows, file, keep_duplicates=True)
        if not found.kept:
            if any(drop.reason == Reason.HELD_OUT for drop in found.dropped):
                raise UserError(
                    f"Every pair of {file} is also in the dev or test file, so none is left to "
                    "train on. Give that file alone, and it is split for you."
                )
            counts = ", ".join(f"{drop.count:,} {drop.reason}" for drop in found.dropped)
            raise UserError(
                f"{file} has no usable sentence pairs (found {counts or 'no lines'}). "
                "Check the file."
            )
        filtered[split] = found
    return {split: filtered[split] for split in _SPLITS if split in filtered}
