"""Sequences of pairs of any size: lists while they are small, and views of a file when not.

The functions here take either kind, so that no other code needs to tell them apart.
"""

import os
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from itertools import accumulate, chain, filterfalse, islice
from operator import eq
from typing import IO, Any, overload

import numpy as np
from numpy.typing import NDArray

from engine.corpus.files import explaining_full_disk, scratch_file
from engine.corpus.records import Pair
from engine.progress import Progress, silent

MOST_CHARACTERS_IN_MEMORY = 16_000_000
PAIRS_AT_ONCE = 8192
_BUCKETS = 16  # Hashes are sorted a part at a time, to save memory.


class _Store:
    """Each sentence on a line of a file that has no name, and so cannot outlive the process."""

    def __init__(self, chunks: Iterable[list[Pair]]) -> None:
        ends = array("q", [0])
        with explaining_full_disk():
            self._file = scratch_file()
            weakref.finalize(self, _close, self._file)
        for chunk in chunks:
            records = [f"{source}\n{target}\n".encode() for source, target in chunk]
            ends.extend(accumulate(map(len, records), initial=ends.pop()))
            with explaining_full_disk():
                self._file.write(b"".join(records))
                self._file.flush()
        self.offsets = np.frombuffer(ends, np.int64)

    def read(self, indices: NDArray[np.int32]) -> bytes:
        """Neighbours are read together. A memory map would keep every page that it touched."""
        gaps = np.flatnonzero(indices[1:] != indices[:-1] + 1)
        starts = self.offsets[indices[np.append(0, gaps + 1)]]
        sizes = self.offsets[indices[np.append(gaps, -1)] + 1] - starts
        read = partial(os.pread, self._file.fileno())
        return b"".join(map(read, sizes.tolist(), starts.tolist()))


class StoredPairs(Sequence[Pair]):
    """Some of a store's pairs, read as they are asked for."""

    def __init__(self, store: _Store, indices: NDArray[np.int32]) -> None:
        self.store, self.indices = store, indices

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice) -> "StoredPairs": ...
    def __getitem__(self, index: int | slice) -> "Pair | StoredPairs":
        if isinstance(index, slice):
            return StoredPairs(self.store, self.indices[index])
        return _parsed(self.store.read(self.indices[[index]]))[0]

    def __iter__(self) -> Iterator[Pair]:
        return chain.from_iterable(map(_parsed, self.blocks()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))

    def __add__(self, other: Sequence[Pair]) -> Sequence[Pair]:
        return joined([self, other])

    def __radd__(self, other: Sequence[Pair]) -> Sequence[Pair]:
        return joined([other, self])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def blocks(self) -> Iterator[bytes]:
        for start in range(0, len(self), PAIRS_AT_ONCE):
            yield self.store.read(self.indices[start : start + PAIRS_AT_ONCE])


def collect(pairs: Iterable[Pair]) -> Sequence[Pair]:
    """As `list` would. No sentence may hold a line break."""
    remaining = iter(pairs)
    chunks = iter(lambda: list(islice(remaining, PAIRS_AT_ONCE)), [])
    first, characters = [], 0
    for chunk in chunks:
        first.append(chunk)
        characters += characters_in(chunk)
        if characters > MOST_CHARACTERS_IN_MEMORY:
            store = _Store(chain((first.pop(0) for _ in range(len(first))), chunks))
            return StoredPairs(store, np.arange(len(store.offsets) - 1, dtype=np.int32))
    return list(chain.from_iterable(first))


def take(pairs: Sequence[Pair], chosen: NDArray[np.bool_ | np.integer]) -> Sequence[Pair]:
    """By a mask or by indices, as NumPy does."""
    if isinstance(pairs, StoredPairs):
        return StoredPairs(pairs.store, pairs.indices[chosen])
    return list(map(pairs.__getitem__, np.arange(len(pairs))[chosen].tolist()))


