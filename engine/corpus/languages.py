"""Language codes and names as people write them, and which way round to read a corpus."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import regex

from engine.corpus.records import Pair
from engine.errors import UserError

UNKNOWN: Pair = ("src", "tgt")
# en, eng, pt-BR, es-419, zho_Hans, zh-Hant-TW
CODE = r"[A-Za-z]{2,3}(?:[-_][A-Z][a-z]{3})?(?:[-_](?:[A-Za-z]{2}|\d{3}))?"
_ROLES = dict.fromkeys(["src", "source", "original", "input"], "src")
_ROLES |= dict.fromkeys(["tgt", "trg", "target", "translation", "translated", "output"], "tgt")
# Most corpora have one of these on a side, so these codes are trusted more than others.
_PIVOTS = ("en", "es", "fr", "ru", "zh")


@lru_cache(4096)
def language_named(name: str) -> str | None:
    """The code for "es", "spa", "es-MX", "Spanish" or "Español", or "src" or "tgt" for a role.

    Most three-letter words are ISO 639-3 codes, so a match alone proves little: see `is_common`.
    """
    from langcodes import Language, tag_is_valid

    code = re.split("[-_]", name)[0].lower() if re.fullmatch(CODE, name) else None
    if role := _ROLES.get(code or name.lower()):
        return role
    if not (code and tag_is_valid(code)) and not (code := _code_of_name(name)):
        return None
    language = Language.get(code)
    if language.territory or language.script:  # Dari would become fa-AF, and so Persian.
        return code
    if len(language.language or "") == 3:
        language = language.prefer_macrolanguage()  # cmn is zh, and swh is sw.
    return {"nb": "no", "fil": "tl"}.get(str(language), str(language))


def _code_of_name(name: str) -> str | None:
    """Any language by its English name, or a major one by its name in any language."""
    from language_data.names import normalize_name  # type: ignore[import-untyped]

    key = normalize_name(unicodedata.normalize("NFC", name)).replace("castellano", "castilian")
    if len(key) < 4 and key.isascii():
        return None
    foreign = (code for known, code in _names("und").items(key[:4]) if fold(known) == key)
    codes = _names("en").get(key) or [
        code for code in _names("und").get(key, foreign) if len(code.split(b"-")[0]) == 2
    ]
    return str(codes[0], "ascii").split("-")[0] if codes else None


@cache
def _names(language: str) -> Any:
    """The library's table of names. Its own look-up would also match "Germany" and "Polished"."""
    from language_data.names import load_trie
    from language_data.util import data_filename  # type: ignore[import-untyped]

    return load_trie(str(data_filename(f"trie/{language}/name_to_language.marisa")))


def letters_of(code: str) -> set[str]:
    """Most of a language's alphabet: the letters in its names for other languages."""
    with suppress(FileNotFoundError):
        letters = "".join(_names(code).keys())
        return set(letters + letters.upper() + "İ" * ("ı" in letters))
    return set()


