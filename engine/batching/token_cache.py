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
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from engine.batching.alignments import learn_dictionary, shared_spans
from engine.batching.dataset import Alignments, Dataset, DevSet, Side
from engine.config.schema import DataConfig
from engine.corpus import Corpus, Pair
from engine.corpus.facts import CorpusFacts, notes_on
from engine.corpus.languages import UNKNOWN
from engine.corpus.mixture import (
    distinct_names,
    held_out_by,
    load_mixture,
    mixture_fingerprint,
    own_dev_pairs,
)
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


class _Part(NamedTuple):
    pairs: Sequence[Pair]
    notes: list[str]


class CachedCorpus:
    """Gives what training needs of a run's corpora, and parses them only if the cache cannot.

    `inherited` is what the starting model of a fine-tune has seen, which is never held out.
    """

    def __init__(
        self,
        config: DataConfig,
        progress: Progress = silent,
        inherited: SeenSentences | None = None,
    ) -> None:
        self.config, self._progress, self._inherited = config, progress, inherited
        self.fingerprint = mixture_fingerprint(config, progress)
        choices = config.max_words, config.drop_junk
        avoided = inherited and inherited.hashes.data
        self.folder = entries_folder() / _key(self.fingerprint, *choices, avoided)

    def facts(self) -> CorpusFacts:
        # The facts name the corpus and the files that were not read, which the fingerprint omits.
        names = [*self.config.corpora, *self.config.dev]
        key = _key([(os.fsencode(name), _listing(Path(name))) for name in names])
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

    def dev_sets(self) -> list[DevSet]:
        """Each corpus's dev split, then each file of `dev`. If there are such, they decide."""

        def gather() -> list[DevSet]:
            corpora, own = self._corpora
            each = [corpus.dev for corpus in corpora] + list(map(own_dev_pairs, own))
            decide = [not own] * len(corpora) + [True] * len(own)
            return [
                DevSet(name, list(short_pairs(pairs, self.config.max_words)), decides)
                for name, pairs, decides in zip(
                    distinct_names(corpora + own), each, decide, strict=True
                )
            ]

        key = _key(list(map(os.fsencode, [*self.config.corpora, *self.config.dev])))
        return self._cached(f"dev-{key}", list[DevSet], gather)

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
        parts = "source", "target", "lengths", "spans", "sizes"
        paths = [self.folder / f"{name}-{part}.npy" for part in parts]
        with using(self.folder):
            if not all(map(_is_whole, paths)):
                for path, array in zip(paths, self._encode(tokenizer, max_length), strict=True):
                    with replacing(path) as scratch, scratch.open("wb") as file:
                        np.save(file, array)
            source, target, lengths, spans, sizes = (
                np.asarray(np.load(path, mmap_mode="r")) for path in paths
            )
        if not sizes.all():
            which = f" of {self.config.corpora[sizes.argmin()]}" * (len(sizes) > 1)
            raise UserError(
                f"Every pair{which} is over {max_length} tokens long. Raise max_length."
            )
        alignments = None
        if self.config.augment:
            with _without_garbage_collection():
                words = self._cached("words", dict[str, str], lambda: learn_dictionary(self._train))
            alignments = Alignments(spans.reshape(-1, 5), words, tokenizer, max_length)
        weights = self.config.weights
        mixture = list(zip(sizes.tolist(), weights, strict=True)) if weights else None
        return Dataset(Side(source, lengths[0]), Side(target, lengths[1]), alignments, mixture)

    @cached_property
    def _corpora(self) -> tuple[list[Corpus], list[Corpus]]:
        corpora, own = load_mixture(self.config, self._progress)
        if self._inherited:
            corpora = [holding_out_unseen(c, self._inherited, self._progress) for c in corpora]
        if self.config.drop_junk:
            corpora = [corpus.without_junk() for corpus in corpora]
        return corpora, own

    @cached_property
    def _parts(self) -> list[_Part]:
        """What each corpus gives to training: no sentence that another one holds out."""
        (corpora, own), parts = self._corpora, []
        for corpus in corpora:
            pairs, notes = corpus.train, notes_on(corpus.report)
            if not pairs:
                corpus.split("train")  # which says why there are none
            held_out = held_out_by([c for c in corpora + own if c is not corpus])
            if held_out := held_out + [pair for c in own for pair in own_dev_pairs(c)]:
                found = SeenSentences.of(held_out).contains(itertools.chain.from_iterable(pairs))
                pairs = list(itertools.compress(pairs, ~(found[0::2] | found[1::2])))
                if not pairs:
                    raise UserError(f"Every pair of {corpus.name} is in a dev or test set too.")
                if shared := len(corpus.train) - len(pairs):
                    notes.append(
                        f"Left out {shared:,} pairs with a sentence of another dev or test set."
                    )
            short, most = short_pairs(pairs, self.config.max_words), self.config.max_words
            if not short:
                raise UserError(f"No training pair has {most} words or fewer a side.")
            if long := len(pairs) - len(short):
                notes.append(f"Left out {long:,} pairs of over {most} words.")
            if self._inherited:
                notes += _notes_on_seen(corpus, self._inherited)
            if len(corpora) > 1:  # their files may have the same names
                notes = [f"{corpus.name}: {note}" for note in notes]
            parts.append(_Part(short, notes))
        return parts

    @cached_property
    def _train(self) -> Sequence[Pair]:
        each = [part.pairs for part in self._parts]
        return each[0] if len(each) == 1 else list(itertools.chain.from_iterable(each))

    def _gather_facts(self) -> CorpusFacts:
        corpora, _ = self._corpora
        directions = [(corpus.source_language, corpus.target_language) for corpus in corpora]
        source, target = next((each for each in directions if each != UNKNOWN), UNKNOWN)
        return CorpusFacts(
            name=" + ".join(corpus.name for corpus in corpora),
            fingerprint=self.fingerprint,
            source_language=source,
            target_language=target,
            synthetic=all(corpus.synthetic for corpus in corpora),
            train_pairs=len(self._train),
            target_bytes=sum(len(target.encode()) for _, target in self._train),
            notes=[note for part in self._parts for note in part.notes],
        )

    @_without_garbage_collection()
    def _encode(self, tokenizer: Tokenizer, max_length: int) -> list[NDArray[np.integer]]:
        pairs = self._train
        sources: list[NDArray[np.integer]] = []
        targets, lengths, spans, fitted = (sources.copy() for _ in range(4))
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
            fitted.append(fits)
            for side, parts in ((source, sources), (target, targets)):
                kept = itertools.chain.from_iterable(itertools.compress(side, fits))
                parts.append(np.fromiter(kept, np.int32))
        ends = np.cumsum([len(part.pairs) for part in self._parts])
        counts = np.diff(np.concatenate(fitted).cumsum()[ends - 1], prepend=0)
        arrays = [np.concatenate(parts, axis=-1) for parts in (sources, targets, lengths, spans)]
        return [*arrays, counts]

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
