"""Every figure, for every shape of model, without a screen."""

import math
import re
import unicodedata
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from engine.analysis.map_view import MapView
from engine.analysis.probes import activation_sizes, trace
from engine.analysis.questions import MapId, Question, analyse
from engine.analysis.worked_attention import work_out
from engine.config.schema import Config
from engine.decoding.results import Sentence
from engine.decoding.translator import Translator
from engine.model import Transformer, VocabularySizes
from engine.model.transformer import Parts
from tui.render.canvas import Canvas
from tui.screens.explorer.alternatives import word_table
from tui.screens.explorer.big_map import big_map, describe_cell, saved_map
from tui.screens.explorer.lines import word_lines
from tui.screens.explorer.overview import overview
from tui.screens.explorer.worked_cell import worked_cell
from tui.screens.lessons.figures import (
    cross_attention,
    embeddings,
    feed_forward,
    fg_and_preln,
    figure_module,
    heads,
    masks,
)
from tui.screens.lessons.figures import overview as whole
from tui.screens.lessons.texts import FILES

SHAPES = {
    "shallow": {"heads": 1, "encoder_layers": 1, "decoder_layers": 1},
    "deep": {"heads": 8, "encoder_layers": 6, "decoder_layers": 6, "arch": "fg", "max_length": 5},
    "sentence-wide": {"slots": 10, "max_length": 9, "tokens": "bare_words"},
    "relative": {"positions": "relative", "norm": "rms", "causal_mask": False},
    "rotary": {"positions": "rotary", "attention_scaling": False, "arch": "fg"},
    "bare": {"positions": "none", "norm": "none", "residuals": False},
    "learned": {"positions": "learned", "activation": "swiglu"},
    "subwords": {"whole_words": False, "max_length": 60},
}
PAIR = Question("I want the red book.", "Quiero el libro rojo.")


@pytest.fixture(scope="module", params=SHAPES)
def shaped(request, untrained):
    translator = Translator.load(untrained(request.param, **SHAPES[request.param]))
    odd = Question("Red book", "ñ 本 [/] \x1b[2J") if request.param == "subwords" else PAIR
    return translator, analyse(translator, Question("Red book") if request.param == "deep" else odd)


def test_every_figure_fits_its_width_in_plain_characters(shaped):
    translator, analysis = shaped
    drawings = []
    for subwords in (False, True):
        view = MapView(analysis, analysis.aligned, subwords).at(99, 99)
        drawings += [partial(draw, view) for draw in (overview, big_map, worked_cell, word_lines)]
        drawings.append(partial(word_table, view, (0, 9)))
    for file in FILES:
        figure = figure_module(file).measure(translator, analysis, -1)
        cursors = range(figure.positions) if figure.links else [figure.positions - 1]
        views = range(1 + len(figure.more))
        drawings += [partial(figure.page, view, cursor) for view in views for cursor in cursors]
    letters = set(analysis.xray.sentence.text + "".join(analysis.xray.vocabulary) + "\ufffd")
    for draw in drawings:
        assert draw(Canvas(1, 1)).lines
        assert draw(Canvas(36, 6)).lines
        plain = draw(Canvas(76, 13, ascii_only=True))
        assert plain.width <= 76, plain.text.plain
        marks = {c for c in plain.text.plain if unicodedata.category(c)[0] not in "LM"}
        assert {c for c in marks if not c.isascii()} <= letters  # a beam may spell any letter
        assert "\x1b" not in plain.text.plain


def test_the_working_reproduces_every_weight_of_every_head(shaped):
    _, analysis = shaped
    for layer in analysis.layers():
        view = MapView(analysis, layer)
        for head, query in np.ndindex(view.layer.weights.shape[:2]):
            worked = work_out(view.layer, head, query).weights
            np.testing.assert_allclose(worked, view.layer.weights[head, query], atol=1e-4)


def drawn(module, path, view=0, cursor=1):
    translator = Translator.load(path)
    figure = module.measure(translator, analyse(translator, PAIR), 0)
    return figure.page(view, cursor, Canvas(120, 20)).text.plain


