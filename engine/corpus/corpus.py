"""A loaded corpus: its pairs, its splits and the report on them."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from engine.corpus.records import EXAMPLE_LINES, SPLIT_NAMES, Junk, Pair, Report
from engine.errors import UserError
from engine.progress import Progress, silent


@dataclass(frozen=True)
class Corpus:
    name: str
    source_language: str
    target_language: str
    synthetic: bool
    train: Sequence[Pair] = field(repr=False)
    dev: Sequence[Pair] = field(repr=False)
    test: Sequence[Pair] = field(repr=False)
    pairs: Sequence[Pair] = field(repr=False)  # All three splits, in file order.
    # Every pair of each split's file, with duplicates and held-out pairs left in.
    lines: Mapping[str, Sequence[Pair]] = field(repr=False, compare=False)
    report: Report
    # `pairs` starts with those of the train file: its name, and the line of each.
    train_file: str = field(default="", repr=False, compare=False)
    line_numbers: Sequence[int] = field(default=(), repr=False, compare=False)

    def without_junk(self, progress: Progress = silent) -> "Corpus":
        """Without untranslated copies, swapped sides and wild length ratios.

        They leave training and the splits that were drawn. No pair moves to another split, and
        given dev and test files stay whole, so that scores on them compare with other people's.
        """
        import numpy as np  # It is slow to import.

        from engine.corpus.junk import KINDS, learn_junk_filter, sample_of
        from engine.corpus.store import joined, map_pairs, take, without

        pairs = self.pairs[: len(self.line_numbers)]
        if self.synthetic or not pairs:
            return self
        drawn = self.report.seeded_splits
        languages = self.source_language, self.target_language
        dev = () if "dev" in drawn else self.dev
        junk_filter = learn_junk_filter(self.name, languages, sample_of(pairs), pairs, dev)
        kinds = map_pairs(junk_filter.kinds, pairs, "Finding junk", progress)
        dropped = list(self.report.dropped)
        for index, reason in enumerate(KINDS):
            if len(found := (kinds == index).nonzero()[0]):
                first = found[:EXAMPLE_LINES].tolist()
                lines = tuple(self.line_numbers[i] for i in first)
                examples = tuple(pairs[i] for i in first)
                dropped.append(Junk(reason, self.train_file, len(found), lines, examples))
        junk, is_good = take(pairs, kinds >= 0), kinds < 0

        def kept(split: str) -> Sequence[Pair]:
            given: Sequence[Pair] = getattr(self, split)
            return without(given, junk) if split in ("train", *drawn) else given

        notes = (*self.report.notes, *junk_filter.notes)
        return replace(
            self,
            train=kept("train"),
            dev=kept("dev"),
            test=kept("test"),
            pairs=joined([take(pairs, is_good), self.pairs[len(pairs) :]]),
            line_numbers=array("I", np.asarray(self.line_numbers)[is_good].tobytes()),
            report=replace(self.report, dropped=tuple(dropped), notes=notes),
        )

    def split(self, name: str) -> Sequence[Pair]:
        """The pairs of one split, of which there is at least one."""
        if name not in SPLIT_NAMES:
            raise UserError(f"There is no split called '{name}'. Choose train, dev or test.")
        split = SPLIT_NAMES[name]
        pairs: Sequence[Pair] = getattr(self, split)
        if pairs:
            return pairs
        if split in self.report.seeded_splits:
            raise UserError(
                f"{self.name} has too few unrelated pairs to hold out a {split} split. "
                f"Add pairs, or give a folder with {split} files of its own."
            )
        raise UserError(f"{self.name} has no {split} split. Add {split} files beside the others.")