def fold(name: str) -> str:
    """Without case or accents."""
    letters = unicodedata.normalize("NFD", name.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def base_language(tag: str) -> str:
    first = re.split("[-_]", tag.lower())[0]
    return language_named(tag) or (len(first) < 4 and language_named(first)) or first


def is_common(tag: str) -> bool:
    """Whether this names a role, or one of the few hundred languages that Unicode's CLDR covers."""
    code = language_named(tag)
    return code is not None and (len(code) == 2 or code in UNKNOWN or _speakers(code) > 0)


def is_pivot(tag: str) -> bool:
    return language_named(tag) in _PIVOTS


def is_unmistakable(tag: str) -> bool:
    """Whether this can only be a language, unlike "it", "sun" or "Bench"."""
    if len(tag) > 3 and re.fullmatch(CODE, tag):  # quy_Latn and pt-BR, but not add-on or Sit-up.
        return is_pivot(tag) or (language_named(tag) is not None and not tag[2:].islower())
    return is_pivot(tag) or (len(tag) > 3 and is_common(tag))


def _speakers(tag: str) -> int:
    from langcodes import Language

    return Language.make(base_language(tag)).speaking_population()


def is_written_in(text: str, tag: str) -> bool:
    """Whether much of this text is in the language's usual script."""
    from langcodes import Language

    if language_named(tag) in (None, *UNKNOWN):
        return False
    script = Language.get(base_language(tag)).maximize().script or "Latn"
    script = {"Hans": "Han", "Hant": "Han", "Jpan": "Hira", "Kore": "Hang"}.get(script, script)
    return len(regex.findall(rf"\p{{Script={script}}}", text)) > len(text) / 5


def is_in_language(text: str, tag: str) -> bool:
    """A guess from a page of text: by its script, or by chardet's models for the Latin alphabet."""
    import chardet

    if 2 * len(regex.findall(r"\p{Latin}", text)) < len(regex.findall(r"\p{L}", text)):
        return is_written_in(text, tag) and not is_written_in("abc", tag)
    guess = chardet.detect(text.encode(), include_encodings=["utf-8"])["language"]
    return guess is not None and base_language(guess) == base_language(tag)


def split_languages(langs: str) -> Pair:
    """The two sides of --langs, as they were typed."""
    side = re.compile(rf"{CODE}|[^\W\d_][^\d_,:-]{{3,}}|[^\x00-\x7f]+", re.IGNORECASE)
    cuts = [
        (langs[: m.start()].strip(), langs[m.end() :].strip()) for m in re.finditer("[-,:]", langs)
    ]
    cuts = [cut for cut in cuts if all(map(side.fullmatch, cut))]
    if not cuts:
        raise UserError(f"--langs takes two language codes, source first, as in en-es: '{langs}'.")
    # en-pt-BR is English and Brazilian Portuguese, not Portugal's English and Breton.
    return max(reversed(cuts), key=lambda cut: min(map(_speakers, cut)))


def parse_languages(langs: str) -> Pair:
    source, target = map(_tidy, split_languages(langs))
    if source == target:
        raise UserError(f"--langs needs two different codes, not '{langs}'. Try src-tgt.")
    return source, target


def languages_in_name(name: str, wanted: Pair | None) -> Pair | None:
    """The direction that a name such as news.de-en.tsv or English to Wolof.csv announces."""
    if tatoeba := re.match(r"Sentence pairs in (.+?)-(.+?) - \d", name):
        return tatoeba[1], tatoeba[2]
    # "English to Wolof" and "EnglishWolof" are both "English-Wolof".
    joined = re.sub(r"(?i:[-_ ]to[-_ ])|(?<=[a-z]{3})(?:To)?(?=[A-Z][a-z]{3})", "-", name)
    word = r"[a-z]{2,3}[-_](?:[A-Z]{2}|[A-Z][a-z]{3})(?![A-Za-z])|[^\W\d_]+"
    asked = set(map(base_language, wanted or ()))
    words = re.findall(word, unicodedata.normalize("NFC", joined))
    pairs = [p for p in pairwise(words) if len({*map(language_named, p)} - {None, *UNKNOWN}) == 2]
    # In chinese.en-zh.tsv, the two codes belong together; in my_english.tsv, nothing does.
    alike = [pair for pair in pairs if len(pair[0]) == len(pair[1]) or min(map(len, pair)) > 3]
    for pair in alike + pairs:
        plain = pair in alike and all(map(is_common, pair)) and any(map(is_unmistakable, pair))
        if plain or set(map(language_named, pair)) == asked or _is_code_pair(pair, name, asked):
            return pair
    return None


def _is_code_pair(pair: Pair, name: str, asked: set[str]) -> bool:
    """Whether these are like fi-sv, rather than a locale such as pt-br or words such as as-is."""
    from langcodes import Language

    if not re.search(rf"(?<![^._])(?=[a-z]{{2}}-[a-z]{{2}}(?![^._])){'-'.join(pair)}", name):
        return False
    is_locale = Language.get(pair[0]).maximize().territory == pair[1].upper()
    return not is_locale and (not asked or bool(asked & set(map(base_language, pair))))


def usual_order(tags: Sequence[str], first: str | None = None) -> list[str]:
    """Languages that come in no order of their own: `first`, then English, then by alphabet."""
    leaders = [base_language(first or "src"), "src", "en"]
    return sorted(tags, key=lambda tag: ([base_language(tag) != one for one in leaders], tag))


def choose_languages(
    found: Sequence[str], wanted: Pair | None, where: str
) -> tuple[int, int, Pair]:
    """The positions in `found` of the source and the target, and the codes to call them by."""
    listed = ", ".join(found[:12]) + ", ..." * (len(found) > 12)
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
        unsure = [
            language_named(tag) in (None, *UNKNOWN) or (len(tag) == 3 and not is_common(tag))
            for tag in found
        ]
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
    from langcodes.data_dicts import MACROLANGUAGES

    code, bases = base_language(wanted), list(map(base_language, found))
    # Ayacucho Quechua, quy, is often just called Quechua, qu.
    broader = {rare: common for rare, common in MACROLANGUAGES.items() if len(rare) == 3}
    exact = [i for i, tag in enumerate(found) if _tidy(tag) == wanted]
    same = [i for i, base in enumerate(bases) if base == code]
    akin = [
        i for i, base in enumerate(bases) if base == broader.get(code) or code == broader.get(base)
    ]
    matches = exact or same or akin
    if len(matches) > 1:
        raise UserError(
            f"{where} has '{wanted}' more than once ({', '.join(found[i] for i in matches)}). "
            "Choose with --langs in full, or with --columns."
        )
    return matches[0] if matches else None


def _tidy(tag: str) -> str:
    """One spelling for each tag, without the hyphen that separates source from target."""
    subtags = re.split("[-_]", tag.lower())[1:] if re.fullmatch(CODE, tag, re.IGNORECASE) else []
    return "_".join([base_language(tag), *subtags])
