"""Warnings about what other programs left in the text, which a model would learn to copy."""

import re

from engine.corpus.records import Corpus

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


def leftover_notes(corpus: Corpus) -> list[str]:
    sample = ["\n".join(pair) for pair in corpus.pairs[:: len(corpus.pairs) // _SAMPLE_PAIRS + 1]]
    notes = []
    for pattern, (what, remedy) in _LEFTOVERS.items():
        search = re.compile(pattern, re.MULTILINE).search
        share = sum(search(text) is not None for text in sample) / len(sample)
        if share >= 0.01:
            notes.append(
                f"About {share:.0%} of the pairs in {corpus.name} have {what}, which a model "
                f"would learn as text. {remedy}."
            )
    return notes
