"""Which two columns of a table hold the sentences, and whether a row names them."""

import re
from collections.abc import Sequence

from engine.corpus.cleaning import clean
from engine.corpus.languages import (
    CODE,
    UNKNOWN,
    base_language,
    choose_languages,
    is_common,
    is_in_language,
    is_pivot,
    is_unmistakable,
    language_named,
)
from engine.corpus.records import OneSided, Options, Pair
from engine.errors import UserError

Cells = Sequence[str]

CREDIT = re.compile(r"\s*(CC[- ]BY|CC0|Attribution|©|https?://)", re.IGNORECASE)
_NUMBER_OR_ID = re.compile(r"[\W\d_]*|[!-~]*\d[!-~]*")
_TEXT_WORDS = {"text", "texts", "sentence", "sentences", "phrase", "phrases", "word", "words"}
_TEXT_WORDS |= {"segment", "language", "lang", "column", "col", "question", "answer", "prompt"}
_OTHER_WORDS = {"id", "index", "score", "attribution", "license", "licence", "author", "url"}
_OTHER_WORDS |= {"note", "notes", "comment", "comments", "date", "domain", "category", "remarks"}
LABELS = _TEXT_WORDS | _OTHER_WORDS
# These are as likely to be entries in a word list, so they count only in a row full of labels.
_SIDE_WORDS = {"front", "back", "term", "definition", "meaning", "expression", "from", "to"}
_SIDE_WORDS |= {"reference", "response", "completion", "side", "field", "sent", "ref"}
_SIDE_WORDS |= {"inputs", "targets", "outputs", "sources", "translations", "unnamed"}
_METADATA_WORDS = {"key", "tag", "tags", "title", "topic", "context", "speaker", "label"}
_METADATA_WORDS |= {"description", "genre", "file", "path", "audio"}


def is_header(cells: Cells, others: Sequence[Cells], options: Options) -> bool:
    """Whether a row names the columns. `others` are the rows near it."""
    if others and _open_with_languages([cells, *others]):
        return False
    filled = [cell.strip() for cell in cells if cell.strip()]
    names = [cell.casefold() for cell in filled]
    for given in (options.columns, options.languages):
        if given and all(name.casefold() in names and not name.isdigit() for name in given):
            return True
    if names == ["0", "1"] and _are_sentences(others):  # pandas numbers unnamed columns.
        return True
    if _names_languages(filled, others, options.languages):
        return True
    if any(name[-1] in ".!?" for name in names):
        return False
    # A label that recurs in the rows nearby is a value, not a column's name.
    unique = [cell for cell in filled if not any(cell in row for row in others)]
    if len(filled) > 2 and any(_is_label(cell, LABELS) for cell in unique):
        return True
    labels = [cell for cell in unique if _is_label(cell, LABELS | _SIDE_WORDS | _METADATA_WORDS)]
    rest = [_tag(cell) for cell in filled if cell not in labels]
    is_language = is_common if any(_is_label(cell, LABELS) for cell in labels) else is_unmistakable
    named = (tag and (is_language(tag) or language_named(tag) in UNKNOWN) for tag in rest)
    return bool(labels) and all(named)


def _open_with_languages(rows: Sequence[Cells]) -> bool:
    """Whether each row is like Google Translate's saved ones: English, Polish, Hello, Cześć."""
    if any(len(row) != 4 for row in rows):
        return False
    return all(map(is_unmistakable, {_tag(cell) or "" for row in rows for cell in row[:2]}))


def _names_languages(cells: Cells, others: Sequence[Cells], wanted: Pair | None) -> bool:
    tags = [tag for cell in cells if (tag := _tag(cell) or _mention(cell))]
    languages = set(map(base_language, tags))
    asked = set(map(base_language, wanted or ()))
    if asked and asked <= languages:
        return True
    if len(cells) == 2 and not _are_sentences(others):
        # In a word list, "at, en" and "Ancient Greek, griego antiguo" are entries.
        sure = sum(map(is_unmistakable, tags))
        lower_case = sum(cell[0].islower() for cell in cells)
        both_named = len(tags) == 2 and (sure == 2 or not asked)
        if not sure or lower_case == 1 or (lower_case and not both_named):
            return False
    # "English, Inglés" names one language twice, so it is a sentence and its translation.
    if len(languages) < 2 and len({tag.lower() for tag in tags if re.fullmatch(CODE, tag)}) < 2:
        # The other language may go by a name that the library lacks, as in "Spanish, Wixarika".
        if len(tags) != 1 or tags[0] not in cells:
            return False
        known = is_pivot(tags[0]) or (is_unmistakable(tags[0]) and languages <= asked)
        title = r"[\w'’-]+( [\w'’-]+)?" if _are_sentences(others) else r"[\w'’-]+"
        return known and all(re.fullmatch(title, cell) for cell in cells)
    if any(map(is_unmistakable, tags)):
        return True
    # What is left could be words, such as "sun, sol" or "my, mi".
    if any(tag.istitle() for tag in tags) and (asked or max(map(len, tags)) > 2):
        return False
    return sum(map(is_common, tags)) > 1


