"""Which files make up a corpus, and the split and language of each."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from engine.corpus.files import File, files_in, is_archive
from engine.corpus.languages import (
    CODE,
    UNKNOWN,
    base_language,
    choose_languages,
    is_common,
    is_unmistakable,
    languages_in_name,
    usual_order,
)
from engine.corpus.names import (
    CATALOG_SUFFIXES,
    PAIR_SUFFIXES,
    PAPERWORK,
    PLAIN_SUFFIXES,
    SEGMENT_SUFFIXES,
    SPLITS,
    Numbered,
    may_be_a_side,
    may_hold_text,
    numbered,
    refuse_other_format,
    split_in,
    split_named,
    stem_and_language,
)
from engine.corpus.records import Pair
from engine.errors import UserError

GRAMMAR_FILES = ("grammar.toml", "lexicon.toml")
_MOST_DEEP_FILES = 2000  # looked at, so that a folder with a whole project in it opens quickly


@dataclass(frozen=True)
class Part:
    """One file of pairs, or files whose lines answer each other."""

    stem: str
    files: tuple[File, ...]
    languages: tuple[str, ...] = ()  # Of each file, or of a lone file's columns, as named.
    more_shards: tuple["Part", ...] = ()  # These are read after it, in order.

    @property
    def shards(self) -> tuple["Part", ...]:
        return self, *self.more_shards

    @property
    def name(self) -> str:
        return " + ".join(file.name for file in self.files)

    @property
    def one_sided_note(self) -> str:
        return f"{self.name} has no translations, so it was not read."


@dataclass(frozen=True)
class Layout:
    parts: dict[str, Part]  # By split. Line-aligned files come source first.
    notes: Sequence[str] = ()  # About the files that are not read.


def find_layout(path: Path, wanted: Pair | None, is_one_sided: Callable[[File], bool]) -> Layout:
    """Make sense of a folder, an archive, a file, or the common prefix of line-aligned files."""
    if path.is_dir() or is_archive(path):
        return _folder_layout(path, wanted, is_one_sided)
    file = File(path)
    _, language = stem_and_language(file)
    for part in aligned_files_beside(path) if language or not path.exists() else []:
        if file in part.files or (not path.exists() and is_prefix(path, part)):
            return Layout({"train": _directed(part, wanted, first=language)})
    return Layout({"train": _lone_file(file, wanted)})


def layout_of_sides(source: Path, target: Path, wanted: Pair | None) -> Layout:
    """Of two line-aligned files of any names."""
    files = File(source), File(target)
    if source == target or not all(map(may_be_a_side, files)):
        raise UserError(
            f"{source.name} and {target.name} are not two files with a sentence on each line.\n"
            "For two corpora, give --data once for each."
        )
    tags = _sure_languages(files)
    return Layout({"train": _directed(Part("", files, tags), wanted, first=tags[0])})


def _sure_languages(files: Sequence[File]) -> Pair:
    """Of two sides whose names have nothing in common."""
    tags = [stem_and_language(file)[1] or "" for file in files]
    tags = [
        tag if is_common(tag) and (len(tag) == 2 or is_unmistakable(tag)) else "" for tag in tags
    ]
    source, target = (
        tag if tag and base_language(tag) not in UNKNOWN else role
        for tag, role in zip(tags, UNKNOWN, strict=True)
    )
    return (source, target) if source != target else UNKNOWN


def aligned_files_beside(path: Path) -> list[Part]:
    files = sorted(files_in(path.parent), key=lambda file: file.path != path)
    return [part for part in _group(files, None) if len(part.files) > 1]


def is_prefix(path: Path, part: Part) -> bool:
    return part.stem == path.name.rstrip("._-")


def _group(files: list[File], wanted: Pair | None) -> list[Part]:
    sides: dict[tuple[object, str], dict[str, File]] = defaultdict(dict)
    for file in files:
        stem, language = stem_and_language(file)
        if language:  # Of train.en and train.en.gz, the first stands for both.
            sides[file.folder, stem].setdefault(language, file)
    parts = []
    for (_, stem), side in sides.items():
        is_txt = all(file.suffix == ".txt" for file in side.values())
        if tags := _true_languages(stem, list(side)) if is_txt else list(side):
            parts.append(Part(stem, tuple(side[tag] for tag in tags), tuple(tags)))
    taken = {file for part in parts for file in part.files}
    tables = [file for file in files if file not in taken and file.suffix in PAIR_SUFFIXES]
    tables = [f for f in tables if f.suffix not in SEGMENT_SUFFIXES or not stem_and_language(f)[1]]
    return parts + [_lone_file(file, wanted) for file in tables]


def _true_languages(stem: str, tags: list[str]) -> list[str]:
    """Of the last words in the names of some .txt files, those that mark the sides of a corpus.

    part_one.txt and part_two.txt end in ISO 639-3 codes, and manythings.org's spa.txt is a table.
    """
    if not stem and all(len(tag) == 3 and tag != "eng" for tag in tags):
        return []
    sure = [tag for tag in tags if is_unmistakable(tag) or len(base_language(tag)) == 2]
    sure += [tag for tag in tags if tag not in sure and base_language(tag) in UNKNOWN]
    return sure if len(sure) > 1 else tags if sure and len(tags) == 2 else []


def _lone_file(file: File, wanted: Pair | None) -> Part:
    name = file.unpacked_name
    stem = name.rpartition(".")[0] or name
    # manythings.org puts English first in spa.txt, although it calls the zip spa-eng.
    if code := re.fullmatch(r"([a-z]{3})(-eng)?\.txt", name):
        asked = [base_language(tag) for tag in wanted or ()]
        language = base_language(code[1])
        known = language in asked if asked else len(language) == 2
        in_zip = f"{code[1]}-eng" in f"{file.path}/{file.member}"
        is_manythings = (known or in_zip or is_unmistakable(code[1])) and not code[2]
        return Part(stem, (file,), ("en", code[1]) if is_manythings and language != "en" else ())
    if file.suffix in CATALOG_SUFFIXES:  # es.po, or es/LC_MESSAGES/app.mo
        locale = file.folder.parent.name if file.folder.name == "LC_MESSAGES" else stem
        if re.fullmatch(CODE, locale) and is_common(locale):
            return Part(stem, (file,), ("en", locale))
    return Part(stem, (file,), languages_in_name(stem, wanted) or ())


def _directed(part: Part, wanted: Pair | None, first: str | None = None) -> Part:
    """Of line-aligned files, keep the source and the target, in that order."""
    if len(part.files) == 1:
        if len(part.languages) == 1:
            raise UserError(
                f"{part.name} has no partner in another language. "
                f"Put the translations beside it as {part.stem}.<language>, line for line."
            )
        return part
    tags = usual_order(part.languages, first or _announced_source(part))
    source, target, _ = choose_languages(tags, wanted, part.name)
    by_language = dict(zip(part.languages, part.files, strict=True))
    files = by_language[tags[source]], by_language[tags[target]]
    return replace(part, files=files, languages=(tags[source], tags[target]))


def _announced_source(part: Part) -> str | None:
    """As in train.de-en.en, or WMT's newstest2014-deen-ref.en.sgm."""
    if wmt := part.files[0].suffix in SEGMENT_SUFFIXES and re.search("-(..)(..)$", part.stem):
        return wmt[1] if {wmt[1], wmt[2]} == {*part.languages} else None
    announced = languages_in_name(part.stem, None)
    return announced[0] if announced else None


