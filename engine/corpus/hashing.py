"""The hash by which a run knows its corpus again.

It covers the files' bytes, the options and the languages that the files' names give. Languages are
spelled as format 1 spelled them, so that the hashes in those runs still match.
"""

import hashlib
import re

from engine.corpus.files import File
from engine.corpus.languages import CODE, base_language, fold, language_named, split_languages
from engine.corpus.layout import Layout, Part
from engine.corpus.records import Options
from engine.progress import Progress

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


def hash_corpus(
    source: Layout | list[File], langs: str | None, options: Options, progress: Progress
) -> str:
    """`source` is a list for a grammar's files."""
    wanted = tuple(map(_format_1_tag, split_languages(langs))) if langs else None
    contents: list[object] = []
    if isinstance(source, list):
        contents += map(File.sha256, source)
    else:
        for split, part in source.parts.items():
            languages = _format_1_languages(part, wanted)
            hashes = [file.sha256(progress) for shard in part.shards for file in shard.files]
            contents.append((split, languages, hashes))
            # A name such as English-Wolof.tsv meant nothing in format 1, but can now swap columns.
            named = [*map(base_language, part.languages)]
            if wanted and not languages and named[::-1] == [*map(base_language, wanted)]:
                contents.append(named)
    settings = wanted, options.encoding, options.columns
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
    pairs = (p for p in named if p[0] != p[1] and all(map(_FORMAT_1_LANGUAGES.fullmatch, p)))
    return next(pairs, ())
