"""Every format, saved every way, gives the same pairs."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata
import zipfile
from xml.sax.saxutils import escape

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from engine.corpus import files, load_corpus
from engine.corpus.cleaning import MAX_SENTENCE_CHARACTERS
from engine.errors import UserError

PAIRS = [
    ("The boy is here.", "El niño está aquí."),
    ('"Wait," she said.', "«Espera», dijo."),
    ("Yes, I do; and you?", "Sí; ¿y tú?"),
    ("Salt & <pepper>", "Sal y pimienta"),
    ("It costs 5 €.", "Cuesta 5 €."),
]
SWAPPED = [(target, source) for source, target in PAIRS]


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def spreadsheet(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().replace("\r\n", "\n")


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def tmx(pairs):
    units = "".join(
        f'<tu><tuv xml:lang="ES-mx"><seg>{escape(es)}</seg></tuv>'
        f'<tuv xml:lang="en"><seg>{escape(en)}</seg></tuv></tu>\n'
        for en, es in pairs
    )
    return f'<?xml version="1.0"?>\n<tmx><header srclang="en"/><body>\n{units}</body></tmx>\n'


# These name their languages, so they can be read in either direction.
LABELLED = {
    "header.tsv": lambda pairs: tsv([("en", "es"), *pairs]),
    "name.en-es.tsv": tsv,
    "spa.txt": lambda pairs: tsv((*pair, "CC-BY 2.0 (France) Attribution: #1") for pair in pairs),
    "commas.csv": lambda pairs: spreadsheet([("English", "Español"), *pairs]),
    "semicolons.csv": lambda pairs: spreadsheet([("EN", "ES"), *pairs], delimiter=";"),
    "titled.csv": lambda pairs: spreadsheet(
        [["Phrases, level 1"], [], ["id", "english_text", "spanish_text"]]
        + [[number, *pair] for number, pair in enumerate(pairs)]
    ),
    "flat.jsonl": lambda pairs: json_lines({"es": es, "id": 7, "en": en} for en, es in pairs),
    "hub.jsonl": lambda pairs: json_lines({"translation": {"en": a, "es": b}} for a, b in pairs),
    "list.json": lambda pairs: json.dumps([{"en": en, "es": es} for en, es in pairs], indent=1),
}
WRITERS = LABELLED | {
    "bare.tsv": tsv,
    "bare.csv": spreadsheet,
    "bars.txt": lambda pairs: spreadsheet(pairs, delimiter="|"),
    "numbered.tsv": lambda pairs: tsv((str(n), a, str(n + 9), b) for n, (a, b) in enumerate(pairs)),
    "roles.csv": lambda pairs: spreadsheet([("target", "source"), *((b, a) for a, b in pairs)]),
    "lists.jsonl": json_lines,
    "memory.tmx": tmx,
    "object.json": lambda pairs: json.dumps(dict(pairs), ensure_ascii=False),
    "indented.json": lambda pairs: json.dumps(dict(pairs), indent=2),
}
SAVINGS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "blank-rows": lambda text: text.replace("\n", "\n\n").encode(),
    "no-last-newline": lambda text: text.rstrip("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
}


@pytest.fixture
def load(tmp_path):
    def load(name, content, *args, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_corpus(str(path), *args, **options)

    return load


def drops(corpus):
    return {drop.reason: (drop.count, drop.lines) for drop in corpus.report.dropped}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_as_people_save_it_gives_the_same_pairs(load, name):
    for saving, save in SAVINGS.items():
        assert load(name, save(WRITERS[name](PAIRS))).pairs == PAIRS, saving


@pytest.mark.parametrize("name", [*LABELLED, "memory.tmx"])
def test_langs_turns_a_labelled_file_round(load, name):
    corpus = load(name, WRITERS[name](PAIRS), "es-en")
    assert (corpus.source_language, corpus.target_language, corpus.pairs) == ("es", "en", SWAPPED)
    with pytest.raises(UserError, match="cannot give en-fr"):
        load(name, WRITERS[name](PAIRS), "en-fr")


def test_langs_only_names_the_columns_of_an_unlabelled_file(load):
    assert load("a.tsv", tsv(PAIRS)).source_language == "src"
    corpus = load("a.tsv", tsv(SWAPPED), "es-en")
    assert (corpus.source_language, corpus.pairs) == ("es", SWAPPED)


WORD = st.text("abcxyzñé,;\"'<&\\{[#=", min_size=1, max_size=6) | st.sampled_from(
    ["你好", "مرحبا", "мир", "नमस्ते", "🙂"]
)
SENTENCE = st.lists(WORD, min_size=1, max_size=5).map(lambda words: f"A {' '.join(words)}.")
CORPUS = st.lists(st.tuples(SENTENCE, SENTENCE), min_size=1, max_size=8, unique=True)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=40)
ROUND_TRIP = ["bare.tsv", "header.tsv", "commas.csv", "semicolons.csv", "hub.jsonl", "memory.tmx"]


@SEEDED
@given(
    CORPUS,
    st.sampled_from(ROUND_TRIP),
    st.sampled_from(sorted({*SAVINGS} - {"windows-1252", "utf-16-unmarked"})),
)
def test_any_pairs_survive_the_round_trip(tmp_path_factory, pairs, name, saving):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(SAVINGS[saving](WRITERS[name](pairs)))
    assert load_corpus(str(path)).pairs == pairs


@SEEDED
@given(CORPUS, st.sampled_from("\t\0\r\x0b\x0c\x1b\x1c\x85\u2028\u2029"), st.integers(0, 1))
def test_an_odd_character_inside_a_line_never_shifts_the_alignment(
    tmp_path_factory, pairs, odd, side
):
    folder = tmp_path_factory.getbasetemp()
    marked = [list(pair) for pair in pairs]
    marked[0][side] = marked[0][side].replace(" ", odd, 1)
    assume("\x1b[" not in marked[0][side])  # That is a terminal's code, which is taken out whole.
    for column, language in enumerate(["en", "es"]):
        (folder / f"odd.{language}").write_bytes(tsv([row[column]] for row in marked).encode())
    assert load_corpus(str(folder / "odd")).pairs == pairs
    if odd != "\t":
        (folder / "odd.tsv").write_bytes(tsv(marked).encode())
        assert load_corpus(str(folder / "odd.tsv")).pairs == pairs


@SEEDED
@given(
    st.sampled_from(sorted(WRITERS)),
    st.integers(0, 300),
    st.integers(0, 300),
    st.binary(max_size=4) | st.sampled_from([b'"', b"\t", b"\n", b",", b"{", b"<"]),
)
def test_a_damaged_file_gives_pairs_or_a_message(tmp_path_factory, name, start, length, noise):
    data = WRITERS[name](PAIRS).encode()
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data[:start] + noise + data[start + length :])
    try:
        corpus = load_corpus(str(path))
    except UserError as error:
        assert name in str(error)
    else:
        assert corpus.train and all(source and target for source, target in corpus.pairs)


def test_a_terminals_codes_leave_nothing_behind(load):
    source = "\x1b[1;32mGo\x1b(B\x1b[m ho\x1b[Kme [0m]"
    target = "\x1b]8;;file:///casa\x1b\\A casa\x1b]8;;\a"
    assert load("a.tsv", tsv([(source, target)])).pairs == [("Go home [0m]", "A casa")]


def test_tmx_may_have_a_namespace_and_declare_its_encoding(load):
    text = (
        tmx(PAIRS).replace("<tmx>", '<tmx xmlns="urn:tmx">').replace("?>", ' encoding="UTF-16"?>')
    )
    assert load("a.tmx", text.encode("utf-16")).pairs == PAIRS


def test_a_quote_mark_in_a_tsv_is_text(load):
    pairs = [('"Stop', '"Para'), ("Go.", "Ve."), ('now"', 'ya"'), ('"Hi"', '"Hola"')]
    for some in (pairs, pairs[1:], pairs[3:], [('"One', 'uno"'), ("Two", "dos")]):
        assert load("a.tsv", tsv(some)).pairs == some


@pytest.mark.parametrize("cell", ['Say "hi".', "Two\nlines", "A\ttab"])
@pytest.mark.parametrize("rows_before", [1, 600])
def test_a_spreadsheets_own_quoting_in_a_tsv_is_undone(load, cell, rows_before):
    rows = [
        *((f"Go {n}.", f"Ve {n}.") for n in range(rows_before)),
        (cell, "Algo"),
        ("Run.", "Corre."),
    ]
    corpus = load("a.txt", spreadsheet(rows, delimiter="\t").encode("utf-16"))
    assert corpus.pairs == [(" ".join(source.split()), target) for source, target in rows]


@pytest.mark.parametrize("header", [[], [("en", "es", "attribution")]])
@pytest.mark.parametrize("credit", [(), ("CC-BY 2.0",)])
def test_a_row_with_a_stray_tab_is_counted_not_misread(load, header, credit):
    header = [row[: 2 + len(credit)] for row in header]
    rows = [(*pair, *credit) for pair in [*PAIRS, ("One\ttwo", "Uno dos")]]
    corpus = load("a.tsv", tsv(header + rows))
    assert corpus.pairs == PAIRS
    assert drops(corpus)["malformed"] == (1, (len(header) + 6,))


def test_every_dropped_row_is_counted_with_its_line(load):
    long, too_long = "word " * 700 + "end", "x" * (MAX_SENTENCE_CHARACTERS + 1)
    rows = [["My list"], ["en", "es"], *PAIRS, ["Alone", " "], [], PAIRS[0]]
    corpus = load("a.tsv", tsv([*rows, (too_long, "x"), (long, long), ["No tab"]]))
    assert corpus.pairs == [*PAIRS, (long, long)]
    assert drops(corpus) == {
        "heading": (2, (1, 2)),
        "empty": (2, (8, 9)),
        "duplicate": (1, (10,)),
        "over-long": (1, (11,)),
        "malformed": (1, (13,)),
    }
    assert corpus.report.read == 13


def test_csv_line_numbers_count_the_breaks_inside_cells(load):
    corpus = load("a.csv", 'Go,Ve\n"Two\nlines",Dos\nGo,Ve\n')
    assert corpus.pairs == [("Go", "Ve"), ("Two lines", "Dos")]
    assert drops(corpus) == {"duplicate": (1, (4,))}


@pytest.mark.parametrize("first", [("Hi", "Hola"), ("English", "Inglés"), ("cat", "gato")])
def test_a_pair_that_resembles_a_header_is_kept(load, first):
    assert load("a.tsv", tsv([first, *PAIRS])).pairs == [first, *PAIRS]


def test_a_column_of_one_repeated_label_is_not_a_header(load):
    assert load("a.tsv", "Hello\tHola\tnote\nGo\tVe\tnote\n").pairs[0] == ("Hello", "Hola")


def test_rows_wider_than_their_header_are_not_misread_however_many(load):
    corpus = load("a.csv", "en,es\nHi, Tom,Hola, Tom\nGo,Ve\nYes, sir,Sí, señor\n")
    assert (corpus.pairs, drops(corpus)["malformed"]) == ([("Go", "Ve")], (2, (2, 4)))


def test_a_language_need_not_be_well_known(load):
    corpus = load("a.csv", "en,yo\nThank you,Ẹ ṣé\n")
    assert (corpus.target_language, len(corpus.pairs)) == ("yo", 1)
    corpus = load("a.csv", "English,Yoruba\nThank you,Ẹ ṣé\n", "yo-en")
    assert corpus.pairs == [("Ẹ ṣé", "Thank you")]


def test_three_columns_of_sentences_need_choosing(load):
    rows = [("Go.", "Ve.", "Va."), ("Run.", "Corre.", "Cours.")]
    with pytest.raises(UserError, match=r"(?s)1 'Go.', 2 'Ve.', 3 'Va.'.*--columns"):
        load("a.tsv", tsv(rows))
    named = tsv([("en", "es", "fr"), *rows])
    with pytest.raises(UserError, match=r"en, es, fr.*--langs"):
        load("a.tsv", named)
    expected = [("Va.", "Go."), ("Cours.", "Run.")]
    assert load("a.tsv", tsv(rows), columns="3,1").pairs == expected
    assert load("a.tsv", named, "fr-en").pairs == expected
    assert load("a.tsv", tsv([("a", "b", "c"), *rows]), columns="c,a").pairs == expected


def test_tmx_leaves_out_formatting_codes_and_notes(load):
    marked = tmx([("A MARK car", "Un coche")]).replace(
        "MARK", "<bpt>&lt;b></bpt><hi>red</hi><ept>&lt;/b></ept>\n   "
    )
    corpus = load("a.tmx", marked.replace("<seg>", "<note>Checked</note><seg>"))
    assert corpus.pairs == [("A red car", "Un coche")]


def test_a_json_object_of_any_size_maps_sources_to_targets(load):
    pairs = [("no", "no"), ("it", "eso"), *((f"Cat {n}" * 50, f"Gato {n}") for n in range(3000))]
    assert load("a.json", json.dumps(dict(pairs))).pairs == pairs
    words = {"cat": "gato", "dog": "perro", "sun": "sol", "it": "eso", "no": "no"}
    assert load("a.json", json.dumps(words)).pairs == list(words.items())
    assert load("en-es.json", json.dumps(dict(PAIRS)), "es-en").pairs == SWAPPED
    assert load("a.json", '{"en": "Go.", "es": "Ve."}').pairs == [("Go.", "Ve.")]


def test_a_word_aligners_file_keeps_its_quote_marks(load):
    assert load("a.txt", "".join(f"{a} ||| {b}\n" for a, b in PAIRS)).pairs == PAIRS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_the_first_accent_may_come_late_in_a_file(load, monkeypatch, encoding):
    monkeypatch.setattr(files, "BLOCK", 1000)
    pairs = [(f"Number {n}", f"Cifra {n}") for n in range(200)] + PAIRS
    assert load("a.tsv", tsv(pairs).encode(encoding)).pairs == pairs


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.tsv", "", {}, "is empty"),
        ("a.csv", "en,es\n", {}, "only a header"),
        ("a.txt", "Well, hello.\nGoodbye.\nSee you.\n", {}, "only one column"),
        ("a.csv", "id,es\n1,Hola\n2,Adiós\n", {}, "Cannot tell which columns"),
        ("a.csv", 'Go,Ve\n"Run,Corre\nSit,Siéntate\n', {}, "Line 2 .* quote mark"),
        ("a.jsonl", "not json\n", {}, "no JSON records"),
        ("a.tmx", "<tmx><body><tu>", {}, "not well-formed"),
        ("a.tmx", '<!DOCTYPE tmx [<!ENTITY a "b">]><tmx/>', {}, "entities"),
        ("a.tmx", f'<!--{" " * 70_000}--><!DOCTYPE x [<!ENTITY a "b">]><tmx/>', {}, "entities"),
        ("a.xlsx", "PK", {}, "no Excel workbook"),
        ("a.ods", "PK", {}, "Save the sheet as"),
        ("a.parquet", "PAR1", {}, "not whole Parquet"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", {}, "git lfs pull"),
        ("es.po", 'msgid "Go"\nmsgstr "Ve"\nstray\n', {}, "PO at line 3"),
        ("es.po", "", {}, "no usable sentence pairs"),
        ("a.pot", 'msgid "Go"\nmsgstr ""\n', {}, "found 1 empty"),
        ("es.mo", b"\xde\x12\x04\x95\0", {}, "damaged"),
        ("a.xlf", "<xliff/>", {}, "no translations"),
        ("a.en.xml", '<doc><seg id="1">Go</seg></doc>', {}, "one side of a WMT or IWSLT set"),
        ("a.xml", "<resources/>", {}, "TMX, XLIFF and"),
        ("en.json", '{"menu.open": "Open", "menu.saveAs": "Save as"}', {}, "ids of messages"),
        ("a.tsv.xz", lzma.compress(b"a\tb\n" * 99)[:-12], {}, "cut short"),
        ("a.tsv.bz2", bz2.compress(b"a\tb\n" * 99)[:-12], {}, "cut short"),
        ("a.zip", "<html>", {}, "damaged"),
        ("a.tsv.gz", gzip.compress(b"a\tb\n" * 99, mtime=0)[:-12], {}, "cut short"),
        ("a.tsv", "a\tñ\n".encode("cp1252"), {"encoding": "utf-8"}, "not all in utf-8"),
        ("a.tsv", "a\tb\n", {"encoding": "klingon"}, "no encoding 'klingon'"),
        ("a.tsv", "a\tb\n", {"columns": "1,5"}, "no column '5'"),
        ("a.tsv", "a\tb\n", {"columns": "1"}, "--columns takes two"),
        ("a.tsv", "a\tb\n", {"langs": "en"}, "--langs takes two"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_in_two_lines_at_most(load, name, content, options, message):
    with pytest.raises(UserError, match=message) as error:
        load(name, content, **options)
    assert len(str(error.value).splitlines()) <= 2


def test_a_line_past_the_limit_is_refused(load):
    with pytest.raises(UserError, match=r"Line 2 of a\.tsv is over the limit of 1,000,000"):
        load("a.tsv", "Go\tVe\n" + "x" * files.MAX_LINE_CHARACTERS + "\ty\n")


def test_an_unpacked_size_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 10_000)
    text, zipped = b"Go\tVe\n" * 2000, io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.tsv", text)
    packed = {"a.tsv": text, "a.tsv.gz": gzip.compress(text), "a.zip": zipped.getvalue()}
    packed |= {"a.tsv.bz2": bz2.compress(text), "a.tsv.xz": lzma.compress(text)}
    for name, content in packed.items():
        with pytest.raises(UserError, match="limit of 10,000 bytes"):
            load(name, content)
