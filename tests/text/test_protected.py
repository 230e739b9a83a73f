import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import engine
from engine.config.schema import DataConfig
from engine.text.passages import read_passage
from engine.text.protected import STAND_INS, masked, restored, unmasked, with_stand_ins
from engine.text.tokenizer import Tokenizer

SPANS = [
    *("https://example.com/a_b?x=1&y=(2)#top", "www.example.org/España", "example.co.uk/x"),
    *("ana.o'neil+x@mail.example.org", "/usr/local/bin", "~/notes/a.txt", "@maria", "#monday"),
    *("😀", "👩‍👩‍👧", "👍🏽", "🇪🇸", "1️⃣", "❤️❤️", "<br/>", '<a title="Hi.  It’s me">', "&amp;"),
    *("--dry-run", "--out=a.txt", "-q", "max_length", "__init__", "MAX_SIZE", "my_file.txt"),
    *("%s", "%1$s", "%(name)s", "%.2f", "{name}", "{}", "{{ user.name }}", "${HOME}", "`ls -la`"),
    *("report-2.pdf", "main.py"),
]


@pytest.mark.parametrize("span", SPANS)
def test_a_span_is_found_whole_and_without_the_punctuation_around_it(span):
    for line in (f"See {span}.", f"({span}), then", f"{span} is", f"请看{span}。", f'"{span}"?'):
        if span != "-q" or line[0] not in '请"':
            assert masked(line)[1] == [span]
            assert unmasked(*masked(line)) == line


@pytest.mark.parametrize(
    "line",
    [
        "It is 50% safe, or 20%off, and/or well-known -- I think--so.",
        "-I know. It costs $5 at 3 p.m., e.g. on 1/2/2024.",
        "2 * 3 < 7 and 9 > 8, AT&T says [sic].",
        "Note:(a) is 2<3; Plan B:Do it - or (item 2) fail.mdx",
    ],
)
def test_prose_is_left_to_the_model(line):
    assert masked(line) == (line, [])


def through(line, model, stand_ins=STAND_INS):
    read, spans = with_stand_ins(*masked(line), stand_ins)
    return restored(model(read), spans)


@given(
    st.lists(st.sampled_from([*SPANS, "word", "and,"]), max_size=14),
    st.lists(st.sampled_from([*STAND_INS, "palabra", " ", ".", "语"]), max_size=12),
)
def test_whatever_the_model_writes_each_span_comes_through_once(words, written):
    line = " ".join(["Say", *words])
    translation = through(line, lambda _: "".join(written))
    for span in sorted(masked(line)[1], key=len, reverse=True):
        assert span in translation
        translation = translation.replace(span, " ", 1)
    assert set(translation) <= set("palabra .语")


@pytest.mark.parametrize("stand_ins", [STAND_INS, ["Tom", "Mary"]])
@pytest.mark.parametrize(
    "line",
    [
        "Click <b>here</b>, then **wait** for %s 😀 now.",
        "<p>Ask Tom at tom@example.org!</p>",
        "😀 Read [the book](http://a.b/c). www.example.com",
        "- Thanks ;) see you :-D",
        "12) Great job! <3",
    ],
)
def test_a_model_that_changes_nothing_gives_the_line_back(line, stand_ins):
    assert through(line, str, stand_ins) == line


def test_spans_follow_their_stand_ins_but_tags_keep_their_order():
    assert through("Give {a} to {b}", lambda _: "A \x02 dale \x01.") == "A {b} dale {a}."
    assert through("A <b>red</b> car", lambda _: "Un \x02 rojo \x01 ya") == "Un <b>rojo</b> ya"
    assert through("See www.a.org", lambda _: "Mira \x01.") == "Mira www.a.org"


@pytest.fixture(scope="module")
def bundled():
    return engine.load("pretrained")


def test_the_bundled_model_translates_around_spans_and_maps_them_as_typed(bundled):
    translation = bundled.translate("Write to ana@example.org tomorrow. 😀")
    assert re.fullmatch(r"Escrib[ae] .*a ana@example\.org.*\. 😀", translation.text)
    seen = bundled.attention(translation)
    assert seen.columns == ["Write", "to", "ana@example.org", "tomorrow", ".", "😀"]
    assert seen.columns[seen.weights[seen.rows.index("ana@example.org")].argmax()].startswith("ana")
    assert "😀" not in bundled.translate(translation.source, as_is=True).text


def test_no_stop_inside_a_span_ends_a_sentence_and_one_before_a_tag_does(bundled):
    translation = bundled.translate('<p title="Hi.  You">I am tired.</p><p>It is late.</p>')
    assert [s.source for s in translation.sentences] == [
        '<p title="Hi.  You">I am tired.</p><p>',
        "It is late.</p>",
    ]
    assert re.match(r'<p title="Hi\.  You">Estoy cansad[oa]\.</p><p>', translation.text)


def test_a_model_whose_corpus_had_no_span_keeps_every_kind(trained):
    lines = [f"I want {span} and the red book." for span in SPANS] + [" book ".join(SPANS)]
    translations = engine.load(trained("preln")).translate_many(lines, n_best=2)
    for line, translation in zip(lines, translations, strict=True):
        for text, _ in translation.alternatives:
            assert all(span in text for span in masked(line)[1])


@pytest.mark.parametrize("mark", ["-", "•", "2)", "##", ">"])
def test_the_model_reads_a_list_s_item_without_its_bullet_or_emoticon(bundled, mark):
    plain = bundled.translate("Close the window.").text
    assert bundled.translate(f"{mark} Close the window. :)").text == f"{mark} {plain} :)"


@pytest.mark.parametrize("name", ["Nguyễn", "Олена", "李明", "प्रिया"])
def test_a_name_in_letters_that_the_model_lacks_is_copied(bundled, name):
    translation = bundled.translate(f"Write to @ana that my name is {name} 😀")
    assert re.search(rf"@ana.* {name}\.? 😀$", translation.text)
    assert translation.notices == [f"Copied, since this model does not know their letters: {name}."]
    assert name in bundled.attention(translation).columns
    assert bundled.translate(name).text == name


def test_a_fine_tune_reads_the_letters_of_its_own_corpus(bundled):
    russian = Tokenizer.learn([("Я дома.", "Estoy en casa.")], DataConfig(vocab_size=400))
    tuned = russian.added_to(bundled.tokenizer)
    for tokenizer in (tuned, bundled.tokenizer.added_to(tuned)):
        [part] = read_passage("Я дома, 李明.", tokenizer, 64).parts
        assert [span.text for span in part.spans] == ["李明"]


def test_a_new_name_is_no_cause_for_a_warning(bundled):
    assert bundled.translate("My name is Priyanka Raghunathan.").notices == []
