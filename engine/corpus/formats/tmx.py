"""Translation memories in TMX, read as a stream."""

from collections.abc import Iterator
from itertools import chain, islice
from xml.parsers import expat

from engine.corpus.files import TextFile
from engine.corpus.languages import base_language, choose_languages, usual_order
from engine.corpus.records import Options, Reading
from engine.errors import UserError

_SAMPLE_UNITS = 5000
# These hold the original document's formatting codes, which are no part of the sentence.
_CODE_ELEMENTS = {"bpt", "ept", "it", "ph", "ut"}

Unit = tuple[int, dict[str, str]]  # A line number, and the segment in each language.


def read_tmx(text: TextFile, options: Options) -> Reading:
    parser = _Parser(text.name)
    units = parser.units(text)
    sample = list(islice(units, _SAMPLE_UNITS))
    tags = list({tag for _, segments in sample for tag in segments})
    if len(tags) < 2:
        raise UserError(
            f"Found no <tu> with two languages in {text.name}. Of XML formats, only TMX is read: "
            "convert it to that, or to a tab-separated file."
        )
    # Memories mix "en" and "en-US"; regions matter only where one unit holds two of them.
    regional = any(len({*map(base_language, segments)}) < len(segments) for _, segments in sample)
    label = str if regional else base_language
    tags = usual_order(list({label(tag) for tag in tags}), parser.source_language)
    source, target, languages = choose_languages(tags, options.languages, text.name)

    def segment(segments: dict[str, str], wanted: str) -> str:
        if wanted in segments:
            return segments[wanted]
        return next((words for tag, words in segments.items() if label(tag) == wanted), "")

    rows = (
        (line, (segment(segments, tags[source]), segment(segments, tags[target])))
        for line, segments in chain(sample, units)
    )
    return Reading("TMX", text.encoding, languages, rows, text.notes)


class _Parser:
    def __init__(self, name: str) -> None:
        self.source_language: str | None = None
        self._name = name
        self._finished: list[Unit] = []
        self._unit: Unit = (0, {})
        self._language = ""
        self._pieces: list[str] | None = None  # None outside a segment.
        self._codes_open = 0
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._characters
        self._expat.EntityDeclHandler = self._refuse_entity

    def units(self, text: TextFile) -> Iterator[Unit]:
        try:
            for chunk in chain(text.chunks(), [""]):
                self._expat.Parse(chunk, not chunk)
                yield from self._finished
                self._finished.clear()
        except expat.ExpatError as error:
            raise UserError(
                f"{self._name} is not well-formed XML ({error}). Mend it there, or export it again."
            ) from None

    def _start(self, element: str, attributes: dict[str, str]) -> None:
        if element == "header":
            self.source_language = attributes.get("srclang")
        elif element == "tu":
            self._unit = (self._expat.CurrentLineNumber, {})
        elif element == "tuv":
            self._language = attributes.get("xml:lang", attributes.get("lang", "")).lower()
        elif element == "seg":
            self._pieces = []
        elif element in _CODE_ELEMENTS:
            self._codes_open += 1

    def _end(self, element: str) -> None:
        if element == "tu":
            self._finished.append(self._unit)
        elif element == "seg":
            # A segment that an editor has wrapped and indented is still one sentence.
            lines = "".join(self._pieces or []).split("\n")
            self._unit[1].setdefault(self._language, " ".join(filter(None, map(str.strip, lines))))
            self._pieces = None
        elif element in _CODE_ELEMENTS:
            self._codes_open -= 1

    def _characters(self, piece: str) -> None:
        if self._pieces is not None and not self._codes_open:
            self._pieces.append(piece)

    def _refuse_entity(self, *_: object) -> None:
        raise UserError(f"{self._name} declares XML entities, which TMX forbids. Export it again.")