def is_entry(cells: Cells, others: Sequence[Cells], options: Options) -> bool:
    """Whether what reads as a header is only the first entry of a word list, such as "is, es"."""
    rows = [row for row in others if len(row) == len(cells) == 2]
    if options.columns or len(rows) < 8 or _are_sentences(rows):
        return False
    if cells[0].strip() == cells[1].strip():
        return not _is_label(cells[0], _TEXT_WORDS)
    tags = [_tag(cell) for cell in cells if cell.strip().isalpha() and cell.islower()]
    if options.languages or len(tags) < 2 or not all(tags) or all(map(is_pivot, cells)):
        return False
    # As a header, it would call an English column something else.
    columns = [" ".join(column) for column in zip(*rows, strict=True)]
    english = [tag for tag, text in zip(tags, columns, strict=True) if is_in_language(text, "en")]
    named = {language_named(tag or "") for tag in english}
    return len(named) == 1 and named.isdisjoint(["en", *UNKNOWN])


def might_be_header(cells: Cells, others: Sequence[Cells]) -> bool:
    """Whether a first row that was taken as a pair looks like two names."""
    short = all(re.fullmatch(r"[^\s.!?。？！]+( \w+)?", cell.strip()) for cell in cells)
    named = all(map(_tag, cells)) or any(map(is_pivot, cells))
    return short and (named or _are_sentences(others))


def _are_sentences(rows: Sequence[Cells]) -> bool:
    """Whether nearly all rows have three words or a full stop, which a word list's do not."""
    sentences = sum(
        any(re.search(r" .* |[.!?。？！]$", cell.strip()) for cell in row) for row in rows
    )
    return sentences > 0.8 * len(rows)


def choose_columns(
    header: Cells, sample: Sequence[Cells], hint: Sequence[str], options: Options, where: str
) -> tuple[int, int, Pair]:
    """The source's column, the target's, and their languages. `hint` comes from the file's name."""
    width = max(map(len, [header, *sample]))
    header = [*header, *[""] * (width - len(header))]
    if options.columns:
        source, target = (_column_called(name, header, sample, where) for name in options.columns)
        tags = _column_languages({i: header[i] for i in (source, target)}, None)
        named = base_language(tags.get(source, "src")), base_language(tags.get(target, "tgt"))
        return source, target, options.languages or named

    columns = [[row[i].strip() for row in sample if i < len(row)] for i in range(width)]
    if not any(header) and _open_with_languages(sample):
        header = ["source_language", "target_language", "source", "target"]
    hint = _languages_in_cells(header, columns, where) or hint
    prose = _prose_columns(header, columns)
    mostly_filled = [i for i in prose if 2 * sum(map(bool, columns[i])) > len(sample)]
    likely = [i for i in mostly_filled if not words_in(header[i]) & _OTHER_WORDS]
    tags = _column_languages({i: header[i] for i in prose}, options.languages)
    spoken = {i: tag for i, tag in tags.items() if base_language(tag) not in UNKNOWN}

    if len(spoken) > 1:  # Beside "en" and "es", a "source" column says where the pair came from.
        # A third column with about as much text may be a language whose name is not known.
        sizes = {i: len("".join(columns[i]).encode(errors="replace")) for i in prose}
        others = [i for i in likely if i not in tags and not words_in(header[i]) & _METADATA_WORDS]
        has_third = any(2 * sizes[i] > min(map(sizes.__getitem__, spoken)) for i in others)
        if has_third and len(spoken) == 2 and not options.languages:
            raise UserError(_unclear_columns(header, sample, where))
        tags = spoken
    elif len(tags) > 1 and not spoken:  # The columns are called "source" and "target", or such.
        tags = dict(sorted(tags.items(), key=lambda item: base_language(item[1])))
        tags = dict(zip(tags, hint, strict=True)) if len(hint) == len(tags) else tags
    elif len(tags) < 2:  # The header does not tell, so there must be just two to choose from.
        prose = likely if len(prose) > 2 else prose
        if len(prose) != 2:
            error = OneSided if sum(map(any, columns)) == 1 else UserError
            raise error(_unclear_columns(header, sample, where))
        tags = {i: tags.get(i, tag) for i, tag in zip(prose, hint or UNKNOWN, strict=True)}
    source, target, languages = choose_languages(list(tags.values()), options.languages, where)
    return list(tags)[source], list(tags)[target], languages


