"""The sentences to score on: a split of a corpus, one test set of a folder, or plain files."""

import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.batching.token_cache import cached_held_out
from engine.corpus import Corpus, Pair, load_corpus, locate
from engine.corpus.encoding import check_encoding
from engine.corpus.facts import notes_on
from engine.corpus.files import File, TextFile, explaining_failures, is_archive
from engine.corpus.languages import UNKNOWN, is_common, parse_languages
from engine.corpus.mixture import mixture_fingerprint
from engine.corpus.names import split_in, stem_and_language
from engine.corpus.records import SPLIT_NAMES, Reason
from engine.corpus.seen import SeenSentences
from engine.corpus.splitting import holding_out_unseen
from engine.errors import UserError
from engine.progress import Progress, silent
from engine.text.words import bare_words

if TYPE_CHECKING:
    from engine.model.file import Metadata


@dataclass(frozen=True, eq=False)
class EvalSet:
    name: str
    sources: Sequence[str] | None  # None if only references were given
    references: Sequence[Sequence[str]]  # a list of lines for each translator
    languages: Pair = UNKNOWN
    split: str | None = None  # None for plain files
    synthetic: bool = False
    drawn_from: int | None = None  # how many pairs the corpus has, if the split was drawn
    files: Sequence[Path] = ()  # the files and folders that were read
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.references[0])

    @property
    def pairs(self) -> list[Pair]:
        """With the first reference."""
        return list(zip(self.sources or (), self.references[0], strict=True))

    @cached_property
    def lengths(self) -> list[int]:
        """In words: of each source or, without sources, of each first reference."""
        return [len(bare_words(line)) for line in self.sources or self.references[0]]

    def within(self, max_words: int | None) -> list[bool]:
        """Which pairs are this short."""
        if max_words is None:
            return [True] * len(self)
        return [
            min(lengths) > 0 and max(lengths) <= max_words
            for lengths in zip(
                self.lengths, map(len, map(bare_words, self.references[0])), strict=True
            )
        ]

    def only(self, chosen: Sequence[bool]) -> "EvalSet":
        if not any(chosen):
            raise UserError(f"No pair of {self.name} is short enough to score. Raise --max-words.")
        return replace(
            self,
            sources=self.sources and list(compress(self.sources, chosen)),
            references=[list(compress(lines, chosen)) for lines in self.references],
        )


class CorpusSpec(NamedTuple):
    """A corpus, and how to read it."""

    data: str
    langs: str | None = None
    encoding: str | None = None
    columns: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        return {"langs": self.langs, "encoding": self.encoding, "columns": self.columns}

    def load(self, progress: Progress, only: str | None = None) -> Corpus:
        return load_corpus(self.data, **self.options, progress=progress, only=only)


def own_corpora(model: "Metadata") -> list[CorpusSpec]:
    """What a model was trained on, read as it was then."""
    own = model.config.data
    return [CorpusSpec(data, own.langs, own.encoding, own.columns) for data in own.corpora]


def corpora_for(model: "Metadata", data: str | None) -> list[CorpusSpec]:
    """DATA in the model's direction or, without it, the model's own corpora."""
    own = own_corpora(model)
    if data is None:
        return own
    languages = model.corpus.source_language, model.corpus.target_language
    other = CorpusSpec(data, None if languages == UNKNOWN else "-".join(languages))
    return [next((spec for spec in own if spec.data == data), other)]


def check_own_corpus(
    name: str, model: "Metadata", data: str, progress: Progress = silent
) -> list[str]:
    """Refuse if `data` is gone. Returns a notice if the model's corpora have changed."""
    own = model.config.data
    try:
        locate(data)
    except UserError:
        corpus = model.corpus.name if model.step else "a corpus of its own"
        raise UserError(
            f"{name} was trained on {Path(data).name if own.corpora[1:] else corpus}, which is not "
            "here. Give the pairs to score with --data."
        ) from None
    with suppress(UserError):
        if mixture_fingerprint(own, progress) == model.corpus.fingerprint:
            return []
    names = " or ".join([*own.corpora, *own.dev])
    return [f"{names} has changed since training, so these may not be the pairs held out."]


def usual_split(spec: CorpusSpec, models: Iterable["Metadata"]) -> str:
    """A file that is named as a test set is scored whole, unless a model was trained on it."""
    path = Path(spec.data)
    is_test_file = split_in(path.name) in ("dev", "test") and not (
        path.is_dir() or is_archive(path)
    )
    is_own = any(spec.data in model.config.data.corpora for model in models)
    return "all" if is_test_file and not is_own else "test"


