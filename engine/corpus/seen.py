"""The sentences that a model was trained on, kept as hashes so that no text is stored."""

import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.corpus.cleaning import sentence_key
from engine.corpus.records import Pair
from engine.corpus.store import hashes_of, map_chunks, map_pairs
from engine.errors import UserError
from engine.progress import Progress, silent
from engine.system.files import replacing

SEEN_FILE = "seen.npz"
# About 3 bytes a sentence on disk. Among n hashes, a new sentence is taken for a seen one with a
# chance of n / 2**42: one in 400,000 at ten million.
_HASH_BITS = 42
_HASHES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class SeenSentences:
    """Of both languages together, ignoring case and punctuation."""

    hashes: NDArray[np.uint64]  # sorted
    complete: bool = True  # False if the model may have been trained on others too

    @classmethod
    def of(cls, pairs: Iterable[Pair], progress: Progress = silent) -> "SeenSentences":
        pairs = pairs if isinstance(pairs, Sequence) else list(pairs)
        hashes = map_pairs(_hashes_of_sides, pairs, "Hashing the training pairs", progress)
        return cls(_sorted_set(hashes.ravel()))

    @classmethod
    def unknown(cls) -> "SeenSentences":
        return cls(np.empty(0, np.uint64), complete=False)

    def __or__(self, other: "SeenSentences") -> "SeenSentences":
        few, hashes = sorted((self.hashes, other.hashes), key=len)
        if len(few):
            hashes = _sorted_set(np.concatenate([few, hashes]))
        return SeenSentences(hashes, self.complete and other.complete)

    def __le__(self, other: "SeenSentences") -> bool:
        return bool(other._has(self.hashes).all())

    def contains(self, sentences: Iterable[str]) -> NDArray[np.bool_]:
        return self._has(_hashes(sentences))

    def in_pairs(self, pairs: Sequence[Pair], progress: Progress = silent) -> NDArray[np.bool_]:
        """Whether each pair has a seen sentence on either side."""
        chunks = map_chunks(_hashes_of_sides, pairs, "Finding known sentences", progress)
        return np.concatenate([self._has(hashes).any(axis=1) for hashes in chunks])

    def _has(self, wanted: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return self.hashes.searchsorted(wanted, "right") > self.hashes.searchsorted(wanted, "left")

    def save(self, path: Path) -> None:
        """The gaps between hashes are small, so with their bytes regrouped they compress well."""
        gap_bytes = np.empty((8, len(self.hashes)), np.uint8)
        for start in range(0, len(self.hashes), _HASHES_AT_ONCE):
            some = slice(start, start + _HASHES_AT_ONCE)
            gaps = np.diff(self.hashes[some], prepend=self.hashes[start - 1] * (start > 0))
            gap_bytes[:, some] = gaps.astype("<u8").view(np.uint8).reshape(-1, 8).T
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, gap_bytes=gap_bytes, complete=self.complete)

    @classmethod
    def load(cls, path: Path) -> "SeenSentences | None":
        """None if there is no such file."""
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                gaps = np.ascontiguousarray(saved["gap_bytes"].T).view("<u8").ravel()
                return cls(gaps.cumsum(out=gaps), bool(saved["complete"]))
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
            raise UserError(f"{path} is damaged. Use another copy of it, or delete it.") from error


def _hashes(sentences: Iterable[str]) -> NDArray[np.uint64]:
    return hashes_of(map(sentence_key, sentences)) >> np.uint64(64 - _HASH_BITS)


def _hashes_of_sides(pairs: Sequence[Pair]) -> NDArray[np.uint64]:
    return _hashes(chain.from_iterable(pairs)).reshape(-1, 2)


def _sorted_set(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Sorts in place. `np.unique` takes several times the memory."""
    hashes.sort()
    return np.delete(hashes, np.flatnonzero(hashes[1:] == hashes[:-1]))
