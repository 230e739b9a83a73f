"""Which two columns of a table hold the sentences, and whether a row names them."""

import re
from collections.abc import Sequence

from engine.corpus.cleaning import clean
from engine.corpus.languages import CODE, UNKNOWN, base_language, choose_languages, language_named
from engine.corpus.records import Options, Pair
from engine.errors import UserError

Cells = Sequence[str]

CREDIT = re.compile(r"\s*(CC[- ]BY|CC0|Attribution|©|https?://)", re.IGNORECASE)
_NUMBER_OR_ID = re.compile(r"[\W\d_]*|[!-~]*\d[!-~]*")
_TEXT_WORDS = {"text", "texts", "sentence", "sentences", "phrase", "phrases", "word", "words"}
_TEXT_WORDS |= {"segment", "language", "lang", "column", "col", "question", "answer", "prompt"}
_OTHER_WORDS = {"id", "index", "score", "attribution", "license", "licence", "author", "url"}
_OTHER_WORDS |= {"note", "notes", "comment", "comments", "date", "domain", "category", "remarks"}


def is_header(cells: Cells, nearby: Cells, options: Options) -> bool:
    names = [cell.strip().casefold() for cell in cells]
    for given in (options.columns, options.languages):
        if given and all(name.casefold() in names and not name.isdigit() for name in given):
            return True
    # "English, Inglés" names one language twice, so it is a sentence and its translation.
    languages = [_tag(cell) if re.search("[-_]", cell) else _language(cell) for cell in cells]
    if len(set(languages) - {None}) > 1:
        return True
    filled = list(filter(None, names))
    if {"en", "english"} & set(names) and languages.count("en") == 1:
        return all(re.fullmatch(r"[\w-]+", name) for name in filled)  # "English, Yoruba"
    # A label that the rows nearby repeat, or that stands beside a full stop, is data.
    labelled = any(_is_label(cell) and cell not in nearby for cell in cells)
    if not labelled or any(name[-1] in ".!?" for name in filled):
        return False
    return len(filled) > 2 or all(_is_label(name) or _tag(name) for name in filled)


def choose_columns(
    header: Cells, sample: Sequence[Cells], hint: Sequence[str], options: Options, where: str
) -> tuple[int, int, Pair]:
    """The source's column, the target's, and their languages. `hint` comes from the file's name."""
    width = max(map(len, [header, *sample]))
    header = [*header, *[""] * (width - len(header))]
    if options.columns:
        source, target = (_column_called(name, header, sample, where) for name in options.columns)
        named = _language(header[source]), _language(header[target])
        return source, target, options.languages or (named[0] or "src", named[1] or "tgt")

    columns = [[row[i].strip() for row in sample if i < len(row)] for i in range(width)]
    filled = [i for i in range(width) if any(columns[i])]
    if len(filled) == 2 and not any(_words(header[i]) & _OTHER_WORDS for i in filled):
        prose = [i for i in filled if not all(map(CREDIT.match, filter(None, columns[i])))]
    else:
        prose = [i for i in filled if _is_prose(columns[i])]
    tags = {i: tag for i in prose if (tag := _tag(header[i], options.languages, any_code=True))}
    # Beside "en" and "es", a column called "source" says where the pair came from.
    spoken = {i: tag for i, tag in tags.items() if base_language(tag) not in UNKNOWN}
    if len(spoken) > 1:
        tags = spoken
    elif len(tags) > 1 and not spoken:
        tags = dict(sorted(tags.items(), key=lambda item: base_language(item[1])))
        tags = dict(zip(tags, hint, strict=True)) if len(hint) == len(tags) else tags
    elif len(tags) < 2:
        if len(prose) > 2:
            mostly_filled = [i for i in prose if 2 * sum(map(bool, columns[i])) > len(sample)]
            prose = [i for i in mostly_filled if not _words(header[i]) & _OTHER_WORDS]
        if len(prose) != 2:
            raise UserError(
                f"Cannot tell which columns of {where} hold the two languages: "
                f"{_describe(header, sample)}.\nChoose source and target, as in --columns 1,2."
            )
        tags = {i: tags.get(i, tag) for i, tag in zip(prose, hint or UNKNOWN, strict=True)}
    source, target, languages = choose_languages(list(tags.values()), options.languages, where)
    return list(tags)[source], list(tags)[target], languages


def _words(cell: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", clean(cell).casefold()))


def _is_label(cell: str) -> bool:
    """Whether this is a name like "id" or "sentence_1"."""
    words = _words(cell)
    return bool(words) and words <= _TEXT_WORDS | _OTHER_WORDS


def _tag(cell: str, wanted: Pair | None = None, any_code: bool = False) -> str | None:
    """The language that a column's name gives, as in "pt-BR", "English (en)" or "es_text"."""
    cell = cell.strip().lstrip("#").strip()
    is_code = re.fullmatch(CODE, cell) and (language_named(cell) or (any_code and len(cell) != 3))
    if is_code or cell.casefold() in (wanted or ()):
        return cell
    languages = set(map(language_named, _words(cell) - _TEXT_WORDS))
    if len(languages) > 1:
        languages -= set(UNKNOWN)
    return languages.pop() if len(languages) == 1 and cell[-1] not in ".!?" else None


def _language(cell: str) -> str | None:
    tag = _tag(cell)
    return base_language(tag) if tag else None


def _is_prose(column: Cells) -> bool:
    """Whether a column holds sentences, rather than numbers, credits or a few repeated labels."""
    cells = [cell for cell in column if cell]
    sentences = [c for c in cells if not (CREDIT.match(c) or _NUMBER_OR_ID.fullmatch(c[:100]))]
    few = 2 if len(cells) > 4 else 1
    repeated = len(cells) > 1 and len(set(cells)) <= max(few, len(cells) // 20)
    return 2 * len(sentences) > len(cells) and not repeated


def _column_called(name: str, header: Cells, sample: Sequence[Cells], where: str) -> int:
    if name.isdecimal() and 1 <= int(name) <= len(header):
        return int(name) - 1
    names = [cell.strip().casefold() for cell in header]
    if name.casefold() not in names:
        raise UserError(
            f"{where} has no column '{name}'. Give --columns two of: {_describe(header, sample)}."
        )
    return names.index(name.casefold())


def _describe(header: Cells, sample: Sequence[Cells]) -> str:
    examples = header if any(header) else max(sample, key=len, default=[])
    return ", ".join(f"{i} {cell.strip()[:24]!r}" for i, cell in enumerate(examples[:8], 1))
