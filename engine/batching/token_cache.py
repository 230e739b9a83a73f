"""A corpus as token ids, cached on disk and memory-mapped, so that it is tokenized once."""

import hashlib
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from engine.batching.dataset import Alignments, Dataset, DevSet
from engine.batching.preparation import (
    HeadStart,
    HeldOut,
    Preparation,
    Text,
    without_garbage_collection,
)
from engine.batching.token_files import TokenFiles
from engine.config.schema import DataConfig
from engine.corpus import fingerprint
from engine.corpus.facts import CorpusFacts
from engine.corpus.loading import rough_size
from engine.corpus.mixture import corpus_options, mixture_fingerprint
from engine.corpus.seen import SEEN_FILE, SeenSentences
from engine.errors import UserError
from engine.progress import Progress, silent
from engine.system.cache import KEY_LENGTH, entries, entries_folder, using
from engine.system.files import read_json, write_json
from engine.system.machine import usable_cores
from engine.text.published import PublishedVocabulary
from engine.text.tokenizer import Tokenizer

T = TypeVar("T")

# In bytes. Less is done sooner than a process starts, and more takes every core by itself.
WORTH_A_HEAD_START = range(1_000_000, 16_000_000)
_INHERITED_FILE = "inherited.npz"
_MOST_NAMED = 20


class CachedCorpus:
    """Gives what training needs of a run's corpora, and prepares it only if the cache cannot.

    `inherited` is what the starting model of a fine-tune has seen, which is never held out.
    """

    def __init__(
        self,
        config: DataConfig,
        progress: Progress = silent,
        inherited: SeenSentences | None = None,
        head_start: HeadStart | None = None,
    ) -> None:
        self.config, self._progress, self._inherited = config, progress, inherited
        self.fingerprint = mixture_fingerprint(config, progress)
        choices = config.max_words, config.drop_junk
        avoided = inherited and inherited.hashes.data
        self.folder = entries_folder() / _key(self.fingerprint, *choices, avoided)
        self._fresh = Preparation(config, self.fingerprint, progress, inherited, head_start)

    def facts(self) -> CorpusFacts:
        # The facts name the corpus and the files that were not read, which the fingerprint omits.
        names = [*self.config.corpora, *self.config.dev]
        key = _key([(os.fsencode(name), _listing(Path(name))) for name in names])
        return self._cached(f"facts-{key}", CorpusFacts, lambda: self._text.facts)

    def training_sentences(self) -> SeenSentences:
        path = self.folder / SEEN_FILE
        with using(self.folder):
            with suppress(UserError):  # a damaged file is made again
                if seen := SeenSentences.load(path):
                    return seen
            self._fresh.seen.save(path)
        return self._fresh.seen

    def dev_sets(self) -> list[DevSet]:
        key = _key(list(map(os.fsencode, [*self.config.corpora, *self.config.dev])))
        return self._cached(f"dev-{key}", list[DevSet], lambda: self._text.dev_sets)

    def tokenizer(self, config: DataConfig) -> Tokenizer:
        def learn() -> Tokenizer:
            pairs = self._fresh.pairs
            self._progress("Learning the vocabulary", 0, None)
            if config.tokens == "subwords":
                return Tokenizer.of_subwords(self._fresh.survey, config)
            return Tokenizer.learn(pairs, config)

        key = _key(config.tokens, config.vocab_size, config.min_count, config.augment)
        return self._cached(f"tokenizer-{key}", Tokenizer, learn)

    def unknown_characters(self, tokenizer: Tokenizer) -> list[str]:
        """A note for each side that has characters which a published vocabulary cannot spell."""

        def count() -> list[str]:
            notes, pairs = [], self._fresh.pairs
            for index, vocabulary in enumerate((tokenizer.source, tokenizer.target)):
                assert isinstance(vocabulary, PublishedVocabulary)
                counts = Counter(itertools.chain.from_iterable(p[index] for p in pairs))
                lacking = [c for c, _ in counts.most_common() if vocabulary.unknown(c)]
                if not lacking:
                    continue
                named = ", ".join(f"{c} ({counts[c]:,})" for c in lacking[:_MOST_NAMED])
                sentences = (pair[index] for pair in pairs)
                spoiled = sum(not each for each in map(set(lacking).isdisjoint, sentences))
                notes.append(
                    f"The model cannot {('read', 'write')[index]} {len(lacking):,} of the "
                    f"characters in {spoiled:,} of the {len(pairs):,} "
                    f"{('sources', 'targets')[index]}: {named}"
                    + (", ..." if lacking[_MOST_NAMED:] else ".")
                )
            return notes

        return self._cached(f"unknown-{_key(tokenizer)}", list[str], count)

    def dataset(self, tokenizer: Tokenizer, max_length: int) -> Dataset:
        """The training pairs with at most `max_length` tokens a side."""
        name = f"ids-{_key(tokenizer, max_length, self.config.augment)}"
        files = TokenFiles(self.folder / name, tokenizer)
        with using(self.folder), without_garbage_collection():
            while not (found := files.load()):
                finding = partial(self._fresh.spans_by, tokenizer.truecaser)
                augment = self.config.augment
                files.write(
                    self._text.corpora, max_length, finding if augment else None, self._progress
                )
        source, target, spans, sizes = found
        if not sizes.all():
            which = f" of {self.config.corpora[sizes.argmin()]}" * (len(sizes) > 1)
            raise UserError(
                f"Every pair{which} is over {max_length} tokens long. Raise max_length."
            )
        alignments = None
        if self.config.augment:
            words = self._cached("words", dict[str, str], lambda: self._fresh.dictionary)
            alignments = Alignments(spans, words, tokenizer, max_length)
        weights = self.config.weights
        mixture = list(zip(sizes.tolist(), weights, strict=True)) if weights else None
        return Dataset(source, target, alignments, mixture)

    @cached_property
    def _text(self) -> Text:
        """Only while the entry is locked, since its drawn splits are kept for `evaluate`."""
        text, options = self._fresh.text, corpus_options(self.config)
        for data, held_out in zip(self.config.corpora, text.held_out, strict=True):
            if held_out:
                if self._inherited:
                    self._inherited.save(self.folder / _INHERITED_FILE)
                name = _held_out_file(data, options, self.config.drop_junk)
                write_json(self.folder / name, held_out)
        return text

    @without_garbage_collection()
    def _cached(self, name: str, kind: type[T], make: Callable[[], T]) -> T:
        path = self.folder / f"{name}.json"
        with using(self.folder):  # of two runs started together, one does the work
            value = None
            with suppress(UserError):  # a damaged file is made again
                value = read_json(path, kind)
            if value is None:
                write_json(path, value := make())
        return value


