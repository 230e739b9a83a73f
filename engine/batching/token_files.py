"""The training pairs as files of token ids, written a chunk at a time on all cores."""

import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, compress, count, repeat
from operator import not_
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.batching.dataset import Ints, Side
from engine.corpus import Pair
from engine.corpus.store import map_chunks
from engine.progress import Progress
from engine.system.files import replacing
from engine.text.special_tokens import END
from engine.text.subwords import Subwords
from engine.text.tokenizer import Tokenizer

Encode = Callable[[Sequence[str]], list[list[int]]]
# Gives the sentences' ids end to end, and their lengths.
FlatEncode = Callable[[Sequence[str]], tuple[NDArray[np.integer], Ints]]

MOST_BYTES_MAPPED = 2**25  # of a side's ids
_MOST_WORDS_KEPT = 100_000
_SENTENCES_AT_ONCE = 200  # so that their words stay in the processor's cache
_SEPARATOR = "\x01"  # which no clean text has


class Tokenized(NamedTuple):
    source: Side
    target: Side
    spans: Ints  # (N, 5), as `shared_spans` gives them
    sizes: Ints  # how many pairs each corpus has left


class TokenFiles:
    """`stem` starts their paths."""

    def __init__(self, stem: Path, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._dtype = tokenizer, np.min_scalar_type(max(tokenizer.sizes))
        self._ids = [Path(f"{stem}-{side}.ids") for side in ("source", "target")]
        self._arrays = [Path(f"{stem}-{name}.npy") for name in ("lengths", "spans", "sizes")]

    def load(self) -> Tokenized | None:
        """None if any is missing or cut short."""
        with suppress(FileNotFoundError, EOFError, ValueError):
            lengths, spans, sizes = map(np.load, self._arrays)
            whole = lengths.sum(axis=1) * self._dtype.itemsize
            if [path.stat().st_size for path in self._ids] == whole.tolist():
                source, target = map(self._side, self._ids, lengths)
                return Tokenized(source, target, spans, sizes)
        return None

    def write(
        self,
        corpora: Sequence[Sequence[Pair]],
        max_length: int,
        find_spans: Callable[[], Ints] | None,
        progress: Progress,
    ) -> None:
        """Pairs of over `max_length` tokens are left out, and so are their spans."""
        encode = partial(_encode_pairs, self._encoders(), max_length)
        ends, done = np.cumsum(list(map(len, corpora))), 0
        lengths = np.empty((2, ends[-1]), np.int32)
        with ExitStack() as stack:
            scratch = [stack.enter_context(replacing(path)) for path in self._ids]
            files = [stack.enter_context(path.open("wb")) for path in scratch]
            for pairs in corpora:
                for ids, sizes in map_chunks(encode, pairs, "Tokenizing", progress):
                    for file, side in zip(files, ids, strict=True):
                        file.write(side)
                    lengths[:, done : (done := done + sizes.shape[1])] = sizes
        fits = lengths.max(axis=0) <= max_length
        spans = find_spans() if find_spans else np.empty((0, 5), np.int32)
        fitted, spans = fits.cumsum(dtype=np.int32), spans[fits[spans[:, 0]]]
        spans[:, 0] = fitted[spans[:, 0]] - 1
        arrays = lengths.compress(fits, axis=1), spans, np.diff(fitted[ends - 1], prepend=0)
        for path, array in zip(self._arrays, arrays, strict=True):
            with replacing(path) as partial_path, partial_path.open("wb") as file:
                np.save(file, array)

    def _encoders(self) -> list[FlatEncode]:
        tokenizer, dtype = self._tokenizer, self._dtype
        by_words = isinstance(tokenizer.source, Subwords) and tokenizer.normalises_targets
        return [
            _WordEncoder(encode, dtype) if by_words else partial(_encode_whole, encode, dtype)
            for encode in (tokenizer.encode_sources, tokenizer.encode_targets)
        ]

    def _side(self, path: Path, lengths: Ints) -> Side:
        if not len(lengths):
            return Side(np.empty(0, self._dtype), lengths)
        ids = np.asarray(np.memmap(path, self._dtype, "r"))
        return Side(ids, lengths, _Reader(path) if ids.nbytes > MOST_BYTES_MAPPED else None)


class _Reader:
    """Each process opens the file for itself, since a forked one closes what it has inherited."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptors: dict[int, int] = {}
        self([], [])  # from now on, the file may be removed

    def __call__(self, sizes: Iterable[int], offsets: Iterable[int]) -> bytes:
        if (pid := os.getpid()) not in self._descriptors:
            self._descriptors[pid] = os.open(self._path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptors[pid])
        return b"".join(map(partial(os.pread, self._descriptors[pid]), sizes, offsets))


def _encode_pairs(
    encoders: Sequence[FlatEncode], max_length: int, pairs: Sequence[Pair]
) -> tuple[list[bytes], Ints]:
    """Each side's ids, of the pairs that fit; and the (2, N) lengths of all."""
    sides = zip(encoders, zip(*pairs, strict=True), strict=True)
    encoded = [encode(sentences) for encode, sentences in sides]
    lengths = np.stack([lengths for _, lengths in encoded])
    fits = lengths.max(axis=0) <= max_length
    return [ids[np.repeat(fits, sizes)].tobytes() for ids, sizes in encoded], lengths


def _encode_whole(
    encode: Encode, dtype: np.dtype[np.integer], sentences: Sequence[str]
) -> tuple[NDArray[np.integer], Ints]:
    encoded = encode(sentences)
    return np.fromiter(chain.from_iterable(encoded), dtype), np.fromiter(map(len, encoded), int)


class _WordEncoder:
    """As `_encode_whole`, but several times as fast, since it remembers each word's ids.

    That gives the same ids, because no subword reaches across a space.
    """

    def __init__(self, encode: Encode, dtype: np.dtype[np.integer]) -> None:
        self._encode, self._dtype = encode, dtype
        self._known = {_SEPARATOR: chr(END)}  # a character for each id: strings join quickest

    def __call__(self, sentences: Sequence[str]) -> tuple[NDArray[np.integer], Ints]:
        starts = range(0, len(sentences), _SENTENCES_AT_ONCE)
        text = "".join(self._as_characters(sentences[i : i + _SENTENCES_AT_ONCE]) for i in starts)
        ids = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(self._dtype)
        return ids, np.diff(np.flatnonzero(ids == END), prepend=-1)

    def _as_characters(self, sentences: Sequence[str]) -> str:
        words = f" {_SEPARATOR} ".join([*sentences, ""]).split()
        found = list(map(self._known.get, words, repeat("")))
        missing = list(compress(count(), map(not_, found)))
        new = list(dict.fromkeys(map(words.__getitem__, missing)))
        # As one text, since each call costs more than a word does.
        texts = self._encode([f" {_SEPARATOR} ".join(new), _SEPARATOR])
        text, separator = ("".join(map(chr, ids[:-1])) for ids in texts)
        encoded = dict(zip(new, text.split(separator), strict=False))
        for index in missing:
            found[index] = encoded[words[index]]
        if len(self._known) < _MOST_WORDS_KEPT:  # common words turn up early
            self._known |= encoded
        return "".join(found)
