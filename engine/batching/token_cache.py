"""A corpus as token ids, cached on disk and memory-mapped, so that it is tokenized once."""

import gc
import hashlib
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from engine.batching.alignments import learn_dictionary, shared_spans
from engine.batching.dataset import Alignments, Dataset, Side
from engine.config.schema import DataConfig
from engine.corpus import Corpus, Pair, fingerprint, load_corpus
from engine.corpus.facts import CorpusFacts, notes_on
from engine.corpus.seen import SEEN_FILE, SeenSentences
from engine.corpus.splitting import holding_out_unseen
from engine.errors import UserError
from engine.progress import Progress, silent
from engine.system.cache import KEY_LENGTH, entries_folder, using
from engine.system.files import read_json, replacing, write_json
from engine.text.published import PublishedVocabulary
from engine.text.tokenizer import Tokenizer
from engine.text.words import bare_words

T = TypeVar("T")

_PAIRS_AT_ONCE = 20_000
_MOST_NAMED = 20


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Making a list for each sentence triggers full garbage collections, which are slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class CachedCorpus:
    """Gives what training needs of a corpus, and parses it only if the cache cannot.

    `inherited` is what the starting model of a fine-tune has seen, which is never held out.
    """

    def __init__(
        self,
        config: DataConfig,
        progress: Progress = silent,
        inherited: SeenSentences | None = None,
    ) -> None:
        self.config, self._progress, self._inherited = config, progress, inherited
        self._options = {"encoding": config.encoding, "columns": config.columns}
        self.fingerprint = fingerprint(
            config.data, config.langs, **self._options, progress=progress
        )
        avoided = inherited and inherited.hashes.data
        self.folder = entries_folder() / _key(self.fingerprint, config.max_words, avoided)

    def facts(self) -> CorpusFacts:
        # The facts name the corpus and the files that were not read, which the fingerprint omits.
        key = _key(os.fsencode(self.config.data), _listing(Path(self.config.data)))
        return self._cached(f"facts-{key}", CorpusFacts, self._gather_facts)

    def training_sentences(self) -> SeenSentences:
        path = self.folder / SEEN_FILE
        with using(self.folder):
            with suppress(UserError):  # a damaged file is made again
                if seen := SeenSentences.load(path):
                    return seen
            pairs = self._train
            self._progress("Hashing the training pairs", 0, None)
            seen = SeenSentences.of(pairs)
            seen.save(path)
        return seen

    def dev_pairs(self) -> list[Pair]:
        return self._cached("dev", list[Pair], lambda: list(self._split("dev")))

    def tokenizer(self, config: DataConfig) -> Tokenizer:
        def learn() -> Tokenizer:
            pairs = self._train
            self._progress("Learning the vocabulary", 0, None)
            return Tokenizer.learn(pairs, config)

        key = _key(config.tokens, config.vocab_size, config.min_count, config.augment)
        return self._cached(f"tokenizer-{key}", Tokenizer, learn)

    def unknown_characters(self, tokenizer: Tokenizer) -> list[str]:
        """A note for each side that has characters which a published vocabulary cannot spell."""

        def count() -> list[str]:
            notes = []
            for index, vocabulary in enumerate((tokenizer.source, tokenizer.target)):
                assert isinstance(vocabulary, PublishedVocabulary)
                sentences = [pair[index] for pair in self._train]
                counts = Counter(itertools.chain.from_iterable(sentences))
                lacking = [c for c, _ in counts.most_common() if vocabulary.unknown(c)]
                if not lacking:
                    continue
                named = ", ".join(f"{c} ({counts[c]:,})" for c in lacking[:_MOST_NAMED])
                spoiled = sum(not each for each in map(set(lacking).isdisjoint, sentences))
                notes.append(
                    f"The model cannot {('read', 'write')[index]} {len(lacking):,} of the "
                    f"characters in {spoiled:,} of the {len(sentences):,} "
                    f"{('sources', 'targets')[index]}: {named}"
                    + (", ..." if lacking[_MOST_NAMED:] else ".")
                )
            return notes

        return self._cached(f"unknown-{_key(tokenizer)}", list[str], count)

    def dataset(self, tokenizer: Tokenizer, max_length: int) -> Dataset:
        """The training pairs with at most `max_length` tokens a side."""
        name = f"ids-{_key(tokenizer, max_length, self.config.augment)}"
        parts = "source", "target", "lengths", "spans"
        paths = [self.folder / f"{name}-{part}.npy" for part in parts]
        with using(self.folder):
            if not all(map(_is_whole, paths)):
                for path, array in zip(paths, self._encode(tokenizer, max_length), strict=True):
                    with replacing(path) as scratch, scratch.open("wb") as file:
                        np.save(file, array)
            source, target, lengths, spans = (
                np.asarray(np.load(path, mmap_mode="r")) for path in paths
            )
        if not lengths.size:
            raise UserError(f"Every pair is over {max_length} tokens long. Raise max_length.")
        alignments = None
        if self.config.augment:
            with _without_garbage_collection():
                words = self._cached("words", dict[str, str], lambda: learn_dictionary(self._train))
            alignments = Alignments(spans.reshape(-1, 5), words, tokenizer, max_length)
        return Dataset(Side(source, lengths[0]), Side(target, lengths[1]), alignments)

    @cached_property
    def _corpus(self) -> Corpus:
        data, langs = self.config.data, self.config.langs
        corpus = load_corpus(data, langs, **self._options, progress=self._progress)
        if self._inherited:
            return holding_out_unseen(corpus, self._inherited, self._progress)
        return corpus

    @cached_property
    def _train(self) -> Sequence[Pair]:
        if pairs := self._split("train"):
            return pairs
        raise UserError(f"No training pair has {self.config.max_words} words or fewer a side.")

    def _split(self, name: str) -> Sequence[Pair]:
        return short_pairs(getattr(self._corpus, name), self.config.max_words)

    def _gather_facts(self) -> CorpusFacts:
        corpus = self._corpus
        notes = notes_on(corpus.report)
        if long := len(corpus.train) - len(self._train):
            notes.append(f"Left out {long:,} pairs of over {self.config.max_words} words.")
        if self._inherited:
            notes += _notes_on_seen(corpus, self._inherited)
        return CorpusFacts(
            name=corpus.name,
            fingerprint=self.fingerprint,
            source_language=corpus.source_language,
            target_language=corpus.target_language,
            synthetic=corpus.synthetic,
            train_pairs=len(self._train),
            target_bytes=sum(len(target.encode()) for _, target in self._train),
            notes=notes,
        )

    @_without_garbage_collection()
    def _encode(self, tokenizer: Tokenizer, max_length: int) -> list[NDArray[np.integer]]:
        pairs = self._train
        sources: list[NDArray[np.integer]] = []
        targets, lengths, spans = sources.copy(), sources.copy(), sources.copy()
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            self._progress("Tokenizing", start, len(pairs))
            chunk = pairs[start : start + _PAIRS_AT_ONCE]
            source = tokenizer.encode_sources([pair[0] for pair in chunk])
            target = tokenizer.encode_targets([pair[1] for pair in chunk])
            sizes = np.array([list(map(len, source)), list(map(len, target))])
            fits = sizes.max(axis=0) <= max_length
            fitting = list(itertools.compress(chunk, fits)) if self.config.augment else []
            shared = shared_spans(fitting, tokenizer.truecaser, sum(n.shape[1] for n in lengths))
            spans.append(np.fromiter(itertools.chain.from_iterable(shared), np.int64))
            lengths.append(sizes[:, fits])
            for side, parts in ((source, sources), (target, targets)):
                kept = itertools.chain.from_iterable(itertools.compress(side, fits))
                parts.append(np.fromiter(kept, np.int32))
        return [np.concatenate(parts, axis=-1) for parts in (sources, targets, lengths, spans)]

    @_without_garbage_collection()
    def _cached(self, name: str, kind: type[T], make: Callable[[], T]) -> T:
        path = self.folder / f"{name}.json"
        with using(self.folder):  # of two runs started together, one does the work
            value = None
            with suppress(UserError):  # a damaged file is made again
                value = read_json(path, kind)
            if value is None:
                write_json(path, value := make())
        return value


