"""Tidy each sentence, and keep count of every row that is left out."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from engine.corpus.records import Dropped, Pair, Reason, Row

MAX_SENTENCE_CHARACTERS = 6000  # About a thousand words.
_EXAMPLE_LINES = 5
# Control characters, no-break spaces, line separators and stray halves of surrogate pairs.
_AS_SPACE = re.compile("[\x00-\x1f\x7f-\xa0\u202f\u2028\u2029\ud800-\udfff]")


def clean(text: str) -> str:
    if not text.isprintable():
        text = _AS_SPACE.sub(" ", text).replace("\ufeff", "")
    return unicodedata.normalize("NFC", text).strip()


def sift(rows: Iterable[Row], file: str, keep_duplicates: bool) -> tuple[list[Pair], list[Dropped]]:
    """The usable pairs in their order, and an account of the rest."""
    kept: list[Pair] = []
    seen: set[Pair] = set()
    counts: Counter[Reason] = Counter()
    examples: dict[Reason, list[int]] = defaultdict(list)
    for line, row in rows:
        if isinstance(row, Reason):
            reason = row
        elif not all(pair := (clean(row[0]), clean(row[1]))):
            reason = Reason.EMPTY
        elif max(len(pair[0]), len(pair[1])) > MAX_SENTENCE_CHARACTERS:
            reason = Reason.OVER_LONG
        elif pair in seen and not keep_duplicates:
            reason = Reason.DUPLICATE
        else:
            kept.append(pair)
            seen.add(pair)
            continue
        counts[reason] += 1
        if counts[reason] <= _EXAMPLE_LINES:
            examples[reason].append(line)
    reasons = [reason for reason in Reason if counts[reason]]
    return kept, [Dropped(why, file, counts[why], tuple(examples[why])) for why in reasons]
