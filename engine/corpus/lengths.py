"""How long a corpus's sentences are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import regex

from engine.corpus.records import Pair
from engine.progress import Progress, silent

_EVEN_BINS = 5
# Unicode lets a line break between these letters, since their scripts put no spaces between words.
_UNSPACED = regex.compile(r"[\p{Line_Break=SA}\p{Line_Break=ID}\p{Tibetan}]")


@dataclass(frozen=True)
class Histogram:
    unit: str  # "words", or "characters" for a script written without spaces.
    bins: list[tuple[int, int, int]]  # The shortest length, the longest, and how many sentences.


def length_histograms(pairs: Sequence[Pair], progress: Progress = silent) -> list[Histogram]:
    """Of the sources and of the targets."""
    from engine.corpus.store import map_chunks  # NumPy is slow to import.

    samples = map(" ".join, zip(*pairs[:: len(pairs) // 200 + 1], strict=True))
    units = ["characters" if 2 * len(_UNSPACED.findall(s)) > len(s) else "words" for s in samples]
    sources, targets = Counter[int](), Counter[int]()
    for source, target in map_chunks(partial(_count, units), pairs, "Measuring", progress):
        sources.update(source)
        targets.update(target)
    return list(map(_histogram, units, (sources, targets)))


def _count(units: Sequence[str], pairs: Sequence[Pair]) -> list[Counter[int]]:
    return [
        Counter(map(len, sentences if unit == "characters" else map(str.split, sentences)))
        for unit, sentences in zip(units, zip(*pairs, strict=True), strict=True)
    ]


def _histogram(unit: str, lengths: Counter[int]) -> Histogram:
    # Even bins cover 99% of the sentences and a last one takes the tail, which would squash them.
    ordered = sorted(lengths)
    totals = accumulate(lengths[length] for length in ordered)
    enough = 0.99 * lengths.total()
    usual = next(n for n, total in zip(ordered, totals, strict=True) if total >= enough)
    step = -(-usual // _EVEN_BINS)
    edges = [(low, low + step - 1) for low in range(1, usual + 1, step)]
    if ordered[-1] > edges[-1][1]:
        edges.append((edges[-1][1] + 1, ordered[-1]))
    bins = [(low, high, sum(lengths[n] for n in range(low, high + 1))) for low, high in edges]
    return Histogram(unit, bins)