def head_start_on(config: DataConfig) -> HeadStart | None:
    """None if it would gain nothing."""
    sizes = (rough_size(data, **corpus_options(config)) for data in config.corpora)
    if usable_cores() == 1 or sum(sizes) not in WORTH_A_HEAD_START:
        return None
    corpus = CachedCorpus(config)
    is_cached = any(corpus.folder.glob("facts-*"))
    return None if is_cached else HeadStart(config, corpus.fingerprint)


def cached_held_out(
    data: str, options: Mapping[str, Any], drop_junk: bool, seen: SeenSentences
) -> HeldOut | None:
    """The splits that `holding_out_unseen` would draw, if some run's cache entry has them."""
    if not any(entries_folder().glob("*/held-out-*")):
        return None
    name = _held_out_file(data, options, drop_junk)
    for entry in entries():
        with suppress(UserError):  # a damaged file is as good as none
            found = read_json(entry / name, HeldOut)
            if not found or seen.in_pairs(found.with_junk).any():
                continue
            avoided = SeenSentences.load(entry / _INHERITED_FILE)
            if not found.avoids_inherited or (avoided and avoided <= seen):
                return found
    return None


def _held_out_file(data: str, options: Mapping[str, Any], drop_junk: bool) -> str:
    content = fingerprint(data, **options)
    return f"held-out-{_key(content, os.fsencode(data), _listing(Path(data)), drop_junk)}.json"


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