def short_pairs(pairs: Sequence[Pair], max_words: int | None) -> Sequence[Pair]:
    if max_words is None:
        return pairs
    return [pair for pair in pairs if all(0 < len(bare_words(s)) <= max_words for s in pair)]


def _is_whole(array_file: Path) -> bool:
    try:
        np.load(array_file, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):
        return False
    return True


def _notes_on_seen(corpus: Corpus, inherited: SeenSentences) -> list[str]:
    notes = []
    for split, pairs in (("dev", corpus.dev), ("test", corpus.test)):
        if seen := inherited.contains(source for source, _ in pairs).sum():
            notes.append(
                f"The starting model was trained on {seen:,} of the {len(pairs):,} sources in the "
                f"{split} file."
            )
        elif not pairs and split in corpus.report.seeded_splits:
            notes.append(f"There is no {split} split: too few pairs are new to the starting model.")
    return notes


def _listing(data: Path) -> object:
    """Changes when a file is added to a corpus's folder or zip."""
    if data.is_dir():
        return sorted(os.listdir(bytes(data)))  # noqa: PTH208 - a name need not be UTF-8
    return data.stat().st_size if data.exists() else None


def _key(*values: object) -> str:
    encoded = msgspec.msgpack.encode((_code_digest(), *values))
    return hashlib.sha256(encoded).hexdigest()[:KEY_LENGTH]


@cache
def _code_digest() -> bytes:
    """Of the code and libraries that turn files into tokens: a change starts a new cache."""
    engine = Path(__file__).parents[1]
    digest = hashlib.sha256(unicodedata.unidata_version.encode())
    for requirement in metadata.requires("attentui") or ():
        if "extra ==" not in requirement:
            with suppress(metadata.PackageNotFoundError):
                digest.update(metadata.version(re.split(r"[^\w.-]", requirement)[0]).encode())
    for package in ("corpus", "text", "batching"):
        for path in sorted((engine / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()
