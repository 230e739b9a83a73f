"""Find a corpus, read it, clean it and split it."""

import difflib
import hashlib
from contextlib import suppress
from dataclasses import astuple, replace
from itertools import chain
from pathlib import Path

from engine.corpus.cleaning import sift
from engine.corpus.downloads import DOWNLOADS, fetch, tatoeba_edition
from engine.corpus.files import File, explaining_failures
from engine.corpus.languages import UNKNOWN, choose_languages, parse_languages
from engine.corpus.layout import GRAMMAR_FILES, Layout, aligned_files_beside, find_layout, is_prefix
from engine.corpus.readers import read_part
from engine.corpus.records import Corpus, Dropped, Options, Pair, Reading, Report
from engine.errors import UserError
from engine.paths import demo_folder
from engine.progress import Progress, silent

DEMO = "demo"
BUILT_IN = (DEMO, *DOWNLOADS)


def locate(data: str) -> str:
    """A built-in name as it is, or else an absolute path that leads to something."""
    if data in BUILT_IN:
        return data
    path = Path(data)
    with explaining_failures(path):
        if data.strip() and "\0" not in data:
            path = path.expanduser() if data.startswith("~/") else path
            if path.is_dir():
                return str(path.resolve())
            if path.is_file() or (
                path.parent.is_dir() and any(is_prefix(path, p) for p in aligned_files_beside(path))
            ):
                return str(path.parent.resolve() / path.name)  # A link keeps its telling name.
            if path.exists():
                raise UserError(f"{data} is a pipe or a device. Save the pairs in a file first.")
    close = difflib.get_close_matches(data.lower(), BUILT_IN, n=1)
    choices = f"Give a file, a folder, or one of {', '.join(BUILT_IN)}."
    raise UserError(
        f"Found no corpus '{data}'. {f'Did you mean {close[0]}?' if close else choices}"
    )


def fingerprint(
    data: str,
    langs: str | None = None,
    *,
    encoding: str | None = None,
    columns: str | None = None,
    progress: Progress = silent,
) -> str:
    """A hash of what `load_corpus` would read and how, wherever the files lie."""
    options = _options(data, langs, encoding, columns)
    contents: list[object]
    if folder := _grammar_folder(data):
        paths = [folder / name for name in GRAMMAR_FILES]
        contents = [File(path).sha256() for path in paths if path.exists()]
    else:
        contents = [
            (split, part.languages, [file.sha256() for file in part.files])
            for split, part in _layout(data, options, progress).parts.items()
        ]
    return hashlib.sha256(ascii((astuple(options), contents)).encode()).hexdigest()


def load_corpus(
    data: str,
    langs: str | None = None,
    *,
    encoding: str | None = None,
    columns: str | None = None,
    progress: Progress = silent,
) -> Corpus:
    """Read DATA in the direction `langs`, such as "en-es". See docs/corpora.md."""
    options = _options(data, langs, encoding, columns)
    if folder := _grammar_folder(data):
        generated = {"train": (folder.name, _generate(folder, options))}
        return _assemble(f"{folder.name} (synthetic)", generated, progress, True)

    layout = _layout(data, options, progress)
    readings = {}
    for split, part in layout.parts.items():
        reading = read_part(part, options, progress)
        readings[split] = part.name, reading
        if reading.languages != UNKNOWN:  # The first file settles the direction for the rest.
            options = replace(options, languages=reading.languages)
    _refuse_unclear_direction(layout, options)
    corpus = _assemble(Path(locate(data)).name, readings, progress, False)
    files = [file for part in layout.parts.values() for file in part.files]
    unused = [f"Not read: {'; '.join(part.name for part in layout.unused[:5])}"]
    report = replace(
        corpus.report,
        files=tuple(file.name for file in files),
        edition=tatoeba_edition(files[0]),
        notes=(*corpus.report.notes, *(unused if layout.unused else [])),
    )
    return replace(corpus, report=report)