def test_the_lessons_describe_the_model_as_it_is(untrained):
    paper, bare, relative, learned = (
        untrained(name, **SHAPES.get(name, {})) for name in ("plain", "bare", "relative", "learned")
    )
    assert "fast waves" in drawn(embeddings, paper, 1)
    assert "this model's own" in drawn(embeddings, learned, 1)
    assert "adds no position signal" in drawn(embeddings, relative)
    assert "x marks what the mask hides" in drawn(masks, paper)
    assert "has no causal mask" in drawn(masks, relative)
    assert "x = x + f(Norm(x))" in drawn(fg_and_preln, paper, 1)
    assert "x = f(x)" in (wiring := drawn(fg_and_preln, bare, 1))
    assert "Norm" not in wiring and "(+)" not in wiring
    assert "has swiglu, which sets 0 of" in drawn(feed_forward, learned)
    assert "one head a layer" in drawn(heads, untrained("shallow", **SHAPES["shallow"]))
    assert {"embed + position", "masked attention", "add (pre-norm)"} <= blocks(paper)
    assert {"embedding", "add & norm"} <= blocks(untrained("rotary", **SHAPES["rotary"]))
    assert "masked attention" not in blocks(relative) and "add" not in " ".join(blocks(bare))


def blocks(path):
    return {name.strip() for name in re.split(r"│|  +|\n", drawn(whole, path, cursor=0))}


def test_the_lessons_say_when_the_embeddings_had_a_head_start(untrained):
    for counted in (True, False):
        path = untrained(f"start-{counted}", word_alignment_start=counted)
        for lesson in (embeddings, cross_attention):
            assert ("A head start" in " ".join(drawn(lesson, path).split())) == counted


@pytest.mark.parametrize(
    ("columns", "lead", "said"),
    [
        ([1, 2, 3, 4], 0.6, "does not bend"),
        ([1, 2, 4, 3], 0.6, "book for libro, then back at red for rojo"),
        ([1, 2, 4, 3], 0.02, "no clear line"),
        ([3, 3, 3, 3], 0.6, "no clear line"),
    ],
)
def test_a_line_is_said_to_bend_only_where_the_map_has_one(untrained, columns, lead, said):
    view = MapView(analyse(Translator.load(untrained("plain")), PAIR), MapId("cross", 0))
    view.map.weights[:] = (1 - lead) / 7
    view.map.weights[range(4), columns] += lead
    assert said in cross_attention._bend(view)


def test_a_trace_ends_in_the_probabilities_that_the_model_translates_by(shaped):
    translator, analysis = shaped
    logits = torch.from_numpy(trace(translator.model, analysis.xray.sentence).logits)
    np.testing.assert_allclose(logits.log_softmax(-1), analysis.xray.log_probs, atol=1e-4)


def test_a_cross_query_is_named_for_the_token_that_was_fed_in(untrained):
    analysis = analyse(Translator.load(untrained("plain")), PAIR)
    figure = worked_cell(MapView(analysis, MapId("cross", 0, 0)).at(2, 4), Canvas(76, 18))
    assert figure.lines[0].plain.startswith("query el ")
    assert figure.title.endswith("el looks at book, to write libro")


@pytest.mark.parametrize("ascii_only", [False, True])
def test_a_line_runs_from_a_word_to_each_that_it_looks_at(untrained, ascii_only):
    view = MapView(analyse(Translator.load(untrained("plain")), PAIR), MapId("cross", 0, 0), row=1)
    view.map.weights[:] = 0
    view.map.weights[1, [0, 4]] = 0.25, 0.75
    lines = [line.plain for line in word_lines(view, Canvas(76, 7, ascii_only)).lines]
    first = len("quiero ")
    last = lines[0].index("  25% i") - 1
    assert "75% book" in lines[4]
    assert [y for y, line in enumerate(lines) if line[first] != " "] == [1]
    assert [y for y, line in enumerate(lines) if line[last] != " "] == [0, 4]


def test_column_labels_stand_on_one_line_and_a_saved_map_has_its_percentages(untrained):
    translator = Translator.load(untrained("roomy", max_length=20))
    line = "My brother does not read the long letters in the morning."
    view = MapView(analyse(translator, Question(line)), MapId("encoder", 0, 0)).at(0, 1)
    for width in (40, 76, 120):
        figure = big_map(view, Canvas(width, 20))
        assert min(box.y for box in figure.spots.values()) == 1
        assert "brot" in figure.lines[0].plain
    saved = saved_map(view, "roomy", Canvas(40, 5)).text.plain
    assert "morning" in saved.split("\n")[3] and "[" not in saved
    assert all(f"{row.max():.0%}" in saved for row in view.map.weights)


