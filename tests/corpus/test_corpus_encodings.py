"""A file in a legacy code page is read right or refused, however short it is."""

import pytest

from engine.corpus import load_corpus
from engine.errors import UserError

TEXTS = {
    "pl cp1250": "Chcę kupić chleb.|Dziękuję za pomoc.|Gdzie jest łazienka?|Mój brat śpi."
    "|Żółty samochód stoi pod mostem.|Książka leży na stole.|Proszę mówić głośniej."
    "|Często chodzę do szkoły pieszo.|Jesień była ciepła i słoneczna.|Muszę już iść.",
    "cs cp1250": "Děkuji za čaj.|Můj přítel čte knihu.|Kde je nádraží?|Příští týden pršet nebude."
    "|Učitel mluví česky.|Večeře je už na stole.|Děti běží přes náměstí.|Ještě nevím, proč.",
    "tr cp1254": "Teşekkür ederim.|Kapı açık kaldı.|Yağmur yağıyor.|Çocuklar bahçede oynuyor."
    "|Öğretmen sınıfa girdi.|Akşam yemeği hazır.|Şu kitabı aldım.|Dışarısı çok soğuk.",
    "lt cp1257": "Ačiū už pagalbą.|Šiandien šviečia saulė.|Mūsų šuo miega.|Aš mėgstu žuvį."
    "|Vaikai žaidžia kieme.|Įdėk knygą į krepšį.|Rytoj važiuosime į kaimą.|Jų skrybėlė žalia.",
    "ru cp1251": "Привет, мир.|Большое спасибо.|Дверь открыта.|Мы поём каждый день.",
    "ru cp866": "Привет, мир.|Большое спасибо.|Дверь открыта.|Мы поём каждый день.",
    "el cp1253": "Καλημέρα σας.|Η πόρτα είναι ανοιχτή.|Η σούπα είναι κρύα.",
    "ja shift_jis": "こんにちは。|ドアが開いています。|私の猫は寝ています。",
    "zh gbk": "你好。|门是开着的。|我的猫在睡觉。|我们每天都唱歌。",
    "es cp1252": "El niño está aquí.|¿Qué hora es?|¡Qué frío!|Mañana será otro día.",
    "fr cp1252": "Le café est fermé, ça va.|Où êtes-vous ?|La fenêtre est cassée.",
    "de cp1252": "Die Tür wäre schön.|Die Straße ist naß.|Natürlich hört er zu.",
    "es mac_roman": "El niño está aquí.|¿Qué hora es?|¡Qué frío!|Mañana será otro día."
    "|Él compró más azúcar.|¿Dónde está el jardín?|Mi tía llegó después.|Aún no sé por qué."
    "|La canción terminó rápido.",
}


def write(path, case, rows):
    pairs = [(f"Line {n}.", text) for n, text in enumerate(TEXTS[case].split("|")[:rows])]
    path.write_bytes("".join(f"{a}\t{b}\r\n" for a, b in pairs).encode(case.split()[1]))
    return pairs


@pytest.mark.parametrize("case", TEXTS)
@pytest.mark.parametrize("named", [True, False])
def test_a_code_page_is_read_right_or_refused_if_the_file_is_too_short(tmp_path, case, named):
    path, (language, encoding) = tmp_path / "a.tsv", case.split()
    langs = f"en-{language}" if named else None
    for rows in (1, 2, 4):
        pairs = write(path, case, rows)
        try:
            assert load_corpus(str(path), langs).pairs == pairs
        except UserError as error:
            assert encoding != "cp1252" and "--encoding" in str(error)
            assert load_corpus(str(path), langs, encoding=encoding).pairs == pairs
    pairs = write(path, case, None)
    corpus = load_corpus(str(path), langs)
    assert corpus.pairs == pairs
    assert f"It was read as {corpus.report.encoding}" in corpus.report.notes[0]


@pytest.mark.parametrize(
    ("language", "encoding", "text"),
    [
        ("fr", "cp1252", "À bientôt"),
        ("pl", "cp1250", "Książka"),
        ("pl", "iso8859-2", "Książka"),
        ("pl", "cp1250", "Chcę kupić chleb."),
        ("cs", "cp1250", "Váš žák"),
        ("cs", "iso8859-2", "Váš žák"),
        ("tr", "cp1254", "Kapı"),
    ],
)
def test_a_few_letters_are_enough_in_a_known_language(tmp_path, language, encoding, text):
    (tmp_path / "a.tsv").write_text(f"Go.\t{text}\n", encoding)
    assert load_corpus(str(tmp_path / "a.tsv"), f"en-{language}").pairs == [("Go.", text)]


def test_a_list_of_spanish_exclamations_is_not_taken_for_polish(tmp_path):
    words = [
        "Ven",
        "Corre",
        "Salta",
        "Fuego",
        "Socorro",
        "Para",
        "Espera",
        "Alto",
        "Mira",
        "Basta",
        "Sigue",
    ]
    pairs = [(f"Line {n}!", f"¡{word} {mark}") for n, word in enumerate(words) for mark in "!."]
    (tmp_path / "a.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in pairs), "cp1252")
    assert load_corpus(str(tmp_path / "a.tsv")).pairs == pairs


@pytest.mark.parametrize("text", ["Sí", "Es inútil.", "¡Vete!"])
def test_one_word_from_a_mac_is_not_taken_for_windows_1252(tmp_path, text):
    (tmp_path / "a.tsv").write_text(f"Go.\t{text}\n", "mac_roman")
    with pytest.raises(UserError, match="--encoding"):
        load_corpus(str(tmp_path / "a.tsv"))


def test_each_of_two_aligned_files_has_its_own_code_page(tmp_path):
    russian = TEXTS["ru cp1251"].split("|")
    spanish = TEXTS["es cp1252"].split("|")
    (tmp_path / "a.es").write_text("\n".join(spanish), "cp1252")
    (tmp_path / "a.ru").write_text("\n".join(russian), "cp1251")
    assert load_corpus(str(tmp_path)).pairs == list(zip(spanish, russian, strict=True))


def test_utf_8_with_a_stray_byte_is_not_taken_for_a_code_page(tmp_path):
    (tmp_path / "a.tsv").write_bytes("Yes\tSí\nChild\tNiño\n".encode() + b"Tea\tT\xe9\n")
    with pytest.raises(UserError, match="not all in UTF-8"):
        load_corpus(str(tmp_path / "a.tsv"))
