"""The sentences that a model was trained on, kept as hashes so that no text is stored."""

import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.corpus.cleaning import sentence_key
from engine.corpus.records import Pair
from engine.errors import UserError
from engine.system.files import replacing

SEEN_FILE = "seen.npz"
# About 3 bytes a sentence on disk. Among n hashes, a new sentence is taken for a seen one with a
# chance of n / 2**42: one in 400,000 at ten million.
_HASH_BITS = 42


@dataclass(frozen=True, eq=False)
class SeenSentences:
    """Of both languages together, ignoring case and punctuation."""

    hashes: NDArray[np.uint64]  # sorted
    complete: bool = True  # False if the model may have been trained on others too

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> "SeenSentences":
        return cls(_sorted_set(_hashes(chain.from_iterable(pairs))))

    @classmethod
    def unknown(cls) -> "SeenSentences":
        return cls(np.empty(0, np.uint64), complete=False)

    def __or__(self, other: "SeenSentences") -> "SeenSentences":
        hashes = _sorted_set(np.concatenate([self.hashes, other.hashes]))
        return SeenSentences(hashes, self.complete and other.complete)

    def contains(self, sentences: Iterable[str]) -> NDArray[np.bool_]:
        wanted = _hashes(sentences)
        return self.hashes.searchsorted(wanted, "right") > self.hashes.searchsorted(wanted, "left")

    def save(self, path: Path) -> None:
        """The gaps between hashes are small, so with their bytes regrouped they compress well."""
        gaps = np.diff(self.hashes, prepend=np.uint64(0)).astype("<u8")
        gap_bytes = np.ascontiguousarray(gaps.view(np.uint8).reshape(-1, 8).T)  # (8, N)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, gap_bytes=gap_bytes, complete=self.complete)

    @classmethod
    def load(cls, path: Path) -> "SeenSentences | None":
        """None if there is no such file."""
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                gaps = np.ascontiguousarray(saved["gap_bytes"].T).view("<u8")
                return cls(gaps.cumsum(dtype=np.uint64), bool(saved["complete"]))
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
            raise UserError(f"{path} is damaged. Use another copy of it, or delete it.") from error


def _hashes(sentences: Iterable[str]) -> NDArray[np.uint64]:
    digests = bytearray()
    for sentence in sentences:
        digests += blake2b(sentence_key(sentence).encode(), digest_size=8).digest()
    return np.frombuffer(digests, "<u8") >> np.uint64(64 - _HASH_BITS)


def _sorted_set(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Sorts in place. `np.unique` takes several times the memory."""
    hashes.sort()
    return np.delete(hashes, np.flatnonzero(hashes[1:] == hashes[:-1]))