def _folder_layout(path: Path, wanted: Pair | None, is_one_sided: Callable[[File], bool]) -> Layout:
    files = [file for file in files_in(path) if not PAPERWORK.match(file.name)]
    below = _files_matching(path, "[!._]*/*")
    parts = _corpus_parts(files, wanted)
    if _are_two_sides(files, parts) and all(map(is_one_sided, files)):
        files.sort(key=lambda file: base_language(stem_and_language(file)[1] or "") == "tgt")
        part = _directed(Part("", tuple(files), _sure_languages(files)), wanted)
        source, target = (file.name for file in part.files)
        note = f"{source} was taken as the source. For the other way, give {target},{source}."
        return Layout({"train": part}, [note] if part.languages == UNKNOWN else [])
    if not (parts := parts or _parts_below(path, below, wanted)):
        for file in files:
            refuse_other_format(file.name, file.suffix)
        raise UserError(
            f"Found no corpus in {path}. Expected files such as train.en and train.es, "
            "or a file of pairs such as .tsv, .csv, .jsonl, .parquet or .tmx."
        )
    parts = _join_shards(_of_wanted_folders(parts, wanted, path), path)
    alone_in_archive = len(parts) == 1 and not path.is_dir()
    chosen = {"train": parts[0]} if alone_in_archive else _assign_splits(parts, wanted, path)
    sides = {tag for part in chosen.values() if len(part.files) > 1 for tag in part.languages}
    directed: dict[str, Part] = {}
    notes = []
    for split, part in chosen.items():
        one_side = len(part.files) == 1 and stem_and_language(part.files[0])[1] in sides
        if (one_side or len(part.languages) == 1) and split != "train" and directed:
            notes.append(part.one_sided_note)
            continue
        tags = part.languages or _folder_languages(path.name, wanted)
        if not tags and path.is_dir():
            tags = _folder_languages(part.files[0].folder.name, wanted)
        first, *more = (
            _directed(replace(shard, languages=shard.languages or tags), wanted)
            for shard in part.shards
        )
        directed[split] = replace(first, more_shards=tuple(more))
        if (name := numbered(part.stem)) and len(part.shards) < (name.total or 0):
            notes.append(
                f"{part.name} is one of {name.total} shards; {len(part.shards)} were found."
            )
    seen = {file for part in chosen.values() for shard in part.shards for file in shard.files}
    deeper = map(File, sorted(islice(path.glob("[!._]*/[!._]*/**/[!._]*"), _MOST_DEEP_FILES)))
    unread = [
        file for file in (*files, *below, *deeper) if file not in seen and may_hold_text(file)
    ]
    if names := [file.member or str(file.path.relative_to(path)) for file in unread]:
        rest = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
        notes.append(
            f"Not read from {path.name}: {', '.join(names[:6])}{rest}. "
            "Each split is read from one file, one pair of files, or numbered shards."
        )
    return Layout(directed, notes)