def test_the_scaling_step_adds_up_as_it_is_written(shaped):
    view = MapView(shaped[1], MapId("encoder", 0, 0), subwords=True).at(0, 1)
    step = re.search(r"Scale +(.*) = (\S+)", worked_cell(view, Canvas(76, 18)).text.plain)
    written = re.sub(r" \([a-z ]+\)", "", step[1])
    assert eval(written, vars(math)) == pytest.approx(float(step[2]), abs=2e-3)


def test_the_overview_reaches_every_head_by_arrow_keys(shaped):
    _, analysis = shaped
    figure = overview(MapView(analysis, analysis.aligned), Canvas(76, 18))
    reached, waiting = set(), [analysis.aligned]
    while waiting:
        figure.chosen = waiting.pop()
        reached.add(figure.chosen)
        steps = ((1, 0), (-1, 0), (0, 1), (0, -1))
        waiting += {figure.neighbour(*step) for step in steps} - reached
    assert reached >= {
        MapId(*head) for layer in analysis.layers() for head in analysis.heads(layer)
    }


def test_a_masked_cell_is_worked_through_to_zero(untrained):
    analysis = analyse(Translator.load(untrained("plain")), PAIR)
    view = MapView(analysis, MapId("decoder", 0, 0)).at(1, 3)
    assert describe_cell(view) == "quiero may not look at libro: masked"
    assert re.search(r"exp\(-inf.*= 0\.000", worked_cell(view, Canvas(76, 18)).text.plain)


def test_a_map_too_large_for_its_pane_keeps_the_cursor_in_view(untrained):
    translator = Translator.load(untrained("long", whole_words=False, max_length=90))
    analysis = analyse(translator, Question(PAIR.text, "Mi hermano lee. " * 6))
    start = MapView(analysis, MapId("decoder", 0), subwords=True)
    for corner in (start, start.at(17, 20), start.at(99, 99)):
        figure = big_map(corner, Canvas(60, 12))
        assert (corner.row, corner.column) in figure.spots
        assert len(figure.lines) <= 12
        assert "rows" in figure.caption and "columns" in figure.caption


def test_a_residual_wrapper_of_ones_own_is_measured_as_it_is_wired():
    class Halved(torch.nn.Module):
        def __init__(self, config, sublayer, norm):
            super().__init__()

        def forward(self, x, *context, **options):
            return x / 2

    model = Transformer(Config.of({}).model, VocabularySizes(9, 9), Parts(Residual=Halved)).eval()
    sizes = activation_sizes(model, Sentence("", "", 0.0, [4, 5, 2], [6, 2]))
    np.testing.assert_allclose(sizes[1:], sizes[:-1] / 2)


def test_the_lessons_loss_and_last_beam_are_the_models_own(trained):
    translator = Translator.load(trained("preln").path)
    analysis, canvas = analyse(translator, Question(PAIR.text)), Canvas(120, 13)
    losses, beam = (each.measure(translator, analysis, 0) for each in (masks, cross_attention))
    mean = re.search(r"Mean loss (\S+)\. ", losses.draw(0, canvas).text.plain)[1]
    assert math.isclose(float(mean), -analysis.usual.score, abs_tol=1e-3)
    assert f"* {analysis.usual.text} </s>" in beam.draw(beam.positions - 1, canvas).text.plain


def test_a_key_that_someone_s_own_attention_leaves_out_has_a_bias_of_minus_infinity(untrained):
    translator = Translator.load(untrained("plain"))
    layer = analyse(translator, PAIR).layer(MapId("encoder", 0))
    weights, bias = layer.weights.copy(), np.zeros_like(layer.weights)
    weights[0, 0, 1], bias[0, 0, 1] = 0, -60  # as the x-ray reports it
    working = work_out(replace(layer, weights=weights, bias=bias), 0, 0)
    assert working.bias[:3].tolist() == [0, -math.inf, 0] and working.powers[1] == 0