def from_corpus(
    spec: CorpusSpec, split: str, seen: SeenSentences, drop_junk: bool, progress: Progress = silent
) -> EvalSet:
    """A given split whole, a drawn one without `seen` sentences and perhaps junk, or every line.

    `split` may also name one of a folder's test sets, such as newstest2014.
    """
    whole, only = split not in SPLIT_NAMES, SPLIT_NAMES.get(split)
    held = cached_held_out(spec.data, spec.options, drop_junk, seen) if only else None
    if held and (found := held.splits.get(only or "")):
        return EvalSet(
            held.name,
            *_columns(found),
            held.languages,
            split,
            held.synthetic,
            drawn_from=held.size,
            files=_paths(spec, held.files),
            notes=held.notes,
        )

    is_named = whole and split != "all"
    corpus = _named_set(spec, split, progress) if is_named else spec.load(progress, only)
    drawn = only in corpus.report.seeded_splits
    pairs: Sequence[Pair]
    if whole:
        pairs = [pair for lines in corpus.lines.values() for pair in lines]
    else:
        corpus.split(split)  # refuses a split that is empty whatever the model has seen
        corpus = holding_out_unseen(corpus, seen, progress)
        if drop_junk and (drawn or split == "train"):
            corpus = corpus.without_junk(progress)
        pairs = getattr(corpus, SPLIT_NAMES[split])
    if not pairs:
        raise UserError(
            f"Too few pairs of {corpus.name} were unseen in training to draw a {split} split.\n"
            "Give other pairs with --data, or score these, seen or not, with --split all."
        )
    return EvalSet(
        Path(spec.data).name if is_named else corpus.name,
        *_columns(pairs),
        (corpus.source_language, corpus.target_language),
        split,
        corpus.synthetic,
        drawn_from=len(corpus.pairs) if drawn else None,
        files=_paths(spec, corpus.report.files),
        notes=notes_on(corpus.report, (Reason.DUPLICATE, Reason.HELD_OUT) if whole else ()),
    )


def _columns(pairs: Sequence[Pair]) -> tuple[list[str], list[list[str]]]:
    return [source for source, _ in pairs], [[target for _, target in pairs]]


def _paths(spec: CorpusSpec, files: Iterable[str]) -> list[Path]:
    path = Path(spec.data)
    sides = map(Path, re.split(",(?=/)", spec.data))  # DATA may be two files, as in /a.txt,/b.txt
    return [path, *sides, *(path.parent / name for name in files)]


def _files_named(data: str, split: str) -> list[Path]:
    """The files of a folder that have `split` in their names. There is at least one."""
    folder, word = Path(data), re.compile(rf"(?<![^\W_]){re.escape(split)}(?![^\W_])")
    files = sorted([*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]) if split else []
    files = [file for file in files if folder.is_absolute() and file.is_file()]
    exact = [file for file in files if file.name.startswith(f"{split}.")]
    if found := exact or [file for file in files if word.search(str(file.relative_to(folder)))]:
        return found
    names = list(dict.fromkeys(file.name.partition(".")[0] for file in files))
    raise UserError(
        f"There is no split called '{split}'. Choose train, dev, test or all, or name "
        + (f"a file of {folder.name}: {', '.join(names[:12])}." if names else "a folder's file.")
    )


def _named_set(spec: CorpusSpec, split: str, progress: Progress) -> Corpus:
    found: dict[tuple[str, ...], Corpus] = {}  # by the files that each was read from
    errors = []
    files = _files_named(spec.data, split)
    # The sides' common prefix gives the usual direction, where either side would put itself first.
    for path in [files[0].parent / stem_and_language(File(files[0]))[0], *files]:
        if not any(path.name in read for read in found):
            try:
                corpus = spec._replace(data=str(path)).load(progress)
            except UserError as error:  # it may be in a third language
                errors.append(error)
            else:
                found[corpus.report.files] = corpus
    if len(found) > 1:
        names = "; ".join(" + ".join(read) for read in found)
        raise UserError(f"'{split}' names several sets ({names}). Give --split more of a name.")
    if not found:
        raise errors[-1]
    return next(iter(found.values()))


def from_files(
    source: Path | None,
    references: Sequence[Path],
    langs: str | None = None,
    encoding: str | None = None,
) -> EvalSet:
    """Every line as it stands, empty and repeated ones too, as the sacrebleu command has them."""
    paths = [*references, source] if source else references
    notes: list[str] = []
    first = read_lines(paths[0], encoding, notes)
    texts = [first, *(read_lines(path, encoding, notes) for path in paths[1:])]
    for path, lines in zip(paths, texts, strict=True):
        require_same_length(path, lines, str(paths[0]), len(first))
    for path, lines in zip(references, texts, strict=False):
        if empty := lines.count(""):
            notes.append(f"{path} is empty on {empty:,} of its lines. They count as references.")
    languages = UNKNOWN
    if langs:
        languages = parse_languages(langs)
    elif source:  # as in test.en and test.es
        tags = File(source).suffix[1:], File(references[0]).suffix[1:]
        if tags[0] != tags[1] and all(len(tag) == 2 and is_common(tag) for tag in tags):
            languages = tags
    sources = texts.pop() if source else None
    name = " + ".join(path.name for path in references)
    return EvalSet(name, sources, texts, languages, files=paths, notes=notes)


def read_lines(path: Path, encoding: str | None, notes: list[str]) -> list[str]:
    """The lines of a file, or of standard input for `-`. What is worth a notice joins `notes`."""
    check_encoding(encoding)
    with explaining_failures(path), tempfile.TemporaryDirectory() as folder:
        file = path
        if str(path) == "-" or not path.is_file():  # a pipe can be read only once
            file = Path(folder, path.name)
            file.write_bytes(sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes())
        text = TextFile(File(file), encoding, silent)
        lines = [line.rstrip() for line in text.lines()]
    if not lines:
        raise UserError(f"{path} is empty. Give a file with a sentence on each line.")
    notes += text.notes
    return lines


def require_same_length(path: Path | str, lines: Sequence[str], other: str, wanted: int) -> None:
    if len(lines) != wanted:
        raise UserError(
            f"{path} has {len(lines):,} line{'s' * (len(lines) > 1)}, but {other} has {wanted:,}. "
            "They must match line for line."
        )


def evenly_spaced[T](items: Sequence[T], count: int) -> list[T]:
    """To take samples from all over a corpus, which is often sorted by length."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
