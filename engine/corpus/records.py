"""What the readers hand over, and the report on what became of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from engine.errors import UserError

Pair = tuple[str, str]

EXAMPLE_LINES = 5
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
    FUZZY = "fuzzy"  # Marked by a translator's program as not yet translated properly.
    OBSOLETE = "obsolete"
    # Junk, which only `Corpus.without_junk` drops.
    UNTRANSLATED = "untranslated"
    SWAPPED = "swapped"
    LENGTH_RATIO = "length-ratio"


# A line number, with the raw pair found there or the reason why there is none.
Row = tuple[int, Pair | Reason]


class OneSided(UserError):
    """A file has sentences but no translations, as a shared task's test set often has."""


class NoRows(UserError):
    """A file is empty or has only a header, as some shards of a corpus may."""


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

    @property
    def name(self) -> str:
        if len(self.files) > 2:
            return f"{self.files[0]} ... {self.files[-1]}"
        return " + ".join(self.files) or "the grammar"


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
class Junk(Dropped):
    examples: tuple[Pair, ...]  # The pairs on those lines.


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
