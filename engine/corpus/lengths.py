"""How long a corpus's sentences are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import regex

from engine.corpus.records import Pair

_EVEN_BINS = 5
# Unicode lets a line break between these letters, since their scripts put no spaces between words.
_UNSPACED = regex.compile(r"[\p{Line_Break=SA}\p{Line_Break=ID}\p{Tibetan}]")


@dataclass(frozen=True)
class Histogram:
    unit: str  # "words", or "characters" for a script written without spaces.
    bins: list[tuple[int, int, int]]  # The shortest length, the longest, and how many sentences.


def length_histograms(pairs: Sequence[Pair]) -> tuple[Histogram, Histogram]:
    """Of the sources and of the targets."""
    return _histogram([pair[0] for pair in pairs]), _histogram([pair[1] for pair in pairs])


def _histogram(sentences: list[str]) -> Histogram:
    sample = " ".join(sentences[:: len(sentences) // 200 + 1])
    unit = "characters" if 2 * len(_UNSPACED.findall(sample)) > len(sample) else "words"
    lengths = Counter(map(len, sentences if unit == "characters" else map(str.split, sentences)))

    # Even bins cover 99% of the sentences and a last one takes the tail, which would squash them.
    ordered = sorted(lengths)
    totals = accumulate(lengths[length] for length in ordered)
    usual = next(
        n for n, total in zip(ordered, totals, strict=True) if total >= 0.99 * len(sentences)
    )
    step = -(-usual // _EVEN_BINS)
    edges = [(low, low + step - 1) for low in range(1, usual + 1, step)]
    if ordered[-1] > edges[-1][1]:
        edges.append((edges[-1][1] + 1, ordered[-1]))
    bins = [(low, high, sum(lengths[n] for n in range(low, high + 1))) for low, high in edges]
    return Histogram(unit, bins)
