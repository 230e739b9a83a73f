"""Files that other programs write: Parquet, Excel, gettext, XLIFF, and WMT's and IWSLT's XML."""

import gzip
import shutil
import subprocess

import openpyxl
import polib
import pyarrow
import pytest
from pyarrow import parquet

from engine.corpus import files, load_corpus
from engine.corpus.formats import catalogs
from engine.errors import UserError

PAIRS = [("The boy is here.", "El niño está aquí."), ("Salt & pepper", "Sal y pimienta")]
PAIRS += [('Say "yes".', "Di «sí»."), ("We sing.", "Cantamos.")]
SWAPPED = [(target, source) for source, target in PAIRS]


def read(path, *args, **options):
    corpus = load_corpus(str(path), *args, **options)
    return f"{corpus.source_language}-{corpus.target_language}", corpus.pairs


def drops(path):
    return {drop.reason: drop.lines for drop in load_corpus(str(path)).report.dropped}


@pytest.mark.parametrize(
    "record",
    [
        lambda en, es: {"id": "7", "translation": {"es": es, "en": en}},
        lambda en, es: {"translation": {"language": ["en", "es"], "translation": [en, es]}},
        lambda en, es: {"n": 7, "english": en, "spanish": es, "audio": {"bytes": b"\xff"}},
        lambda en, es: {"source": en, "target": es, "source_lang": "en", "target_lang": "es"},
    ],
)
def test_parquet(tmp_path, record):
    path = tmp_path / "a.parquet"
    records = [record(*pair) for pair in [*PAIRS, ("Alone", None)]]
    parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=2)
    assert read(path) == ("en-es", PAIRS) and drops(path) == {"empty": (5,)}
    for kind in ("zip", "gztar"):
        archive = shutil.make_archive(tmp_path / "b", kind, tmp_path, "a.parquet")
        assert read(archive, "es-en") == ("es-en", SWAPPED)


def test_parquet_without_pyarrow_gives_the_install_command(tmp_path, monkeypatch):
    (tmp_path / "a.parquet").write_text("PAR1")
    monkeypatch.setattr("engine.corpus.formats.parquet.find_spec", lambda _: None)
    with pytest.raises(UserError, match="pip install pyarrow"):
        read(tmp_path / "a.parquet")


def test_a_workbook_with_a_cover_sheet_a_title_and_a_margin(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Fill in the next sheet"])
    sheet = book.create_sheet("Phrases")
    rows = [["Level 1"], [], ["id", "English", "Spanish"], *([n, *p] for n, p in enumerate(PAIRS))]
    for row in [*rows, [5, "Go.", "#N/A"], [6, "Two\nlines", 2]]:
        sheet.append([None, *row])
    book.create_sheet("More").append(["Run.", "Corre."])
    book.save(path := tmp_path / "a.xlsx")
    assert read(path) == ("en-es", [*PAIRS, ("Two lines", "2")])
    assert drops(path) == {"heading": (1, 2, 3), "empty": (8,)}
    assert "sheets Sheet, More" in load_corpus(str(path)).report.notes[0]


def test_workbooks_and_parquet_keep_to_the_size_limit(tmp_path, monkeypatch):
    book, rows = openpyxl.Workbook(), [(f"{n} " + "a" * 5000, "b " * 2000) for n in range(20)]
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    table = pyarrow.table({"en": ["a b" * 500] * 99, "es": ["c d"] * 99})
    parquet.write_table(table, tmp_path / "a.parquet")
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 50_000)
    for name in ("a.xlsx", "a.parquet"):
        with pytest.raises(UserError, match="limit of 50,000"):
            read(tmp_path / name)


PO = r"""# A comment
msgid ""
msgstr ""
"Language: pl\n"
"Content-Type: text/plain; charset=ISO-8859-2\n"
"Plural-Forms: nplurals=3; plural=(n==1 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2);\n"

msgctxt "verb"
msgid "Open"
msgstr "Otwórz"

msgctxt "state"
msgid "Open"
msgstr "Otwarty"

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d plik"
msgstr[1] "%d pliki"
msgstr[2] "%d plików"

#, fuzzy
msgid "Close"
msgstr "Zapisz"

msgid "Help"
msgstr ""

msgid ""
"Say \"yes\",\n"
"please."
msgstr "Proszę, "
"powiedz \"tak\"."

#~ msgid "Old"
#~ msgstr "Stary"
"""
POLISH = [("Open", "Otwórz"), ("Open", "Otwarty"), ("%d file", "%d plik"), ("%d files", "%d pliki")]
POLISH += [('Say "yes", please.', 'Proszę, powiedz "tak".')]


