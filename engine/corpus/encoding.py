"""Which encoding a text file is in."""

import re
from collections.abc import Collection

from engine.corpus.languages import letters_of
from engine.errors import UserError

_WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# What people's programs save. Rarer code pages would only add wrong guesses on short files.
_CODE_PAGES = [f"cp{number}" for number in (*range(1250, 1259), 850, 866, 874, 932, 949)]
_CODE_PAGES += ["mac-roman", "mac-cyrillic", "koi8-r", "iso8859-2", "iso8859-7"]
_CODE_PAGES += ["gb18030", "big5hkscs", "euc_jis_2004"]
# With fewer bytes than this outside ASCII, the detector is sometimes wrong.
_ENOUGH_BYTES = 20
# Spanish or German. The detector can take a list of "¡Ven!" and "¿Qué?" for Polish.
_PLAINLY_WESTERN = re.compile(
    r"(?i)(?: [–—]|[\0-\x7f«»€£áéíóúñäöüß]|\B[¿¡](?-i:(?![a-z]))|’(?=[stmd]\b|re|ll|ve))*+"
)
# What Turkish and Baltic letters, and Spanish in Mac Roman, look like when read as Windows-1252.
_MISREAD = re.compile(r"[ðþýÐÞÝ]|[ÀÁ][A-Z][a-z]|œ[^ui]|’(?![aeiouhéèê]|[stmd]\b|re\b|ll|ve\b)")
_PUNCTUATION = set("\xa0«»„“”‘’–—…¿¡°€£")


def check_encoding(name: str | None) -> None:
    try:
        "".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise UserError(f"There is no encoding '{name}'. Try utf-8 or cp1252.") from None


def detect_encoding(sample: bytes, languages: Collection[str], name: str) -> str:
    """The encoding of the file that `sample` is from. Knowing its languages narrows the choice."""
    has_zeros_or_bom = 0 in sample or sample[:1] in (b"\xff", b"\xfe")
    if has_zeros_or_bom and (wide := _detect(sample, _WIDE)):
        return wide.upper().replace("-16-", "-16")
    text = sample.decode("utf-8", "replace")
    broken = text.count("\ufffd") - sample.count("\ufffd".encode())
    if 2 * broken <= len(text) - len(text.encode("ascii", "ignore")):
        return "UTF-8"  # If a few bytes are not, reading it will say where they are.

    spoken = set(languages) - {"en"} or set(languages)  # English fits in any code page.
    candidates = _code_pages_for(spoken)
    western = sample.decode("cp1252", "replace")
    may_be_western = "cp1252" in candidates and not _MISREAD.search(western)
    if may_be_western and _PLAINLY_WESTERN.fullmatch(western):
        return "Windows-1252"
    # Ids, markup, repeats and the English side would drown the cells that tell code pages apart.
    cells = dict.fromkeys(re.split(rb'[\t\n\r<>",;]|\d+', sample))
    evidence = b" ".join(cell for cell in cells if not cell.isascii())
    spelled_right = {} if may_be_western else _pages_that_spell(evidence, candidates, spoken)
    found = _detect(evidence, list(spelled_right) or candidates)
    is_western = found and sample.decode(found, "replace") == western
    is_long = sum(byte > 127 for byte in evidence) >= _ENOUGH_BYTES
    has_no_rival = len(set(spelled_right.values())) == 1
    if found and (is_long or has_no_rival or (is_western and may_be_western)):
        return "Windows-1252" if is_western else found
    found = found or "cp1252"
    raise UserError(
        f"{name} is not in UTF-8, and its encoding is unclear. Save it as UTF-8, or name it:\n"
        f"--encoding {found.lower()} would give {evidence.decode(found, 'replace')[:40]!r}."
    )


def _code_pages_for(languages: Collection[str]) -> list[str]:
    from chardet.registry import REGISTRY

    pages = [[p for p in _CODE_PAGES if code in REGISTRY[p].languages] for code in languages]
    return [page for some in pages for page in some] if pages and all(pages) else _CODE_PAGES


def _pages_that_spell(data: bytes, pages: list[str], languages: set[str]) -> dict[str, str]:
    """The code pages that best spell these languages, if any does well, with the text of each."""
    known = _PUNCTUATION.union(*map(letters_of, languages))
    texts = {page: data.decode(page, "replace") for page in pages if languages}
    shares = {}  # of the different characters outside ASCII
    for page, text in texts.items():
        characters = {character for character in text if not character.isascii()}
        shares[page] = len(characters & known) / max(1, len(characters))
    best = max([0.5, *shares.values()])
    return {page: text for page, text in texts.items() if shares[page] == best}


def _detect(data: bytes, encodings: list[str]) -> str | None:
    import chardet

    guess = chardet.detect(
        data, include_encodings=encodings, no_match_encoding=None, prefer_superset=True
    )
    return guess["encoding"]
