"""What searches for translations. Token ids go in and come out: text is the translator's job."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from engine.decoding.results import Hypothesis
from engine.fast.idle_cores import idle_cores
from engine.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from engine.model import Transformer

type Ids = tuple[int, ...]

_WIDE_MODEL = 384  # from this width on, one sentence is enough work for several threads


class Search(NamedTuple):
    tokenizer: Tokenizer
    max_length: int
    beam: int
    n_best: bool = False  # the whole beam, and not only its best
    prefix: Sequence[int] = ()  # how every translation must begin


class Backend(ABC):
    model: "Transformer"  # for attention maps and losses, whatever does the searching

    @abstractmethod
    def search(self, sources: Sequence[Ids], how: Search) -> dict[Ids, list[Hypothesis]]:
        """Each source's translations, best first. None of them loops."""


def share_threads(threads: int, batches: int, d_model: int) -> tuple[int, int]:
    """How many batches to search side by side, and with how many threads each.

    Whole batches beat threads within each product, which only a wide model repays.
    """
    side_by_side = max(1, min(threads, batches))
    if d_model < _WIDE_MODEL or threads < 2 * side_by_side:
        return side_by_side, 1
    return side_by_side, max(1, idle_cores(threads) // side_by_side)


def length_cap(source: Sequence[int], prefix: Sequence[int]) -> int:
    """Hardly any translation has more tokens than this."""
    return 2 * len(source) + 10 + len(prefix)


def batches(sources: Sequence[Ids], rows: int, tokens: int) -> Iterator[list[Ids]]:
    """Sentences of about one length. The longest come first, so that threads end together."""
    waiting = sorted(set(sources), key=lambda ids: (len(ids), ids), reverse=True)
    start = 0
    while start < len(waiting):
        size = max(1, min(rows, tokens // len(waiting[start])))
        yield waiting[start : start + size]
        start += size