@pytest.mark.parametrize("lines_at_once", [1, 5000])
def test_po_has_plurals_and_contexts_but_no_unfinished_entry(tmp_path, monkeypatch, lines_at_once):
    monkeypatch.setattr(catalogs, "_LINES_AT_ONCE", lines_at_once)
    (path := tmp_path / "app.po").write_text(PO, "iso8859-2")
    assert read(path) == ("en-pl", POLISH)
    assert read(path, "pl-en")[1] == [pair[::-1] for pair in POLISH]
    assert drops(path) == {"empty": (27,), "fuzzy": (23,), "obsolete": (36,)}
    with pytest.raises(UserError, match="cannot give en-es"):
        read(path, "en-es")


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
@pytest.mark.parametrize("order", ["little", "big"])
def test_mo_as_msgfmt_writes_it(tmp_path, order):
    (tmp_path / "app.po").write_text(PO, "iso8859-2")
    command = ["msgfmt", f"--endianness={order}", "app.po", "-o", "app.mo"]
    subprocess.run(command, cwd=tmp_path, check=True)
    languages, pairs = read(tmp_path / "app.mo")
    assert (languages, sorted(pairs)) == ("en-pl", sorted(POLISH))
    assert load_corpus(str(tmp_path)).report.files == ("app.po",)


@pytest.mark.parametrize(
    ("rule", "forms"),
    [("0", "00"), ("n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3", "13"), ("EXPRESSION", "01")],
)
def test_the_plural_rule_picks_the_forms_and_the_name_gives_the_language(tmp_path, rule, forms):
    catalog = polib.POFile()
    catalog.metadata = {"Plural-Forms": f"nplurals=4; plural={rule};"}
    plurals = {form: f"form {form}" for form in range(4)}
    catalog.append(polib.POEntry(msgid="cat", msgid_plural="cats", msgstr_plural=plurals))
    catalog.save(tmp_path / "ar.po")
    catalog.save_as_mofile(tmp_path / "ar.mo")
    for name in ("ar.po", "ar.mo"):
        expected = [("cat", f"form {forms[0]}"), ("cats", f"form {forms[1]}")]
        assert read(tmp_path / name) == ("en-ar", expected)


XLIFF_1 = """<?xml version="1.0"?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="es-ES" target-language="en-US" original="a" datatype="html"><body><group>
<trans-unit id="1"><source>El <g id="1">niño</g> está <x id="2"/> aquí.</source>
 <target>The <bpt id="1">&lt;b></bpt>boy<ept id="1">&lt;/b></ept> is here.</target>
 <alt-trans><source>Otro</source><target>Other</target></alt-trans><note>Checked</note>
</trans-unit></group>
<trans-unit id="2"><source>Sal y pimienta Di «sí».</source>
 <seg-source><mrk mtype="seg" mid="1">Sal y pimienta</mrk> <mrk mtype="seg" mid="2">Di «sí».</mrk>
 </seg-source><target><mrk mtype="seg" mid="2">Say "yes".</mrk>
 <mrk mtype="seg" mid="1">Salt &amp;<x id="3" ctype="lb"/>pepper</mrk></target></trans-unit>
<trans-unit id="3"><source>Cantamos.</source><target><![CDATA[We sing.]]></target></trans-unit>
<trans-unit id="4"><source>Nuevo</source><target state="new">Nuevo</target></trans-unit>
<trans-unit id="5"><source>Solo</source></trans-unit>
</body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="es"
 trgLang="en" xmlns:mtc="urn:oasis:names:tc:xliff:matches:2.0"><file id="f"><unit id="1">
<mtc:matches><mtc:match ref="#1"><source>Otro</source><target>Other</target></mtc:match>
</mtc:matches><originalData><data id="d">&lt;br/></data></originalData>
<segment><source>El <pc id="1">niño</pc> está aquí.<ph id="2" dataRef="d"/></source>
 <target>The <sc id="1"/>boy<ec startRef="1"/> is<cp hex="0001"/>here.</target></segment>
<ignorable><source> </source></ignorable>
<segment state="initial"><source>Sal y pimienta</source><target>Salt &amp; pepper</target></segment>
<segment><source>Di «sí».</source><target>Say "<ph id="3" equiv="yes"/>".</target></segment>
</unit><unit id="2">
<segment><source><mrk id="m">Cantamos</mrk>.</source><target>We
   sing.</target></segment>
<segment state="initial"><source>Nuevo</source><target>Nuevo</target></segment>
<segment><source>Solo</source></segment>
</unit></file></xliff>"""


@pytest.mark.parametrize("name", ["a.xlf", "a.xml"])
@pytest.mark.parametrize("text", [XLIFF_1, XLIFF_2], ids=["1.2", "2.0"])
def test_xliff(tmp_path, text, name):
    (tmp_path / name).write_text(text, "utf-16")
    assert read(tmp_path) == ("es-en", SWAPPED) and read(tmp_path, "en-es")[1] == PAIRS
    assert drops(tmp_path) == {"fuzzy": (13,), "empty": (14,)}


