"""Pick the reader for each part of a corpus, and join its shards."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from engine.corpus.files import File, TextFile
from engine.corpus.formats.aligned import read_aligned
from engine.corpus.formats.catalogs import read_catalog
from engine.corpus.formats.dlstudio import read_dlstudio
from engine.corpus.formats.json_lines import is_json, read_json
from engine.corpus.formats.memories import read_xml
from engine.corpus.formats.parquet import read_parquet
from engine.corpus.formats.sheets import read_sheet
from engine.corpus.formats.tables import read_table
from engine.corpus.languages import UNKNOWN, base_language
from engine.corpus.layout import Layout, Part
from engine.corpus.names import CATALOG_SUFFIXES, SHEET_SUFFIXES, XML_SUFFIXES, refuse_other_format
from engine.corpus.records import NoRows, OneSided, Options, Reading, Row
from engine.errors import UserError
from engine.progress import Progress, silent


def read_parts(layout: Layout, options: Options, progress: Progress) -> dict[str, Reading]:
    """Each split's reading, all in one direction. A test set with only one side is left out."""
    readings: dict[str, Reading] = {}
    for split, part in layout.parts.items():
        shards, empty = [], []
        try:
            for shard in part.shards:
                try:
                    shards.append(_read_part(shard, options, progress))
                except NoRows as error:
                    empty.append(error)
                if shards and shards[-1].languages != UNKNOWN:  # This settles it for the rest.
                    options = replace(options, languages=shards[-1].languages)
        except OneSided:
            if split != "test" or not readings:
                raise
            continue
        if not shards:
            raise empty[0]
        readings[split] = _joined(shards)
    _refuse_unclear_direction(layout, options)
    return readings


def is_one_sided(file: File, options: Options) -> bool:
    """Whether a file has sentences, but no pairs."""
    try:
        _read_part(Part("", (file,)), options, silent)
    except UserError as error:
        return isinstance(error, OneSided)
    return False


def _joined(shards: list[Reading]) -> Reading:
    if len(shards) == 1:
        return shards[0]

    def rows() -> Iterator[Row]:
        line = 0
        for shard in shards:
            lines_before = line
            for number, row in shard.rows:
                yield (line := lines_before + number), row

    formats = "; ".join(dict.fromkeys(shard.format for shard in shards))
    return Reading(
        tuple(file for shard in shards for file in shard.files),
        f"{formats}, in {len(shards):,} shards (lines count on through them)",
        ", ".join(dict.fromkeys(shard.encoding for shard in shards)),
        shards[-1].languages,
        rows(),
        next((shard.notes for shard in shards if shard.notes), ()),  # The rest would say the same.
    )


def _refuse_unclear_direction(layout: Layout, options: Options) -> None:
    """If one file's header turns it around, a file without a header may need turning too."""
    parts = [shard for part in layout.parts.values() for shard in part.shards]
    tables = [part for part in parts if len(part.files) == 1]
    if len(tables) < 2 or options.columns or not options.languages:
        return
    as_written = {}
    for part in tables:
        with suppress(UserError):  # A file with more than two languages is read by their names.
            reading = _read_part(part, replace(options, languages=None), silent)
            as_written[reading.languages] = part.name
    if UNKNOWN in as_written and (turned := as_written.keys() - {UNKNOWN, options.languages}):
        raise UserError(
            f"{as_written[turned.pop()]} names its languages, but {as_written[UNKNOWN]} does not, "
            "so its direction is unclear. Give every file a header."
        )


def _read_part(part: Part, options: Options, progress: Progress) -> Reading:
    if len(part.files) == 2:
        return read_aligned(part, options, progress)
    (file,) = part.files
    if file.suffix in (".tar", ".tgz", ".pkl", ".pickle"):  # A true tar has been opened by now.
        return read_dlstudio(file, options)
    refuse_other_format(file.name, file.suffix)
    if file.suffix == ".parquet":
        return read_parquet(file, part.languages, options, progress)
    if file.suffix in SHEET_SUFFIXES:
        return read_sheet(file, part.languages, options)
    if file.suffix in CATALOG_SUFFIXES:
        return read_catalog(file, part.languages, options, progress)
    spoken = [*map(base_language, options.languages or part.languages)]
    text = TextFile(file, options.encoding, progress, spoken)
    if not text.head:
        raise NoRows(f"{file.name} is empty. It should have a sentence pair on each line.")
    if file.suffix in XML_SUFFIXES or text.head.lstrip().startswith(("<?xml", "<tmx", "<xliff")):
        return read_xml(text, options)
    return (read_json if is_json(text) else read_table)(text, part.languages, options)
