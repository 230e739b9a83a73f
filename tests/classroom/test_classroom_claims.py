"""What each lesson's figure is to show, as docs/classroom.md lists it, read off the figure at
80x24: on the bundled model, and on a short run of the demo from random weights.
"""

import math
import re
from itertools import pairwise

import numpy as np
import pytest
import torch
from filelock import FileLock

import engine
from engine.analysis.probes import source_embeddings, trace
from engine.analysis.questions import EXAMPLE, Question, analyse
from engine.config.schema import ModelConfig
from engine.model.transformer import ScaledDotProduct
from engine.runs import Run
from tui.render.canvas import Canvas
from tui.screens.lessons.figures import attention, figure_module
from tui.screens.lessons.figures.heads import _from_the_difference
from tui.screens.lessons.texts import FILES

ROOM = Canvas(76, 13)
NUMBER = r"[-+]?\d+\.\d+"


@pytest.fixture(scope="module", params=["pretrained", "demo"])
def translator(request, common_folder):
    if request.param == "pretrained":
        return engine.load("pretrained")
    run = Run(common_folder / "trained" / "from-random-weights")
    recipe = {"preset": "tiny", "steps": 500, "threads": 1, "device": "cpu"}
    with FileLock(common_folder / f"{run.name}.lock"):
        if not run.path.exists():
            engine.train(
                name=run.name, runs_dir=run.path.parent, word_alignment_start=False, **recipe
            )
    return engine.load(run.path)


def measured(translator, number, line=EXAMPLE, variant=0):
    analysis = analyse(translator, Question.parse(line))
    return figure_module(FILES[number]).measure(translator, analysis, variant)


def shown(figure, view=0, cursor=None):
    """The figure's text, and its finding on one line."""
    text = figure.page(view, figure.start if cursor is None else cursor, ROOM).text.plain
    return text, " ".join(text.partition("\n> ")[2].split())


def numbers(pattern, text):
    return np.array(re.findall(pattern, text, re.MULTILINE), float)


@pytest.mark.parametrize("number", range(len(FILES)))
def test_every_view_is_whole_at_80x24(translator, number):
    figure = measured(translator, number)
    for view, cursor in np.ndindex(1 + len(figure.more), figure.positions):
        drawn = figure.page(view, cursor, ROOM)
        assert drawn.width <= ROOM.width and len(drawn.lines) <= ROOM.height, drawn.text.plain


def test_0_the_layers_keep_the_shape_and_the_last_block_spells_the_translation(translator):
    figure, [sentence] = measured(translator, 0), translator.translate(EXAMPLE).sentences
    pages = [shown(figure, cursor=block)[0] for block in range(figure.positions)]
    shapes = [re.search(r"\(([\d, ]+)\)", page)[1] for page in pages]
    source, target = len(sentence.source_ids), len(sentence.target_ids)
    width, vocabulary = translator.config.model.d_model, translator.model.sizes.target
    assert shapes == [
        *(f"{source},", *[f"{source}, {width}"] * 6),
        *(f"{target},", *[f"{target}, {width}"] * 7),
        *(f"{target}, {vocabulary}", f"{target},"),
    ]
    written = re.findall(r"\S > (\S+) +\S+%", pages[-1])
    assert "".join(written).replace("_", " ").strip() == f"{sentence.text}</s>"
    # The numbers under "add" are those of the two blocks before it, summed.
    before, result, after = (numbers(rf"({NUMBER}) +({NUMBER}) \.\.\.", p) for p in pages[1:4])
    np.testing.assert_allclose(before + result, after, atol=0.11)


def test_1_a_common_word_is_one_token_and_a_rare_name_is_spelled(translator):
    text, finding = shown(measured(translator, 1, "I want the book of Szczebrzeszyn."))
    assert re.search(r" _want +_the +_book ", text)
    assert int(re.search(r"Szczebrzeszyn, with (\d+) tokens", finding)[1]) > 3


def test_2_a_repeated_word_has_one_embedding_and_two_inputs(translator):
    line = "I see the dog and the cat."
    sentence = translator.translate(line).sentences[0]
    found, figure = source_embeddings(translator, sentence), measured(translator, 2, line, 1)
    places = [i for i, token in enumerate(found.ids) if found.ids.count(token) == 2]
    one, other = (numbers(NUMBER, shown(figure, cursor=place)[1]) for place in places)
    assert one[0] == other[0] and one[1] != other[1]
    given = trace(translator.model, sentence).inputs["encoder.0"]
    assert [one[2], other[2]] == pytest.approx(given[places, 1], abs=0.011)
    counted = translator.config.training.word_alignment_start
    assert ("A head start" in shown(figure)[0]) == counted


def test_2_words_that_are_used_alike_are_neighbours(translator):
    text, _ = shown(measured(translator, 2), cursor=3)
    assert re.search(r"Nearest to _red.*_(roj[oa]|white|black|blue|green|yellow|brown) ", text)


@pytest.mark.parametrize("asking", range(3))
def test_3_the_small_example_is_what_the_models_attention_computes(asking):
    given = map(torch.from_numpy, (attention.QUERIES, attention.KEYS, attention.VALUES))
    mixed, weights = ScaledDotProduct(ModelConfig(d_model=4, heads=1))(*given, torch.zeros(3, 3))
    text = attention.by_hand(asking, ROOM).text.plain
    table = numbers(rf"({NUMBER}) +({NUMBER}) ({NUMBER})$", text)
    np.testing.assert_allclose(table[:3, 0], weights[asking], atol=0.006)
    np.testing.assert_allclose(table[3, 1:], mixed[asking], atol=0.006)
    sums = re.findall(r"(\d\*.*) = (\d+)", text)
    assert len(sums) == 3 and all(eval(terms) == int(total) for terms, total in sums)


