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
from engine.analysis.probes import activation_sizes
from engine.analysis.questions import MapId, Question, analyse
from engine.analysis.worked_attention import work_out
from engine.config.schema import Config
from engine.decoding.translator import Translator
from engine.model import Tokens, Transformer, VocabularySizes
from engine.model.transformer import Parts
from tui.render.canvas import Canvas
from tui.screens.explorer.alternatives import word_table
from tui.screens.explorer.big_map import big_map, describe_cell
from tui.screens.explorer.overview import overview
from tui.screens.explorer.worked_cell import worked_cell
from tui.screens.lessons.figures import (
    cross_attention,
    embeddings,
    fg_and_preln,
    figure_module,
    masks,
)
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
        drawings += [partial(draw, view) for draw in (overview, big_map, worked_cell)]
        drawings.append(partial(word_table, view, (0, 9)))
    for file in FILES:
        figure = figure_module(file).measure(translator, analysis, -1)
        drawings.append(partial(figure.draw, figure.positions - 1))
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


def drawn(module, path):
    translator = Translator.load(path)
    return (
        module.measure(translator, analyse(translator, PAIR), 0).draw(1, Canvas(120, 40)).text.plain
    )


def test_the_lessons_describe_the_model_as_it_is(untrained):
    paper, bare, relative, learned = (
        untrained(name, **SHAPES.get(name, {})) for name in ("plain", "bare", "relative", "learned")
    )
    assert "fast waves" in drawn(embeddings, paper)
    assert "this model's own" in drawn(embeddings, learned)
    assert "adds no position signal" in drawn(embeddings, relative)
    assert "x marks what the mask hides" in drawn(masks, paper)
    assert "has no causal mask" in drawn(masks, relative)
    assert re.search(
        r"x = Norm\(x \+ f\(x\)\) +x = x \+ f\(Norm\(x\)\)", drawn(fg_and_preln, paper)
    )
    assert re.search(r"x = f\(x\) +x = f\(x\)", wiring := drawn(fg_and_preln, bare))
    assert "Norm" not in wiring and "(+)" not in wiring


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


def test_rewiring_for_a_lesson_measures_both_ways_and_leaves_the_model_as_it_was(untrained):
    model, ids = Translator.load(untrained("plain")).model, [4, 5, 6, 2]
    source = Tokens.padded([ids], torch.device("cpu"))
    before = model.encode(source)
    preln, fg = activation_sizes(model, ids, "preln"), activation_sizes(model, ids, "fg")
    np.testing.assert_allclose(fg[1:], 1, atol=1e-3)  # its norms' gains are still 1
    assert (preln[-1] > preln[0]).all()
    assert torch.equal(model.encode(source), before)


def test_a_residual_wrapper_of_ones_own_is_measured_only_as_it_is_wired():
    class Halved(torch.nn.Module):
        def __init__(self, config, sublayer, norm):
            super().__init__()

        def forward(self, x, *context, **options):
            return x / 2

    model = Transformer(Config.of({}).model, VocabularySizes(9, 9), Parts(Residual=Halved)).eval()
    sizes = activation_sizes(model, [4, 5, 2], "preln")
    np.testing.assert_allclose(sizes[1:], sizes[:-1] / 2)
    assert activation_sizes(model, [4, 5, 2], "fg") is None


def test_the_lessons_loss_and_last_beam_are_the_models_own(trained):
    translator = Translator.load(trained("preln").path)
    analysis, canvas = analyse(translator, Question(PAIR.text)), Canvas(120, 13)
    losses, beam = (each.measure(translator, analysis, 0) for each in (masks, cross_attention))
    mean = re.search(r"Mean loss (\S+)", losses.draw(0, canvas).text.plain)[1]
    assert math.isclose(float(mean), -analysis.usual.score, abs_tol=1e-3)
    assert f"* {analysis.usual.text} </s>" in beam.draw(beam.positions - 1, canvas).text.plain


def test_a_key_that_someone_s_own_attention_leaves_out_has_a_bias_of_minus_infinity(untrained):
    translator = Translator.load(untrained("plain"))
    layer = analyse(translator, PAIR).layer(MapId("encoder", 0))
    weights, bias = layer.weights.copy(), np.zeros_like(layer.weights)
    weights[0, 0, 1], bias[0, 0, 1] = 0, -60  # as the x-ray reports it
    working = work_out(replace(layer, weights=weights, bias=bias), 0, 0)
    assert working.bias[:3].tolist() == [0, -math.inf, 0] and working.powers[1] == 0