def without(pairs: Sequence[Pair], unwanted: Sequence[Pair]) -> Sequence[Pair]:
    """Both must come from one sequence of different pairs."""
    if isinstance(pairs, StoredPairs) and isinstance(unwanted, StoredPairs):
        return take(pairs, np.isin(pairs.indices, unwanted.indices, invert=True))
    return list(filterfalse(set(unwanted).__contains__, pairs))


def joined(parts: Sequence[Sequence[Pair]]) -> Sequence[Pair]:
    if len(parts) == 1:
        return parts[0]
    stored = [part for part in parts if isinstance(part, StoredPairs)]
    if len(stored) == len(parts) and len({part.store for part in stored}) == 1:
        return StoredPairs(stored[0].store, np.concatenate([part.indices for part in stored]))
    return (collect if stored else list)(chain.from_iterable(parts))


def map_chunks[T](
    function: Callable[[Sequence[Pair]], T],
    pairs: Sequence[Pair],
    task: str = "",
    progress: Progress = silent,
) -> Iterator[T]:
    """The result for each chunk, in order. `function` must be picklable, for other processes."""
    starts = range(0, len(pairs), PAIRS_AT_ONCE)
    if isinstance(pairs, StoredPairs) and len(starts) > 1:
        from engine.system.parallel import parallel_map

        results = parallel_map(partial(_on_block, function), pairs.blocks())
    else:
        results = (function(pairs[start : start + PAIRS_AT_ONCE]) for start in starts)
    try:
        for start in starts:
            progress(task, start, len(pairs))
            yield next(results)
    finally:
        results.close()


def map_pairs[Scalar: np.generic](
    function: Callable[[Sequence[Pair]], NDArray[Scalar]],
    pairs: Sequence[Pair],
    task: str = "",
    progress: Progress = silent,
) -> NDArray[Scalar]:
    """`function(pairs)`, a chunk at a time, where that has a row for each pair."""
    rows, done = function([]) if not pairs else None, 0
    for chunk in map_chunks(function, pairs, task, progress):
        if rows is None:
            rows = np.empty((len(pairs), *chunk.shape[1:]), chunk.dtype)
        rows[done : (done := done + len(chunk))] = chunk
    assert rows is not None
    return rows


def characters_in(pairs: Sequence[Pair]) -> int:
    if isinstance(pairs, StoredPairs):  # without splitting them
        return sum(len(block.decode()) for block in pairs.blocks()) - 2 * len(pairs)
    return sum(map(len, chain.from_iterable(pairs)))


def target_bytes(pairs: Sequence[Pair]) -> int:
    if isinstance(pairs, StoredPairs):  # without decoding them
        return sum(sum(map(len, block.split(b"\n")[1::2])) for block in pairs.blocks())
    return sum(len(target.encode()) for _, target in pairs)


def hashes_of(texts: Iterable[str], salt: bytes = b"") -> NDArray[np.uint64]:
    blank, digests = blake2b(digest_size=8, salt=salt), bytearray()
    for text in texts:
        state = blank.copy()  # quicker than making one
        state.update(text.encode())
        digests += state.digest()
    return np.frombuffer(digests, "<u8")


def repeats(hashes: NDArray[np.uint64]) -> Iterator[NDArray[np.int64]]:
    """As (2, N) arrays: the position of each hash's previous occurrence, and its own."""
    buckets = hashes.astype(np.uint8) % _BUCKETS
    for bucket in range(_BUCKETS):
        positions = np.flatnonzero(buckets == bucket)
        positions = positions[hashes[positions].argsort(kind="stable")]
        same = np.flatnonzero(np.diff(hashes[positions]) == 0)
        yield np.stack([positions[same], positions[same + 1]])


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # After a full disk, it tries to write again.
        file.close()


def _parsed(block: bytes) -> list[Pair]:
    lines = block.decode().split("\n")
    return list(zip(lines[0:-1:2], lines[1::2], strict=True))


def _on_block[T](function: Callable[[Sequence[Pair]], T], block: bytes) -> T:
    return function(_parsed(block))
