"""XML that has both languages in one file: TMX, XLIFF, and WMT's test sets since 2021."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from engine.corpus.files import TextFile
from engine.corpus.formats.segments import has_segments
from engine.corpus.languages import base_language, choose_languages, usual_order
from engine.corpus.records import OneSided, Options, Reading, Reason, Row
from engine.errors import UserError

_SAMPLE_UNITS = 5000
# These hold the original document's formatting codes, which are no part of the sentence.
_CODE_ELEMENTS = {"bpt", "ept", "it", "ph", "ut", "x"}
_SOURCE_LANGUAGE = re.compile(
    r"""(?:src[lL]ang|source-language|<src [^>]*lang)\s*=\s*["']([\w-]+)"""
)

# A line number, with a sentence by language or the reason why there is none.
Unit = tuple[int, dict[str, str] | Reason]


class _Found(NamedTuple):
    line: int  # on which the element ends
    element: Element
    attributes: dict[str, str]  # its own and its ancestors'


def read_xml(text: TextFile, options: Options) -> Reading:
    units: Callable[[TextFile], Iterator[Unit]]
    if re.search(r"<(\w+:)?xliff\b", text.head):
        kind, units = "XLIFF", _xliff_units
    elif "<dataset" in text.head and "<src" in text.head:
        kind, units = "WMT XML", _wmt_units
    elif "<seg id" in text.head and "<tmx" not in text.head and has_segments(text):
        raise OneSided(
            f"{text.name} is one side of a WMT or IWSLT set. Give it with the other, "
            "as in a.sgm,b.sgm."
        )
    else:
        kind, units = "TMX", _tmx_units
    sample = [unit for _, unit in islice(units(text), _SAMPLE_UNITS) if isinstance(unit, dict)]
    tags = {tag for unit in sample for tag in unit}
    if len(tags) < 2:
        raise (OneSided if tags else UserError)(
            f"Found no translations in {text.name}. Of XML formats, TMX, XLIFF and those of WMT "
            "and IWSLT are read."
        )
    # Memories mix "en" and "en-US"; regions matter only where one unit holds two of them.
    regional = any(len({*map(base_language, unit)}) < len(unit) for unit in sample)
    label = str if regional else base_language
    declared = _SOURCE_LANGUAGE.search(text.head)
    found = usual_order(list(set(map(label, tags))), declared[1] if declared else None)
    if kind != "TMX" and (first := label(next(iter(sample[0])))) in found:  # en-US before en-GB
        found.sort(key=lambda tag: tag != first)
    source, target, languages = choose_languages(found, options.languages, text.name)

    def rows() -> Iterator[Row]:
        for line, unit in units(text):
            if isinstance(unit, Reason):
                yield line, unit
            else:
                labelled = {label(tag): words for tag, words in unit.items()}
                yield line, (labelled.get(found[source], ""), labelled.get(found[target], ""))

    return Reading((text.name,), kind, text.encoding, languages, rows(), text.notes)


def _tmx_units(text: TextFile) -> Iterator[Unit]:
    for line, unit, _ in _elements(text, {"tu"}):
        sentences = {}
        for variant in unit.findall("tuv"):
            if (segment := variant.find("seg")) is not None:
                language = variant.get("xml:lang") or variant.get("lang", "")
                sentences[language.lower()] = _sentence(segment)
        yield line, sentences


def _xliff_units(text: TextFile) -> Iterator[Unit]:
    """Version 1 has <trans-unit>, and version 2 has <segment>."""
    for line, unit, inherited in _elements(text, {"trans-unit", "segment"}):
        source, target = unit.find("source"), unit.find("target")
        if source is None:  # A suggestion or a note from some other schema.
            continue
        own = inherited | (target.attrib if target is not None else {})
        source_tag = own.get("source-language") or own.get("srcLang") or "src"
        target_tag = own.get("target-language") or own.get("trgLang") or own.get("xml:lang")
        tags = source_tag.lower(), (target_tag if target_tag != source_tag else None) or "tgt"
        # Trados and others mark a unit's sentences within it.
        marks = [
            {mark.get("mid"): mark for mark in unit.iterfind(f"{side}//mrk[@mtype='seg']")}
            for side in ("seg-source", "target")
        ]
        marked = [(mark, marks[1].get(key)) for key, mark in marks[0].items() if marks[1]]
        for sides in marked or [(source, target)]:
            one, other = (re.sub("[ \t]+", " ", _sentence(side)) for side in sides)
            # "initial" is also the state of a translation that no program has kept track of.
            state = own.get("state")
            is_new = state in ("new", "needs-translation") or (state == "initial" and one == other)
            yield line, Reason.FUZZY if other and is_new else {tags[0]: one, tags[1].lower(): other}


def _wmt_units(text: TextFile) -> Iterator[Unit]:
    """Of several references, a segment gets the first. Test suites are no part of the set."""
    for line, document, _ in _elements(text, {"doc"}):
        by_id: dict[str | None, dict[str, str]] = {}
        references = [] if "testsuite" in document.attrib else document.findall("ref")
        for side in (*document.findall("src"), *references):
            for segment in side.iter("seg"):
                if sentence := _sentence(segment):
                    unit = by_id.setdefault(segment.get("id"), {})
                    unit.setdefault(side.get("lang", "").lower(), sentence)
        yield from ((line, unit) for unit in by_id.values())


def _sentence(element: Element | None) -> str:
    """Without formatting codes, or the line breaks and indents of an editor."""
    if element is None:
        return ""
    for inline in list(element.iter()) if len(element) else ():
        if inline.tag == "cp" or inline.get("ctype") == "lb":  # a control character, a line break
            inline.text = " "
        elif inline.tag in _CODE_ELEMENTS:  # XLIFF may spell a placeholder out, as {{name}}.
            spelled = inline.get("equiv-text") or inline.get("equiv") or ""
            inline.text, inline[:] = "" if spelled.startswith("<") else spelled, []
    return " ".join(filter(None, map(str.strip, "".join(element.itertext()).split("\n"))))


def _elements(text: TextFile, tags: Collection[str]) -> Iterator[_Found]:
    """Each element with one of these tags. Nothing else of the document is kept."""
    parser = expat.ParserCreate()
    ancestors: list[dict[str, str]] = [{}]
    found: list[_Found] = []
    builder, depth = TreeBuilder(), 0  # The depth is within the wanted element.

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        tag = name.rpartition(":")[2]
        if not depth:
            ancestors.append(ancestors[-1] | attributes)
        if depth or tag in tags:
            depth += 1
            builder.start(tag, attributes)
            parser.CharacterDataHandler = builder.data

    def end(name: str) -> None:
        nonlocal builder, depth
        if depth:
            depth -= 1
            element = builder.end(name.rpartition(":")[2])
            if not depth:
                found.append(_Found(parser.CurrentLineNumber, element, ancestors[-1]))
                builder, parser.CharacterDataHandler = TreeBuilder(), None
        if not depth:
            ancestors.pop()

    def refuse(*_: object) -> NoReturn:
        raise UserError(f"{text.name} uses XML entities of its own. Export it without them.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    parser.buffer_text = True
    try:
        for chunk in text.chunks():
            parser.Parse(chunk)
            yield from found
            found.clear()
        parser.Parse("", True)
        yield from found
    except expat.ExpatError as error:
        raise UserError(
            f"{text.name} is not well-formed XML ({error}). Mend it there, or export it again."
        ) from None
