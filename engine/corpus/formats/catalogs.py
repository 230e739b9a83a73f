"""gettext's catalogs: .po as translators write them, and .mo as programs install them."""

import gettext
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from engine.corpus.encoding import check_encoding
from engine.corpus.files import File, TextFile
from engine.corpus.languages import base_language, choose_languages, language_named
from engine.corpus.records import Options, Reading, Reason, Row
from engine.errors import UserError
from engine.progress import Progress

_LINES_AT_ONCE = 5000
_CHARSET = re.compile(rb"Content-Type:[^\n]*charset=(?!CHARSET|UTF-?8|ASCII)([\w-]+)", re.I)
_MO_MAGIC = b"\xde\x12\x04\x95", b"\x95\x04\x12\xde"
_FALSE_LINE_ENDS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # polib would break at these.


def read_catalog(file: File, hint: Sequence[str], options: Options, progress: Progress) -> Reading:
    notes: tuple[str, ...] = ()
    entries: Iterator[tuple[int, Any]]
    if file.suffix == ".mo":
        compiled = _parse_mo(file, options.encoding)
        kind, encoding = "gettext MO (lines count its entries)", compiled.encoding
        header, entries = compiled.metadata, enumerate(compiled, 1)
    else:
        charset = _CHARSET.search(file.start(20_000))
        check_encoding(declared := options.encoding or (charset[1].decode() if charset else None))
        text = TextFile(file, declared, progress)
        kind, encoding, notes = "gettext PO", text.encoding, text.notes
        header, entries = next(_parse_po(text))[1].metadata, _po_entries(text)
    source, target, languages = choose_languages(
        _languages(header, hint, options), options.languages, file.name
    )
    form_for = _plural_rule(header)

    def rows() -> Iterator[Row]:
        for line, entry in entries:
            pairs = [(entry.msgid, entry.msgstr)]
            if entry.msgid_plural:  # Arabic has forms for none and for two, so 3 stands for many.
                forms = [entry.msgstr_plural.get(form_for(count), "") for count in (1, 3)]
                pairs = [(entry.msgid, forms[0]), (entry.msgid_plural, forms[1])]
            for pair in pairs:
                if entry.obsolete or "fuzzy" in getattr(entry, "flags", ()):
                    yield line, Reason.OBSOLETE if entry.obsolete else Reason.FUZZY
                else:
                    yield line, (pair[source], pair[target])

    return Reading((file.name,), kind, encoding, languages, rows(), notes)


def _languages(header: dict[str, str], hint: Sequence[str], options: Options) -> list[str]:
    """A catalog seldom names its source. That is English, unless the user says otherwise."""
    team = header.get("Language-Team", "").partition("<")[0].strip()
    names = chain([header.get("Language", "").partition("@")[0]], hint[1:], [team])
    target = next(filter(language_named, names), "tgt")
    asked = set(map(base_language, options.languages or ["en"]))
    usual = "en" if "en" in asked and target != "en" else "src"
    declared = header.get("X-Source-Language", "")
    return [declared if language_named(declared) else usual, target]


def _plural_rule(header: dict[str, str]) -> Callable[[int], int]:
    """Which form a count takes. `gettext.c2py` accepts only the arithmetic of such rules."""
    with suppress(ValueError, ArithmeticError):
        rule = gettext.c2py(header.get("Plural-Forms", "").partition("plural=")[2].strip("; "))
        return {count: rule(count) for count in (1, 3)}.__getitem__
    return lambda count: int(count != 1)


def _po_entries(text: TextFile) -> Iterator[tuple[int, Any]]:
    for lines_before, catalog in _parse_po(text):
        yield from ((lines_before + max(1, entry.linenum), entry) for entry in catalog)


def _parse_po(text: TextFile) -> Iterator[tuple[int, Any]]:
    """A few thousand lines at a time, each with the number of lines before them."""
    import polib

    batch: list[str] = []
    before = 0
    for line in chain(text.lines(), [None]):
        is_full = len(batch) > _LINES_AT_ONCE and not batch[-1] and batch[-2].startswith("msgstr ")
        if line is None or is_full:
            try:  # Without the last line break, polib could take the text for a file's name.
                yield before, polib.pofile("\n".join(batch) + "\n", encoding="utf-8")
            except (OSError, ValueError) as error:
                where = re.search(r"line (\d+)", str(error))
                raise UserError(
                    f"{text.name} is not valid gettext PO at line "
                    f"{before + int(where[1] if where else 1):,}. Check it with msgfmt."
                ) from None
            before, batch = before + len(batch), []
        batch.append(_FALSE_LINE_ENDS.sub(" ", line or ""))


def _parse_mo(file: File, encoding: str | None) -> Any:
    import polib

    file.check_fits_memory()
    data = b"".join(file.blocks())
    with suppress(OSError, ValueError, LookupError, struct.error):
        if data.startswith(_MO_MAGIC):
            charset = _CHARSET.search(data)
            return polib.mofile(
                data, encoding=encoding or (charset[1].decode() if charset else "UTF-8")
            )
    raise UserError(f"{file.name} is damaged, or is no gettext MO. Give its .po file.")
