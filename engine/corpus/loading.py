"""Find a corpus, read it, clean it and split it."""

import difflib
import re
from pathlib import Path

from engine.corpus.corpus import Corpus
from engine.corpus.downloads import DOWNLOADS, fetch, missing_files, tatoeba_edition
from engine.corpus.encoding import check_encoding
from engine.corpus.files import File, explaining_failures, is_archive
from engine.corpus.formats.readers import is_one_sided, read_parts
from engine.corpus.hashing import hash_corpus
from engine.corpus.languages import choose_languages, parse_languages
from engine.corpus.layout import (
    GRAMMAR_FILES,
    Layout,
    aligned_files_beside,
    find_layout,
    is_prefix,
    layout_of_sides,
)
from engine.corpus.records import Options, Reading
from engine.errors import UserError
from engine.progress import Progress, silent
from engine.system.paths import demo_folder

DEMO = "demo"
FORMAT_1_DEMO = "demo-0.1"  # the grammar that "demo" stands for in runs of format 1
OFFERED = (DEMO, *DOWNLOADS)
BUILT_IN = (*OFFERED, FORMAT_1_DEMO)
_PACKS_BY = 3  # as text usually does


def locate(data: str) -> str:
    """A built-in name as it is, or else an absolute path that leads to something, or two."""
    if data in BUILT_IN:
        return data
    path = Path(data)
    with explaining_failures(path):
        if data.strip() and "\0" not in data:
            path = path.expanduser() if data.startswith("~/") else path
            if path.is_dir():
                return str(path.resolve())
            if sides := _two_files(data):
                return ",".join(locate(str(side.absolute())) for side in sides)
            if path.is_file() or (
                path.parent.is_dir() and any(is_prefix(path, p) for p in aligned_files_beside(path))
            ):
                return str(path.parent.resolve() / path.name)  # A link keeps its own name.
            if path.exists():
                raise UserError(f"{data} is a pipe or a device. Save the pairs in a file first.")
    close = difflib.get_close_matches(data.lower(), OFFERED, n=1)
    choices = f"Give a file, a folder, or one of {', '.join(OFFERED)}."
    raise UserError(
        f"Found no corpus '{data}'. {f'Did you mean {close[0]}?' if close else choices}"
    )


def _two_files(data: str) -> tuple[Path, Path] | None:
    """The sides in "a.txt,b.txt". Their paths may have commas of their own."""
    for comma in re.finditer(",", data) if not Path(data).exists() else ():
        sides = data[: comma.start()], data[comma.end() :]
        source, target = (Path(s).expanduser() if s.startswith("~/") else Path(s) for s in sides)
        if source.is_file() and target.is_file():
            return source, target
    return None


def fingerprint(
    data: str,
    langs: str | None = None,
    *,
    encoding: str | None = None,
    columns: str | None = None,
    progress: Progress = silent,
) -> str:
    """A hash of what `load_corpus` would read and how, wherever the files lie."""
    langs = langs or _usual_langs(data)
    options = _options(langs, encoding, columns)
    if folder := _grammar_folder(data):
        files = [File(folder / name) for name in GRAMMAR_FILES if (folder / name).exists()]
        return hash_corpus(files, langs, options, progress)
    return hash_corpus(_layout(data, options, progress), langs, options, progress)


def rough_size(
    data: str, langs: str | None = None, *, encoding: str | None = None, columns: str | None = None
) -> int:
    """In bytes of text, at a glance. 0 for what is generated or not yet downloaded."""
    if _grammar_folder(data) or (data in DOWNLOADS and missing_files(data)):
        return 0
    if data not in DOWNLOADS and is_archive(path := Path(locate(data))):
        return _PACKS_BY * path.stat().st_size  # To list a tar is to unpack it.
    layout = _layout(data, _options(langs or _usual_langs(data), encoding, columns), silent)
    files = [f for part in layout.parts.values() for shard in part.shards for f in shard.files]
    return sum(file.path.stat().st_size * (_PACKS_BY if file.is_packed else 1) for file in files)


def load_corpus(
    data: str,
    langs: str | None = None,
    *,
    encoding: str | None = None,
    columns: str | None = None,
    progress: Progress = silent,
    only: str | None = None,
) -> Corpus:
    """Read DATA in the direction `langs`, such as "en-es". See docs/corpora.md.

    If `only` is "dev" or "test", and that split has files of its own, the others are left empty.
    """
    from engine.corpus.assembly import assemble  # NumPy is slow to import.

    options = _options(langs or _usual_langs(data), encoding, columns)
    if folder := _grammar_folder(data):
        generated = {"train": _generate(folder, options)}
        return assemble(f"{folder.name} (synthetic)", generated, progress)
    layout = _layout(data, options, progress)
    readings = read_parts(layout, options, progress)
    notes = [part.one_sided_note for split, part in layout.parts.items() if split not in readings]
    if only in readings.keys() - {"train"}:
        readings = {split: reading for split, reading in readings.items() if split == only}
    edition = tatoeba_edition(next(iter(layout.parts.values())).files[0])
    name = ",".join(path.name for path in _two_files(data) or [Path(locate(data))])
    return assemble(name, readings, progress, [*notes, *layout.notes], edition)


def _usual_langs(data: str) -> str | None:
    return DOWNLOADS[data].langs if data in DOWNLOADS else None


def _options(langs: str | None, encoding: str | None, columns: str | None) -> Options:
    check_encoding(encoding)
    names = [name.strip() for name in columns.split(",")] if columns else []
    if columns and (len(names) != 2 or not all(names) or names[0] == names[1]):
        raise UserError(f"--columns takes two names or numbers, as in 1,2 or en,es: '{columns}'.")
    languages = parse_languages(langs) if langs else None
    return Options(languages, encoding or None, (names[0], names[1]) if names else None)


def _layout(data: str, options: Options, progress: Progress) -> Layout:
    path = fetch(data, progress) if data in DOWNLOADS else Path(locate(data))
    if sides := _two_files(str(path)):
        return layout_of_sides(*sides, options.languages)
    return find_layout(path, options.languages, lambda file: is_one_sided(file, options))


def _grammar_folder(data: str) -> Path | None:
    """Where the grammar is, if DATA is generated rather than read."""
    if data in BUILT_IN:
        return None if data in DOWNLOADS else demo_folder().with_name(data)
    path = Path(locate(data))
    folder = path.parent if path.name in GRAMMAR_FILES and path.is_file() else path
    with explaining_failures(path):
        return folder if (folder / GRAMMAR_FILES[0]).is_file() else None


def _generate(folder: Path, options: Options) -> Reading:
    from engine.corpus.synthetic.generate import demo_pairs

    source, target, languages = choose_languages(("en", "es"), options.languages, folder.name)
    pairs = ((pair.source, pair.target) for pair in demo_pairs(folder=folder))
    rows = ((number, (pair[source], pair[target])) for number, pair in enumerate(pairs, 1))
    return Reading((), "generated from a grammar", "UTF-8", languages, rows)