def _files_matching(path: Path, pattern: str) -> list[File]:
    found = sorted(path.glob(pattern))
    return [File(child) for child in found if child.is_file() and not PAPERWORK.match(child.name)]


def _corpus_parts(files: list[File], wanted: Pair | None) -> list[Part]:
    """Most XML is no corpus, so its start is looked at. The zeros are those of UTF-16."""
    heads = {f: f.start(20_000).replace(b"\0", b"") for f in files if f.suffix == ".xml"}
    others = {f for f, head in heads.items() if not re.search(rb"<(tmx|xliff|seg)\b", head)}
    return _group([file for file in files if file not in others], wanted)


def _parts_below(path: Path, below: list[File], wanted: Pair | None) -> list[Part]:
    """In folders named after splits or, as Hugging Face has them, in data/, en-es/ or such."""
    if parts := _corpus_parts([file for file in below if split_named(file.folder.name)], wanted):
        return parts
    parts = _corpus_parts(below + _files_matching(path, "[!._]*/[!._]*/*"), wanted)
    return [part for part in parts if _split_of(part, path) or numbered(part.stem)]


def _are_two_sides(files: list[File], parts: list[Part]) -> bool:
    """Whether a folder's only files could be line-aligned, though their names do not pair them."""
    if len(files) != 2 or not all(map(may_be_a_side, files)) or any(p.files[1:] for p in parts):
        return False
    stems, tags = zip(*map(stem_and_language, files), strict=True)
    in_one_language = tags[0] == tags[1] and is_common(tags[0] or "")
    are_shards = all((name := numbered(stem)) and name.is_shard for stem in stems)
    in_one_split = files[0].folder == files[1].folder and len({*map(split_in, stems)}) == 1
    return in_one_split and not in_one_language and not are_shards


def _folder_languages(name: str, wanted: Pair | None) -> tuple[str, ...]:
    # manythings.org's spa-eng has English first, so that kind of name gives no direction.
    return () if re.match("[a-z]{3}-eng", name) else languages_in_name(name, wanted) or ()


def _of_wanted_folders(parts: list[Part], wanted: Pair | None, top: Path) -> list[Part]:
    """Of subfolders for several language pairs, such as en-es/ and en-fr/, only the wanted one."""

    def languages(part: Part) -> set[str]:
        file = part.files[0]
        folders = file.folder.parts if file.member else file.folder.relative_to(top).parts
        return {base_language(tag) for name in folders for tag in _folder_languages(name, wanted)}

    asked, found = set(map(base_language, wanted or ())), list(map(languages, parts))
    if asked not in found:
        return parts
    return [part for part, named in zip(parts, found, strict=True) if named in (asked, set())]


