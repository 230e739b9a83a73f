"""What a run or a model remembers of its corpus."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from engine.corpus.languages import UNKNOWN, base_language
from engine.corpus.records import Junk, Reason, Report
from engine.errors import UserError

KEEPING_JUNK = "To train on such junk as well, give --set drop_junk=false."
CORPUS_REMEDY = "Put it back, point to a copy with --data, or start a new run with --init."


class CorpusFacts(Struct, frozen=True, kw_only=True):
    """What a run knows of its corpus without opening it."""

    name: str
    fingerprint: str
    source_language: str
    target_language: str
    synthetic: bool
    train_pairs: int
    target_bytes: int  # in the training split; four make a token, roughly
    notes: list[str] = []  # what was left out, and anything else that the user should be told

    def require_same(self, fingerprint: str, names: Iterable[str]) -> None:
        if fingerprint != self.fingerprint:
            data = " or ".join(names)
            raise UserError(f"The corpus {data} has changed since the run began. {CORPUS_REMEDY}")

    def direction_differs(self, source: str, target: str) -> str | None:
        """The end of a sentence about a model of this corpus, if given pairs of other languages."""
        own, other = (self.source_language, self.target_language), (source, target)
        if UNKNOWN in (own, other) or [*map(base_language, own)] == [*map(base_language, other)]:
            return None
        return f"translates {'-'.join(own)}, but these pairs are {'-'.join(other)}."


def notes_on(report: Report, kept: Collection[Reason] = ()) -> list[str]:
    """Every warning of a report as a sentence. Lines are used after all for the `kept` reasons."""
    notes = []
    for drop in report.dropped:
        lines = f"line{'s' * (drop.count > 1)} of {drop.file}"
        what = f"{drop.reason} {lines}"
        if drop.reason == Reason.HELD_OUT:
            what = f"{lines} also found in the dev or test file"
        elif drop.reason == Reason.LENGTH_RATIO:
            what = f"{lines} with a wild length ratio"
        verb = "Kept" if drop.reason in kept else "Left out"
        notes.append(f"{verb} {drop.count:,} {what} ({drop.where}).")
    if any(isinstance(drop, Junk) for drop in report.dropped):
        notes.append(KEEPING_JUNK)
    return [*notes, *report.notes]
