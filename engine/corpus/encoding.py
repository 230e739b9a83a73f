"""Which encoding a text file is in."""

import re
from collections.abc import Collection

from engine.errors import UserError

_WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# What people's programs save. Rarer code pages would only add wrong guesses on short files.
_CODE_PAGES = ["mac-roman", "cp850", "koi8-r", "iso8859-2", "iso8859-7", "cp874", "cp932", "cp949"]
_CODE_PAGES += ["gb18030", "big5hkscs", "euc_jis_2004", *(f"cp{n}" for n in range(1250, 1259))]
# With fewer bytes than this outside ASCII, the detector is sometimes wrong.
_ENOUGH_BYTES = 20
# Spanish or German. The detector can take a list of "¡Ven!" and "¿Qué?" for Polish.
_PLAINLY_WESTERN = re.compile(
    r"(?i)(?: [–—]|[\0-\x7f«»€£áéíóúñäöüß]|\B[¿¡](?-i:(?![a-z]))|’(?=[stmd]\b|re|ll|ve))*+"
)
# What Turkish and Baltic letters, and Spanish in Mac Roman, look like when read as Windows-1252.
_MISREAD = re.compile(r"[ðþýÐÞÝ]|[ÀÁ][A-Z][a-z]|œ[^ui]|’(?![aeiouhéèê]|[stmd]\b|re\b|ll|ve\b)")


def detect_encoding(sample: bytes, languages: Collection[str], name: str) -> str:
    """The encoding of the file that `sample` is from. Knowing its languages narrows the choice."""
    has_zeros_or_bom = 0 in sample or sample[:1] in (b"\xff", b"\xfe")
    if has_zeros_or_bom and (wide := _detect(sample, _WIDE)):
        return wide.upper().replace("-16-", "-16")
    text = sample.decode("utf-8", "replace")
    broken = text.count("\ufffd") - sample.count("\ufffd".encode())
    if 2 * broken <= len(text) - len(text.encode("ascii", "ignore")):
        return "UTF-8"  # If a few bytes are not, reading it will say where they are.

    from chardet.registry import REGISTRY

    spoken = set(languages) - {"en"} or set(languages)
    pages = [[page for page in _CODE_PAGES if code in REGISTRY[page].languages] for code in spoken]
    candidates = [page for some in pages for page in some] if pages and all(pages) else _CODE_PAGES
    western = sample.decode("cp1252", "replace")
    may_be_western = "cp1252" in candidates and not _MISREAD.search(western)
    if may_be_western and _PLAINLY_WESTERN.fullmatch(western):
        return "Windows-1252"
    # Ids, markup, repeats and the English side would drown the cells that tell code pages apart.
    cells = dict.fromkeys(re.split(rb'[\t\n\r<>",;]|\d+', sample))
    evidence = b" ".join(cell for cell in cells if not cell.isascii())
    found = _detect(evidence, candidates)
    is_western = found and sample.decode(found, "replace") == western
    if found and sum(byte > 127 for byte in evidence) >= _ENOUGH_BYTES:
        return "Windows-1252" if is_western else found
    if is_western and may_be_western:
        return "Windows-1252"
    found = found or "cp1252"
    raise UserError(
        f"{name} is not in UTF-8, and its encoding is unclear. Save it as UTF-8, or name it:\n"
        f"--encoding {found.lower()} would give {evidence.decode(found, 'replace')[:40]!r}."
    )


def _detect(data: bytes, encodings: list[str]) -> str | None:
    import chardet

    guess = chardet.detect(
        data, include_encodings=encodings, no_match_encoding=None, prefer_superset=True
    )
    return guess["encoding"]