def _join_shards(parts: list[Part], top: Path) -> list[Part]:
    """Make one part of those whose names differ only in a shard's number."""
    families: dict[object, list[tuple[Numbered, Part]]] = defaultdict(list)
    for part in parts:
        file, name = part.files[0], numbered(part.stem) or Numbered(part.name, 0, False)
        families[file.folder, name.family, file.suffix, *sorted(part.languages)].append(
            (name, part)
        )
    joined = []
    for family in families.values():
        names, (first, *more) = zip(*sorted(family, key=lambda each: each[0].number), strict=True)
        numbers = [name.number for name in names]
        # corpus1 and corpus2 are shards, but test1 and test2 are two test sets.
        are_counted = numbers[0] < 2 and numbers == [*range(numbers[0], numbers[-1] + 1)]
        are_training = _split_of(first, top) in ("train", None)
        if len({*numbers}) == len(numbers) and (
            names[0].is_shard or (are_counted and are_training)
        ):
            joined.append(replace(first, more_shards=tuple(more)))
        else:
            joined += [first, *more]
    return joined


def _assign_splits(parts: list[Part], wanted: Pair | None, path: Path) -> dict[str, Part]:
    # Strays such as model.pt or notes.org look like one side of a pair, but claim no split.
    parts = [p for p in parts if len(p.languages) != 1 or _split_of(p, path)] or parts
    claims: dict[str | None, list[Part]] = defaultdict(list)
    for part in _without_originals(parts, lambda part: (part.files[0].folder, part.stem)):
        claims[_split_of(part, path)].append(part)
    # A .txt or .json beside a more obvious corpus is probably not one.
    obvious = [
        part
        for part in claims[None]
        if part.languages or part.more_shards or part.files[0].suffix not in (".txt", ".json")
    ]
    claims["train"] = claims["train"] or obvious or claims[None]
    chosen = {}
    for split in SPLITS:
        rivals = [part for part in claims[split] if _could_give(part, wanted)] or claims[split]
        rivals = _without_originals(rivals, lambda _: None)
        if split == "train" and len(rivals) > 1:
            raise _several_corpora(path, rivals)
        if rivals:
            chosen[split] = min(rivals, key=lambda part: _preference(part, split, wanted))
    return chosen


def _without_originals(parts: list[Part], group_of: Callable[[Part], object]) -> list[Part]:
    """Plain text beside a sheet or a catalog was probably made from it, and a .mo from a .po."""

    def rank(part: Part) -> int:
        suffix = part.files[0].suffix
        is_original = suffix in PAIR_SUFFIXES - PLAIN_SUFFIXES and not part.more_shards
        return 3 if len(part.languages) == 1 else is_original + (suffix == ".mo")

    best = {group_of(part): rank(part) for part in sorted(parts, key=rank, reverse=True)}
    return [part for part in parts if rank(part) == best[group_of(part)]]


def _several_corpora(path: Path, rivals: list[Part]) -> UserError:
    folders = list(dict.fromkeys(part.files[0].folder for part in rivals))
    if len(folders) > 1:
        return UserError(
            f"{path} holds several corpora (in {', '.join(each.name for each in folders[:5])}). "
            "Give one of those folders, or choose its languages with --langs."
        )
    return UserError(
        f"{path} holds several corpora ({'; '.join(part.name for part in rivals[:5])}). "
        "Name one of those files or, if they are two sides, both, as in a.txt,b.txt."
    )


def _preference(part: Part, split: str, wanted: Pair | None) -> tuple[bool, bool, bool, str]:
    """The set called test comes first, then test2016, then newstest2016 or devtest."""
    # WMT has a set for each direction.
    is_turned = wanted is not None and part.stem.endswith(f"-{wanted[1]}{wanted[0]}")
    is_news = bool(re.search("(news|wmt)(dev|test)|devtest", part.stem))
    return part.stem != split, is_news, is_turned, part.stem


def _split_of(part: Part, top: Path) -> str | None:
    folder = part.files[0].folder
    return split_in(part.stem) or (None if str(folder) == str(top) else split_named(folder.name))


def _could_give(part: Part, wanted: Pair | None) -> bool:
    needed = set(map(base_language, wanted or ()))
    found = set(map(base_language, part.languages))
    return not found or (len(found) > 1 and needed <= found)
