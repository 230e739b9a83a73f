"""Warnings about a corpus's text: what other programs left in it, and which way round it is."""

import re
from collections.abc import Sequence

from engine.corpus.languages import is_written_in
from engine.corpus.records import Pair

_SAMPLE_PAIRS = 5000
_LEFTOVERS = {
    r"\w@@(?: |$)|(?:^| )▁\w": ("subword marks (@@ or ▁)", "Join the pieces into words"),
    r"&(?:amp|apos|quot|lt|gt|nbsp|[a-zA-Z](?:acute|grave|tilde|uml)|#\d+|#x\w+);| @-@ ": (
        "HTML entities or Moses escapes (such as &apos; or @-@)",
        "Unescape them",
    ),
    r"<(?:seg|talkid|url)\b": ("XML tags (such as <seg>)", "Keep only the sentences"),
    "[ÃÐ][\xa1-\xbf]|â€|\ufffd": (
        "letters garbled by a wrong encoding (such as Ã© for é)",
        "Export the original again as UTF-8",
    ),
}


def notes_on_text(name: str, pairs: Sequence[Pair], languages: Pair) -> list[str]:
    sample = list(pairs[:: len(pairs) // _SAMPLE_PAIRS + 1])
    notes = []
    for pattern, (what, remedy) in _LEFTOVERS.items():
        search = re.compile(pattern).search
        share = sum(any(map(search, pair)) for pair in sample) / len(sample)
        if share >= 0.01:
            notes.append(
                f"About {share:.0%} of the pairs in {name} have {what}, which a model would learn "
                f"as text. {remedy}."
            )
    sides = ["".join(side) for side in zip(*sample[:: len(sample) // 200 + 1], strict=True)]
    if all(map(is_written_in, sides[::-1], languages)) and not all(
        map(is_written_in, sides, languages)
    ):
        notes.append(
            f"Going by their scripts, the pairs of {name} are not {'-'.join(languages)} but the "
            "other way round. To swap a table's columns, give --columns 2,1."
        )
    return notes