def segs(sentences, escape=True):
    texts = (text.replace("&", "&amp;") if escape else text for text in sentences)
    return "".join(f'<seg id="{n}"> {text} </seg>\n' for n, text in enumerate(texts, 1))


def test_wmts_single_file_gives_the_first_reference(tmp_path):
    spanish, english = zip(*SWAPPED, strict=True)
    source = f'<src lang="es"><p>{segs(spanish)}</p></src>'
    others = "".join(
        f'<{tag} lang="en"><p>{segs(texts)}</p></{tag}>'
        for tag, texts in (("hyp", "wxyz"), ("ref", english), ("ref", "abcd"))
    )
    documents = f'<doc id="a">{source}{others}</doc><doc id="b" testsuite="t">{source}</doc>'
    path = tmp_path / "wmttest2023.es-en.all.xml"
    path.write_text(f'<dataset id="t"><collection id="g">{documents}</collection></dataset>')
    assert read(path) == ("es-en", SWAPPED)
    (tmp_path / "train.es-en.tsv").write_text("Ve.\tGo.\n")
    assert load_corpus(str(tmp_path)).test == SWAPPED
    path.write_text(f'<dataset id="t"><doc id="a">{source}</doc></dataset>')
    assert "has no translations" in load_corpus(str(tmp_path)).report.notes[0]


def test_wmts_sgml_is_paired_by_its_ids_though_it_is_not_well_formed(tmp_path):
    def write(name, documents):
        body = "".join(f'<DOC sysid="x" docid="{n}">\n<p>\n{segs(s, False)}' for n, s in documents)
        (tmp_path / f"newstest2014-esen-{name}.sgm").write_text(f"<refset setid=a>\n{body}")

    pairs = [*SWAPPED, ("1 < 2", "R&regional <b> 1 < 2")]
    spanish, english = zip(*pairs, strict=True)
    write("src.es", [("a", spanish[:2]), ("b", spanish[2:])])
    write("ref.en", [("b", english[2:]), ("a", english[:2]), ("a", "xy")])
    for data in (tmp_path, tmp_path / "newstest2014-esen-src.es.sgm"):
        assert read(data) == ("es-en", pairs)
    for lacking in ([("a", english[:2]), ("b", english[3:])], [("a", english), ("b", english)]):
        write("ref.en", lacking)
        with pytest.raises(UserError, match=r"has segment 3 of document .* does not"):
            read(tmp_path)


def test_an_iwslt_archive_gives_all_three_splits(tmp_path):
    (folder := tmp_path / "es-en").mkdir()
    tags = '<doc docid="1">\n<url>http://a.example</url>\n<reviewer href="b">B</reviewer>\n'
    for side, code in enumerate(["es", "en"]):
        sentences = [pair[side] for pair in SWAPPED]
        (folder / f"train.tags.es-en.{code}").write_text(f"{tags}{sentences[0]}\n</doc>\n")
        for name, some in (("dev2010", sentences[1:3]), ("tst2010", sentences[3:])):
            text = f"<mteval>\n<srcset>\n{tags}{segs(some)}</doc>\n</srcset>\n</mteval>\n"
            path = folder / f"IWSLT17.TED.{name}.es-en.{code}.xml.gz"
            path.write_bytes(gzip.compress(text.encode()))
    (folder / "train.en").write_text("More English.\n")
    archive = shutil.move(shutil.make_archive(folder, "gztar", tmp_path, "es-en"), f"{folder}.tgz")
    for data in (folder, archive):
        corpus = load_corpus(str(data))
        assert (corpus.train, corpus.dev, corpus.test) == (SWAPPED[:1], SWAPPED[1:3], SWAPPED[3:])


def test_google_translate_s_saved_phrases_name_their_languages_in_every_row(tmp_path):
    path = tmp_path / "Saved translations.csv"
    rows = "".join(f"Spanish,English,{es},{en}\n" for en, es in PAIRS)
    path.write_text(rows)
    assert read(path) == ("es-en", SWAPPED) and read(path, "en-es") == ("en-es", PAIRS)
    path.write_text(rows + "English,Spanish,Go.,Ve.\n")
    with pytest.raises(UserError, match="several directions"):
        read(path)


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("#separator:tab\n#html:false\n", "{}\t{}\n"),  # Anki
        ("| English | Spanish |\n| :--- | --- |\n", "| {} | {} |\n"),  # Markdown
    ],
)
def test_a_program_s_own_heading_is_neither_a_pair_nor_malformed(tmp_path, heading, row):
    path = tmp_path / "a.txt"
    path.write_text(heading + "".join(row.format(*pair) for pair in PAIRS))
    assert read(path)[1] == PAIRS and drops(path) == {"heading": (1, 2)}
