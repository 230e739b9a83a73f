"""The hash by which a run knows its corpus again.

Runs of format 1 store a hash of the files, the options and the language codes as that format
spelled them. The hash stays the same wherever the pairs do, so that those runs resume. Where the
same bytes now give other pairs, the reading goes into the hash too, so that they are refused.
"""

import hashlib
import re
from pathlib import Path

from engine.corpus.files import File
from engine.corpus.formats.columns import LABELS, words_in
from engine.corpus.formats.dlstudio import is_dlstudio_archive
from engine.corpus.formats.json_lines import NESTED
from engine.corpus.formats.readers import read_parts
from engine.corpus.languages import CODE, fold, language_named, split_languages
from engine.corpus.layout import GRAMMAR_FILES, Layout, Part
from engine.corpus.records import Options, Reading, Reason
from engine.progress import silent

# The languages that format 1 recognised. It kept any other as it was spelled.
_FORMAT_1_LANGUAGES = re.compile(
    "src|tgt|af|ar|bg|bn|ca|cs|cy|da|de|el|en|eo|es|et|eu|fa|fi|fr|ga|gl|he|hi|hr|hu|id|is|it|ja"
    "|ko|la|lt|lv|mk|mr|ms|nl|no|pl|pt|ro|ru|sk|sl|sr|sv|sw|ta|te|th|tl|tr|uk|ur|vi|zh"
)
# It knew them by their usual codes, their English names and these.
_FORMAT_1_SPELLINGS = re.compile(
    "nb|nob|ger|fre|pes|lvs|zsm|swh|cmn|farsi|mandarin|tagalog|catala|cestina|dansk|deutsch|suomi"
    "|aleman|allemand|ingles|anglais|englisch|inglese|espanol|espagnol|spanisch|spagnolo|magyar"
    "|francais|frances|franzosisch|italiano|nederlands|norsk|polski|portugues|svenska|turkce"
    "|castellano|русскии|العربية|英文|英语|日本語|中文"
)


def hash_grammar(folder: Path, langs: str | None, options: Options) -> str:
    paths = [folder / name for name in GRAMMAR_FILES]
    return _hash(langs, options, [File(path).sha256() for path in paths if path.exists()])


def hash_files(layout: Layout, langs: str | None, options: Options) -> str:
    wanted = _format_1_langs(langs)
    contents: list[object] = [
        (split, _format_1_languages(part, wanted), [file.sha256() for file in part.files])
        for split, part in layout.parts.items()
    ]
    # DLStudio's archive is slow to open, and is read as it always was.
    if not any(is_dlstudio_archive(part.files[0]) for part in layout.parts.values()):
        for split, reading in read_parts(layout, options, silent).items():
            if not _is_read_as_in_format_1(reading, layout.parts[split], wanted, options):
                contents.append((split, reading.encoding, reading.swapped))
    return _hash(langs, options, contents)


def _hash(langs: str | None, options: Options, contents: object) -> str:
    settings = _format_1_langs(langs), options.encoding, options.columns
    return hashlib.sha256(ascii((settings, contents)).encode()).hexdigest()


def _format_1_code(tag: str) -> str | None:
    from langcodes import Language

    name = fold(re.split("[-_]", tag)[0] if re.fullmatch(CODE, tag) else tag)
    code = language_named(tag) or ""
    if not _FORMAT_1_LANGUAGES.fullmatch(code):
        return None
    if len(code) == 3 or name == code or _FORMAT_1_SPELLINGS.fullmatch(name):
        return code
    language = Language.get(code, normalize=False)
    usual = language.to_alpha3() if len(name) == 3 else language.display_name().lower()
    return code if name == usual else None


def _format_1_tag(tag: str) -> str:
    first, *subtags = re.split("[-_]", tag.lower())
    return "_".join([_format_1_code(tag) or first, *subtags])


def _format_1_langs(langs: str | None) -> tuple[str, ...] | None:
    return tuple(map(_format_1_tag, split_languages(langs))) if langs else None


def _format_1_languages(part: Part, wanted: tuple[str, ...] | None) -> tuple[str, ...]:
    if len(part.files) == 2:
        tags = tuple(map(_format_1_tag, part.languages))
        bases = tuple(tag.split("_")[0] for tag in tags)
        return wanted or (bases if bases[0] != bases[1] else tags)
    file = part.files[0]
    if re.fullmatch(r"[a-z]{3}\.txt(\.gz)?", file.name) and part.stem != "eng":
        known = _format_1_code(part.stem) or f"{part.stem}-eng" in f"{file.path}/{file.member}"
        return ("en", part.stem) if known else ()
    named = re.findall(r"(?<![^._])([a-z]{2})-([a-z]{2})(?![^._])", file.name)
    return next(
        (p for p in named if p[0] != p[1] and all(map(_FORMAT_1_LANGUAGES.fullmatch, p))), ()
    )


def _is_read_as_in_format_1(
    reading: Reading, part: Part, wanted: tuple[str, ...] | None, options: Options
) -> bool:
    encodings = reading.encoding.split(" and ")
    if not options.encoding and not all(e.startswith(("UTF", "Windows-1252")) for e in encodings):
        return False
    if len(part.files) == 2:
        has_tags = any(b"<" in block for block in part.files[0].blocks())
        return not (has_tags and any(row is Reason.MARKUP for _, row in reading.rows))
    if reading.format.startswith(NESTED):
        return False
    cells = [cell.strip() for cell in reading.header if cell.strip()]
    names = [cell.casefold() for cell in cells]
    codes = {cell: code for cell in cells if (code := _format_1_column(cell))}
    known = {cell if re.search("[-_]", cell) else code for cell, code in codes.items()}
    if names and not reading.format.startswith("JSON"):
        given = [set(map(str.casefold, both)) for both in (options.columns, wanted) if both]
        labels = [name for name in names if words_in(name) and words_in(name) <= LABELS]
        was_header = (
            any(both <= set(names) for both in given)
            or len(known) > 1
            or bool({"en", "english"} & set(names))
            or (bool(labels) and (len(names) > 2 or len(labels) + len(known) >= len(names)))
        )
        if not was_header:
            return False
    if not reading.swapped or options.columns or _format_1_languages(part, wanted):
        return True
    # Format 1 swapped columns only for languages that it recognised.
    return len(known) > 1 or bool(wanted and (known or set(wanted) & set(names)))


def _format_1_column(name: str) -> str | None:
    codes = {_format_1_code(word) for word in words_in(name) - (LABELS - {"id"})}
    codes = codes - {"src", "tgt"} if len(codes) > 1 else codes
    return _format_1_code(name) or (codes.pop() if len(codes) == 1 else None)
