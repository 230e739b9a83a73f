"""Language codes as people write them, and which way round a corpus should be read."""

import re
import unicodedata
from collections.abc import Sequence

from engine.corpus.records import Pair
from engine.errors import UserError

UNKNOWN: Pair = ("src", "tgt")

# A code, then its other spellings. A language missing here still works when named by its code.
_SPELLINGS = """
    src source original input, tgt trg target translation translated output,
    af afr afrikaans, ar ara arabic العربية, bg bul bulgarian, bn ben bengali,
    ca cat catalan catala, cs ces czech cestina, cy cym welsh, da dan danish dansk,
    de deu ger german deutsch aleman allemand, el ell greek,
    en eng english ingles anglais englisch inglese 英文 英语, eo epo esperanto,
    es spa spanish espanol castellano espagnol spanisch spagnolo, et est estonian,
    eu eus basque, fa pes fas persian farsi, fi fin finnish suomi,
    fr fra fre french francais frances franzosisch, ga gle irish, gl glg galician,
    he heb hebrew, hi hin hindi, hr hrv croatian, hu hun hungarian magyar,
    id ind indonesian, is isl icelandic, it ita italian italiano, ja jpn japanese 日本語,
    ko kor korean, la lat latin, lt lit lithuanian, lv lvs lav latvian, mk mkd macedonian,
    mr mar marathi, ms zsm malay, nl nld dutch nederlands, no nb nob nor norwegian norsk,
    pl pol polish polski, pt por portuguese portugues, ro ron romanian, ru rus russian русскии,
    sk slk slovak, sl slv slovenian, sr srp serbian, sv swe swedish svenska, sw swh swahili,
    ta tam tamil, te tel telugu, th tha thai, tl tgl tagalog, tr tur turkish turkce,
    uk ukr ukrainian, ur urd urdu, vi vie vietnamese, zh cmn zho chinese mandarin 中文
"""
_CODES = {name: names[0] for names in map(str.split, _SPELLINGS.split(",")) for name in names}
CODE = r"[A-Za-z]{2,3}(?:[-_](?:[A-Za-z]{2}|[A-Z][a-z]{3}|\d{3}))?"  # en, eng, pt-BR, zho_Hans


def language_named(name: str) -> str | None:
    """The code for "es", "spa", "es-MX", "Spanish" or "Español", if it is a known language."""
    if re.fullmatch(CODE, name):
        name = re.split("[-_]", name)[0]
    letters = unicodedata.normalize("NFD", name.casefold())
    return _CODES.get("".join(c for c in letters if not unicodedata.combining(c)))


def base_language(tag: str) -> str:
    return language_named(tag) or re.split("[-_]", tag.lower())[0]


def parse_languages(langs: str) -> Pair:
    side = rf"{CODE}|[^\W\d_]{{4,}}"
    if not (found := re.fullmatch(rf"\s*({side})\s*[-,:]\s*({side})\s*", langs)):
        raise UserError(f"--langs takes two language codes, source first, as in en-es: '{langs}'.")
    source, target = (_tidy(tag) for tag in found.groups())
    if source == target:
        raise UserError(f"--langs needs two different codes, not '{langs}'. Try src-tgt.")
    return source, target


def languages_in_name(name: str) -> Pair | None:
    """The direction that a name such as news.de-en.tsv announces."""
    for codes in re.findall(r"(?<![^._])([a-z]{2})-([a-z]{2})(?![^._])", name):
        if codes[0] != codes[1] and all(code in _CODES for code in codes):
            return codes[0], codes[1]
    return None


def usual_order(tags: Sequence[str], first: str | None = None) -> list[str]:
    """Languages that come in no order of their own: `first`, then English, then by alphabet."""
    leaders = [base_language(first or "src"), "src", "en"]
    return sorted(tags, key=lambda tag: ([base_language(tag) != one for one in leaders], tag))


def choose_languages(
    found: Sequence[str], wanted: Pair | None, where: str
) -> tuple[int, int, Pair]:
    """The positions in `found` of the source and the target, and the codes to call them by."""
    listed = ", ".join(found)
    if wanted is None:
        if len(found) > 2:
            raise UserError(
                f"{where} has {len(found)} languages ({listed}). "
                f"Choose two, as in --langs {_tidy(found[0])}-{_tidy(found[1])}."
            )
        bases = base_language(found[0]), base_language(found[1])
        return 0, 1, bases if bases[0] != bases[1] else (_tidy(found[0]), _tidy(found[1]))
    source, target = (_position(tag, found, where) for tag in wanted)
    if len(found) == 2:
        # A side whose language is not known for sure is whatever the user calls it.
        unsure = [language_named(tag) in (None, *UNKNOWN) for tag in found]
        if source is None and target is None and tuple(map(base_language, found)) == UNKNOWN:
            source, target = 0, 1
        elif source is None and target is not None and unsure[1 - target]:
            source = 1 - target
        elif target is None and source is not None and unsure[1 - source]:
            target = 1 - source
    if source is None or target is None or source == target:
        raise UserError(
            f"{where} has the languages {listed}, so it cannot give {'-'.join(wanted)}. "
            "Name two of those with --langs."
        )
    return source, target, wanted


def _position(wanted: str, found: Sequence[str], where: str) -> int | None:
    exact = [i for i, tag in enumerate(found) if _tidy(tag) == wanted]
    akin = [i for i, tag in enumerate(found) if base_language(tag) == base_language(wanted)]
    matches = exact or akin
    if len(matches) > 1:
        raise UserError(
            f"{where} has '{wanted}' more than once ({', '.join(found[i] for i in matches)}). "
            "Choose with --langs in full, or with --columns."
        )
    return matches[0] if matches else None


def _tidy(tag: str) -> str:
    """One spelling for each tag, free of the hyphen that parts source from target."""
    region = re.split("[-_]", tag.lower())[1:] if re.fullmatch(CODE, tag) else []
    return "_".join([base_language(tag), *region])