def _refuse_unclear_direction(layout: Layout, options: Options) -> None:
    """If one file's header turns it around, a file without a header may need turning too."""
    if len(layout.parts) == 1 or options.columns:
        return
    as_written = {}
    for part in layout.parts.values():
        with suppress(UserError):  # Over two languages: they are named, and chosen by name.
            if len(part.files) == 1:
                reading = read_part(part, replace(options, languages=None), silent)
                as_written[reading.languages] = part.name
    if UNKNOWN in as_written and (turned := as_written.keys() - {UNKNOWN, options.languages}):
        raise UserError(
            f"{as_written[turned.pop()]} names its languages, but {as_written[UNKNOWN]} does not, "
            "so its direction is unclear. Give every file a header."
        )


def _options(data: str, langs: str | None, encoding: str | None, columns: str | None) -> Options:
    if not langs and data in DOWNLOADS:
        langs = DOWNLOADS[data].langs
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UserError(f"There is no encoding '{encoding}'. Try utf-8 or cp1252.") from None
    names = [name.strip() for name in columns.split(",")] if columns else []
    if columns and (len(names) != 2 or not all(names) or names[0] == names[1]):
        raise UserError(f"--columns takes two names or numbers, as in 1,2 or en,es: '{columns}'.")
    languages = parse_languages(langs) if langs else None
    return Options(languages, encoding or None, (names[0], names[1]) if names else None)


def _layout(data: str, options: Options, progress: Progress) -> Layout:
    path = fetch(data, progress) if data in DOWNLOADS else Path(locate(data))
    return find_layout(path, options.languages)


def _grammar_folder(data: str) -> Path | None:
    """Where the grammar is, if DATA is generated rather than read."""
    if data in BUILT_IN:
        return demo_folder() if data == DEMO else None
    path = Path(locate(data))
    folder = path.parent if path.name in GRAMMAR_FILES and path.is_file() else path
    with explaining_failures(path):
        return folder if (folder / GRAMMAR_FILES[0]).is_file() else None


def _generate(folder: Path, options: Options) -> Reading:
    from engine.corpus.demo import demo_pairs

    source, target, languages = choose_languages(("en", "es"), options.languages, folder.name)
    pairs = ((pair.source, pair.target) for pair in demo_pairs(folder=folder))
    rows = ((number, (pair[source], pair[target])) for number, pair in enumerate(pairs, 1))
    return Reading("generated from a grammar", "UTF-8", languages, rows)


def _assemble(
    name: str, readings: dict[str, tuple[str, Reading]], progress: Progress, synthetic: bool
) -> Corpus:
    from engine.corpus.splitting import seeded_split  # NumPy stays out of the import path.

    splits: dict[str, list[Pair]] = {}
    dropped: list[Dropped] = []
    for split, (file, reading) in readings.items():
        # Repeats stay in a given dev or test set, so that scores compare with other people's.
        splits[split], left_out = sift(reading.rows, file, keep_duplicates=split != "train")
        dropped += left_out
        if not splits[split]:
            found = ", ".join(f"{drop.count:,} {drop.reason}" for drop in left_out) or "no lines"
            raise UserError(f"{file} has no usable sentence pairs (found {found}). Check the file.")
    pairs = list(chain.from_iterable(splits.values()))

    notes = []
    held_out = {*splits.get("dev", ()), *splits.get("test", ())}
    if leaked := len(held_out.intersection(splits.get("train", ()))):
        notes.append(f"The train files also hold {leaked:,} of the given dev and test pairs.")
    seeded: tuple[str, ...] = ()
    if "train" in splits and "dev" not in splits:  # Training cannot do without a dev set.
        seeded = ("dev",) if "test" in splits else ("dev", "test")
        splits |= seeded_split(splits["train"], seeded, progress)

    parts = [reading for _, reading in readings.values()]
    report = Report(
        format="; ".join(dict.fromkeys(reading.format for reading in parts)),
        encoding=", ".join(dict.fromkeys(reading.encoding for reading in parts)),
        files=(),
        read=len(pairs) + sum(drop.count for drop in dropped),
        dropped=tuple(dropped),
        seeded_splits=seeded,
        notes=tuple(notes),
    )
    train, dev, test = (splits.get(split, []) for split in ("train", "dev", "test"))
    return Corpus(name, *parts[0].languages, synthetic, train, dev, test, pairs, report)
