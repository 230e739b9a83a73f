"""From the rows that were read to a corpus: cleaned, split and reported on."""

from itertools import chain

from engine.corpus.cleaning import sift
from engine.corpus.records import Corpus, Dropped, Pair, Reading, Report
from engine.errors import UserError
from engine.progress import Progress


def assemble(
    name: str, readings: dict[str, tuple[str, Reading]], progress: Progress, synthetic: bool
) -> Corpus:
    from engine.corpus.splitting import seeded_split  # NumPy stays out of the import path.

    splits: dict[str, list[Pair]] = {}
    dropped: list[Dropped] = []
    for split, (file, reading) in readings.items():
        # Repeats stay in a given dev or test set, so that scores compare with other people's.
        splits[split], left_out = sift(reading.rows, file, keep_duplicates=split != "train")
        dropped += left_out
        if not splits[split]:
            found = ", ".join(f"{drop.count:,} {drop.reason}" for drop in left_out) or "no lines"
            raise UserError(f"{file} has no usable sentence pairs (found {found}). Check the file.")
    pairs = list(chain.from_iterable(splits.values()))

    notes = []
    held_out = {*splits.get("dev", ()), *splits.get("test", ())}
    if leaked := len(held_out.intersection(splits.get("train", ()))):
        notes.append(f"The train files also hold {leaked:,} of the given dev and test pairs.")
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
        dropped=tuple(dropped),
        seeded_splits=seeded,
        notes=tuple(notes),
    )
    train, dev, test = (splits.get(split, []) for split in ("train", "dev", "test"))
    return Corpus(name, *parts[0].languages, synthetic, train, dev, test, pairs, report)
