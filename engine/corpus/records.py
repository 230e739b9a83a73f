"""A loaded corpus, the report on it, and what the readers hand over to make them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from engine.errors import UserError

Pair = tuple[str, str]

SPLIT_NAMES = {"train": "train", "dev": "dev", "val": "dev", "valid": "dev", "test": "test"}


class Reason(StrEnum):
    """Why a row is not among the pairs."""

    HEADING = "heading"
    MARKUP = "markup"
    EMPTY = "empty"
    MALFORMED = "malformed"
    OVER_LONG = "over-long"
    DUPLICATE = "duplicate"
    HELD_OUT = "held-out"  # A training pair that is also in the dev or test file.


# A line number, with the raw pair found there or the reason why there is none.
Row = tuple[int, Pair | Reason]


class OneSided(UserError):
    """A file has sentences but no translations, as a shared task's test set often has."""


@dataclass(frozen=True)
class Options:
    """What the user said about how to read a corpus."""

    languages: Pair | None = None
    encoding: str | None = None
    columns: Pair | None = None


@dataclass(frozen=True)
class Reading:
    """A file as a reader understood it. The rows are read as they are asked for."""

    files: tuple[str, ...]  # Empty for generated pairs.
    format: str
    encoding: str
    languages: Pair
    rows: Iterable[Row]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dropped:
    reason: Reason
    file: str
    count: int
    lines: tuple[int, ...]  # The first few, counted from 1.

    @property
    def where(self) -> str:
        numbers = ", ".join(map(str, self.lines)) + ", ..." * (self.count > len(self.lines))
        return f"line{'s' * (self.count > 1)} {numbers}"


@dataclass(frozen=True)
class Report:
    """What was read, and what was dropped and why. `read` is the kept plus the dropped."""

    format: str
    encoding: str
    files: tuple[str, ...]
    read: int
    dropped: tuple[Dropped, ...]
    seeded_splits: tuple[str, ...]  # The splits that were drawn here rather than given.
    edition: str | None = None
    notes: tuple[str, ...] = ()  # Warnings, each in whole sentences that can be shown alone.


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