def _prose_columns(header: Cells, columns: Sequence[Cells]) -> list[int]:
    """The columns that hold sentences. If only two are filled, they may hold any text."""
    filled = [i for i, column in enumerate(columns) if any(column)]
    if len(filled) == 2 and not any(words_in(header[i]) & _OTHER_WORDS for i in filled):
        return [i for i in filled if not all(map(CREDIT.match, filter(None, columns[i])))]
    return [i for i in filled if _is_prose(columns[i])]


def _languages_in_cells(header: Cells, columns: Sequence[Cells], where: str) -> list[str]:
    """The source's and the target's language, if columns such as "source_lang" give them."""
    by_role = {
        language_named(word): {base_language(cell) for cell in column if cell}
        for name, column in zip(header, columns, strict=True)
        for word in words_in(name)
        if words_in(name) & {"lang", "language"} and all(map(language_named, filter(None, column)))
    }
    sides = [by_role.get(role, set()) for role in UNKNOWN]
    if all(sides) and max(map(len, sides)) > 1:
        raise UserError(
            f"The rows of {where} go in several directions, going by their language columns.\n"
            "Keep the rows of one direction, or give --columns to read them all as they are."
        )
    return [side.pop() for side in sides] if all(sides) else []


def _unclear_columns(header: Cells, sample: Sequence[Cells], where: str) -> str:
    return (
        f"Cannot tell which columns of {where} hold the two languages: "
        f"{_describe(header, sample)}.\nChoose source and target, as in --columns 1,2."
    )


def _column_languages(names: dict[int, str], wanted: Pair | None) -> dict[int, str]:
    """The language of each column whose name gives one."""
    asked = set(map(base_language, wanted or ()))
    tags, rare = {}, {}
    for i, name in names.items():
        name = name.strip()
        is_tag = base_language(name) in asked or re.fullmatch(CODE, name)
        if not (tag := _tag(name) or (name if is_tag else "")):
            continue
        if is_common(tag) or is_unmistakable(tag) or base_language(tag) in asked:
            tags[i] = tag
        elif (language_named(tag) or len(tag) == 2) and not words_in(name) & _METADATA_WORDS:
            rare[i] = tag
    if len(names) == 2:
        tags = {i: word for i, name in names.items() if (word := _mention(name))} | tags
    # "pos" and "Day" are languages too, so a rare one counts only as the other of two columns.
    fits = len(names) == 2 and (len(rare) == 2 or any(map(is_common, tags.values())))
    if fits and not {*map(base_language, tags.values())} & {*UNKNOWN} and not (wanted and not tags):
        tags |= rare
    return dict(sorted(tags.items()))


def words_in(cell: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clean(cell))  # As in sourceText.
    return set(re.findall(r"[^\W\d_]+", spaced.casefold()))


def _is_label(cell: str, labels: set[str]) -> bool:
    """Whether this is a name like "id", "sentence_1" or "Side A"."""
    words = words_in(cell)
    return bool(words & labels) and all(word in labels or len(word) == 1 for word in words)


def _tag(cell: str) -> str | None:
    """The language that a column's name gives, as in "pt-BR", "English (en)" or "es_text"."""
    cell = cell.strip().lstrip("#").strip()
    if not cell or len(cell) > 50 or cell[-1] in ".!?":
        return None
    bare = re.sub(r"(?i)^(sentence|text)[_ ]|[_ ](sentence|text)s?$|\s*\(.*\)$", "", cell)
    for name in (cell, bare):
        if language_named(name) not in (None, *UNKNOWN):
            return name
    tags = {language_named(word): word for word in sorted(words_in(cell) - _TEXT_WORDS)}
    if len(tags) > 1:
        tags = {code: word for code, word in tags.items() if code not in UNKNOWN}
    if len(tags) == 1 and None not in tags:
        return next(iter(tags.values()))
    return bare if language_named(bare) else None


def _mention(cell: str) -> str | None:
    """The one language that a longer title mentions, as in "Frase en inglés"."""
    words = words_in(cell)
    if len(words) > 4 or cell.rstrip().endswith((".", "!", "?")):
        return None
    names = [word for word in words if len(word) > 3 and is_common(word)]
    names = [name for name in names if language_named(name) not in UNKNOWN]
    return names[0] if len(names) == 1 else None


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
