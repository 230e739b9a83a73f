"""Tidy each sentence, and keep count of every row that is left out."""

import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from engine.corpus.records import EXAMPLE_LINES, Dropped, Pair, Reason, Row

MAX_SENTENCE_CHARACTERS = 6000  # About a thousand words.
# Byte-order marks, and a terminal's codes for colours and links.
_INVISIBLE = re.compile(r"\ufeff|\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B|\][^\a\x1b]*(?:\a|\x1b\\))")
# Control characters, no-break spaces, line separators and stray halves of surrogate pairs.
_AS_SPACE = re.compile("[\x00-\x1f\x7f-\xa0\u202f\u2028\u2029\ud800-\udfff]")
# Combining marks count as letters: in Hindi or Thai they are the vowels.
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}--\p{Variation_Selector}]+", regex.VERSION1)


class Filtered(NamedTuple):
    usable: list[Pair]  # every row that holds a pair, in order
    kept: list[Pair]  # the same, without duplicates and held-out pairs
    line_numbers: Sequence[int]  # of the kept pairs
    dropped: list[Dropped]


def clean(text: str) -> str:
    if not text.isprintable():
        text = _AS_SPACE.sub(" ", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", text).strip()


def sentence_key(sentence: str) -> str:
    """Equal for sentences that differ only in case, punctuation and spacing.

    Runs store hashes of this, so a change would make them forget what they were trained on.
    """
    folded = sentence.casefold().replace("i\u0307", "i").replace("ı", "i")  # Turkish İ/i and I/ı
    letters = folded.replace(" ", "")
    return _NOT_LETTERS.sub("", letters) or letters


def filter_rows(
    rows: Iterable[Row], file: str, keep_duplicates: bool, held_out: Iterable[Pair] = ()
) -> Filtered:
    """Sort rows into pairs to keep and the rest, which include any pair in `held_out`."""
    held_out_targets: dict[str, set[str]] = defaultdict(set)
    for source, target in held_out:
        held_out_targets[sentence_key(source)].add(sentence_key(target))

    def is_held_out(source: str, target: str) -> bool:
        targets = held_out_targets.get(sentence_key(source))
        return targets is not None and sentence_key(target) in targets

    usable: list[Pair] = []
    kept: list[Pair] = []
    line_numbers = array("I")
    distinct: set[Pair] = set()
    counts: Counter[Reason] = Counter()
    examples: dict[Reason, list[int]] = defaultdict(list)
    for line, row in rows:
        if isinstance(row, Reason):
            reason = row
        elif not all(pair := (clean(row[0]), clean(row[1]))):
            reason = Reason.EMPTY
        elif max(len(pair[0]), len(pair[1])) > MAX_SENTENCE_CHARACTERS:
            reason = Reason.OVER_LONG
        else:
            usable.append(pair)
            if held_out_targets and is_held_out(*pair):
                reason = Reason.HELD_OUT
            elif pair in distinct and not keep_duplicates:
                reason = Reason.DUPLICATE
            else:
                kept.append(pair)
                line_numbers.append(line)
                distinct.add(pair)
                continue
        counts[reason] += 1
        if counts[reason] <= EXAMPLE_LINES:
            examples[reason].append(line)
    reasons = [reason for reason in Reason if counts[reason]]
    dropped = [Dropped(why, file, counts[why], tuple(examples[why])) for why in reasons]
    return Filtered(usable, kept, line_numbers, dropped)