def test_3_the_lines_and_the_working_show_the_same_weight(translator):
    figure = measured(translator, 3)
    (lines, finding), (working, _) = shown(figure, 1), shown(figure, 2)
    share, token = re.search(r'(\d+)% of its mix from "(\S+)"', finding).groups()
    assert f"{share}% {token}" in lines and f"key   {token}" in working
    assert 100 * numbers(r"Softmax.* = (\S+)$", working) == pytest.approx(int(share), abs=0.6)


def test_4_heads_look_at_different_words_and_matter_more_together_than_alone(translator):
    figure = measured(translator, 4)
    (looking, habits), (table, needed) = shown(figure), shown(figure, 1)
    assert all(word in looking for word in ("libro", "book", "red"))
    assert int(re.search(r"for (\d+) of", habits)[1]) > 0
    alone = numbers(rf"^head \d+ +({NUMBER})", table)
    together, text = re.search(rf"all cross +({NUMBER}) +(.*)", table).groups()
    assert float(together) > alone.clip(min=0).sum() + 1 and text != "the same"
    changed = re.findall(rf"^(head \d+) +{NUMBER} +(?! |the same)", table, re.MULTILINE)
    assert re.findall(r"head \d+", needed) == changed


def test_4_a_long_translation_is_shown_from_where_it_changes():
    usual = "uno dos tres cuatro cinco seis siete"
    changed = usual.replace("cinco", "mil")
    assert _from_the_difference(changed, usual, 12) == "~ cuatro mil seis siete"
    assert _from_the_difference(changed, usual, 40) == changed


def test_5_the_mask_is_a_triangle_and_the_loss_finds_a_wrong_word(translator):
    text, finding = shown(measured(translator, 5, f"{EXAMPLE} => Quiero el perro rojo."))
    hidden = [line.split().count("x") for line in text.split("\nEach row")[0].split("\n")[1:]]
    assert hidden == list(reversed(range(len(hidden))))
    assert "hardest token is _perro" in finding


def test_6_the_map_bends_where_the_adjective_moves_and_the_beam_ends_in_the_translation(translator):
    figure = measured(translator, 6)
    heads = range(translator.config.model.heads + 1)
    maps = range(translator.config.model.decoder_layers * len(heads))
    findings = (shown(measured(translator, 6, variant=variant))[1] for variant in maps)
    assert any("_book for _libro, then back at _red for _ro" in each for each in findings)
    assert (
        "libro rojo. </s>"
        in re.search(r"\d \* .*", shown(figure, cursor=figure.positions - 1)[0].split("after")[-1])[
            0
        ]
    )


@pytest.mark.parametrize("token", range(5))
def test_7_fg_resets_the_size_and_preln_lets_it_grow(translator, token):
    figure = measured(translator, 7)
    text, finding = shown(figure, cursor=token)
    fg, preln = numbers(rf"(?:attn|ff) \d .*?({NUMBER}).* ({NUMBER})$", text).T
    assert len(fg) == 8 and (fg == 1).all() and preln[-1] > 1.5 * preln[0]
    assert f"stays at 1.00 in FG, and grows from {preln[0]:.2f} to {preln[-1]:.2f}" in finding
    own, finding = shown(figure, 1, token)
    sizes = numbers(rf"(?:attn|ff) \d .*?({NUMBER})$", own)
    assert finding.endswith(f"{sizes[-1]:.2f}.") and ("grows" in finding) == (sizes[-1] > sizes[0])


@pytest.mark.parametrize("seed", range(3))
def test_8_an_untrained_fg_has_the_larger_gradient_in_its_last_layer(translator, seed):
    text, finding = shown(measured(translator, 8, variant=seed))
    fg, preln = numbers(rf"layer \d .*?({NUMBER}).* ({NUMBER}) *$", text).T
    assert fg[-1] > 1.2 * preln[-1]
    assert numbers(NUMBER, finding) == pytest.approx((fg / preln)[[0, -1]], abs=0.06)
    assert f"{translator.config.training.warmup:,} steps of warm-up" in text


def test_9_the_relu_zeroes_the_negative_units_and_tokens_differ_in_which(translator):
    figure, units = measured(translator, 9), translator.config.model.d_ff
    for cursor in range(figure.positions):
        text, finding = shown(figure, cursor=cursor)
        widened, after = (numbers(NUMBER, line) for line in text.split("\n")[1:3])
        assert after.tolist() == widened.clip(min=0).tolist()
        on = [
            int(n.replace(",", ""))
            for n in re.findall(r"^ *\S+ +([\d,]+)  ", text.split("units on")[1], re.M)
        ]
        assert f"sets {units - on[cursor]:,} of the {units:,} units" in finding
        assert len(set(on)) > 1 and all(0 < count < units for count in on)


def test_10_temperature_flattens_the_probabilities_and_keeps_their_order(translator):
    favourite = {}
    for variant, temperature in enumerate(figure_module(FILES[10]).TEMPERATURES):
        text, _ = shown(measured(translator, 10, variant=variant))
        logits, usual, divided, tempered = numbers(
            rf"({NUMBER}) +<?([\d.]+)%.*?({NUMBER}) +<?([\d.]+)%", text
        ).T
        np.testing.assert_allclose(divided, logits / temperature, atol=0.06)
        assert all(a >= b for a, b in pairwise(tempered))
        assert usual[1] == pytest.approx(usual[0] * math.exp(logits[1] - logits[0]), abs=1)
        favourite[temperature] = tempered[0]
    falling = [favourite[temperature] for temperature in sorted(favourite)]
    assert falling == sorted(falling, reverse=True) and falling[0] > 5 * falling[-1]
