"""Translation memories in TMX, read as a stream."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from engine.corpus.files import TextFile
from engine.corpus.languages import base_language, choose_languages, usual_order
from engine.corpus.records import Options, Reading, Row
from engine.errors import UserError

_SAMPLE_UNITS = 5000
# These hold the original document's formatting codes, which are no part of the sentence.
_CODE_ELEMENTS = {"bpt", "ept", "it", "ph", "ut"}
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def read_tmx(text: TextFile, options: Options) -> Reading:
    if "<!ENTITY" in text.head:
        raise UserError(f"{text.name} declares XML entities, which TMX forbids. Export it again.")
    units = _units(text)
    sample = list(islice(units, _SAMPLE_UNITS))
    tags = {tag for _, segments in sample for tag in segments}
    if len(tags) < 2:
        raise UserError(
            f"Found no <tu> with two languages in {text.name}. Of XML formats, only TMX is read: "
            "convert it to that, or to a tab-separated file."
        )
    # Memories mix "en" and "en-US"; regions matter only where one unit holds two of them.
    regional = any(len({*map(base_language, segments)}) < len(segments) for _, segments in sample)
    label = str if regional else base_language
    declared = re.search(r"""srclang\s*=\s*["']([\w-]+)""", text.head)
    found = usual_order(list(set(map(label, tags))), declared[1] if declared else None)
    source, target, languages = choose_languages(found, options.languages, text.name)

    def rows() -> Iterator[Row]:
        for line, segments in chain(sample, units):
            labelled = {label(tag): words for tag, words in segments.items()}
            yield line, (labelled.get(found[source], ""), labelled.get(found[target], ""))

    return Reading((text.name,), "TMX", text.encoding, languages, rows(), text.notes)


def _units(text: TextFile) -> Iterator[tuple[int, dict[str, str]]]:
    """The line on which each <tu> ends, and its segments by language."""
    parser: XMLPullParser[Element] = XMLPullParser()
    number = 1
    try:
        for line in chain.from_iterable(chunk.splitlines(True) for chunk in text.chunks()):
            parser.feed(line)
            for *_, element in parser.read_events():
                assert isinstance(element, Element)
                element.tag = element.tag.rpartition("}")[2]  # Some programs add a namespace.
                if element.tag in _CODE_ELEMENTS:
                    element.text, element[:] = None, []
                elif element.tag == "tu":
                    yield number, dict(map(_segment, element.iterfind("tuv[seg]")))
                    element.clear()
            number += line.endswith("\n")
        parser.close()
    except ParseError as error:
        raise UserError(
            f"{text.name} is not well-formed XML ({error}). Mend it there, or export it again."
        ) from None


def _segment(variant: Element) -> tuple[str, str]:
    """A <tuv>'s language and sentence, which an editor may have wrapped and indented."""
    words = "".join(next(variant.iter("seg")).itertext())
    language = variant.get(_XML_LANG) or variant.get("lang", "")
    return language.lower(), " ".join(filter(None, map(str.strip, words.split("\n"))))
