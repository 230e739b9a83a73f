"""Maps, curves and bars, read as plain text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from engine.decoding.results import AttentionMap
from engine.experiments import Outcome
from tui.render.attention_map import attention_map
from tui.render.bars import Bar, bar_chart
from tui.render.canvas import Canvas
from tui.render.experiment import closing_table
from tui.render.plot import Curve, plot


def falling_loss(count=100_000):
    x = np.arange(1.0, count + 1)
    return x, 2 + 5 * np.exp(-x / 9000) + np.random.default_rng(0).normal(0, 0.1, count)


def top_right(y, x, **options):
    """What is drawn in the upper half of the plot, past the loss's early fall."""
    lines = plot([Curve(x, y, noisy=True)], 80, 11, **options).plain.split("\n")
    return "".join(line[30:] for line in lines[:4]).strip()


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("log", [False, True])
def test_one_spike_among_100_000_points_stays_visible(smooth, log):
    x, y = falling_loss()
    assert not top_right(y, x, smooth=smooth, log=log)
    y[70_000] = 6.5
    assert top_right(y, x, smooth=smooth, log=log)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_bad_loss_among_100_000_points_is_marked(bad):
    x, y = falling_loss()
    y[70_000] = bad
    assert top_right(y, x, smooth=True) == "!"


def test_curves_that_coincide_are_all_seen():
    x = np.arange(1.0, 400)
    drawn = plot([Curve(x, 1 / x)] * 3, 40, 9, ascii_only=True).plain
    assert all(drawn.count(mark) > 8 for mark in "*+x")


def test_smoothing_thins_a_noisy_curve():
    x, y = falling_loss()
    y += np.random.default_rng(1).normal(0, 0.3, len(y))
    raw, smooth = (
        plot([Curve(x, y, noisy=True)], 80, 20, ascii_only=True, smooth=smooth).plain.count("*")
        for smooth in (False, True)
    )
    assert smooth < raw / 3


@settings(max_examples=60)
@given(
    st.lists(st.floats(width=32), max_size=30),
    st.integers(0, 90),
    st.integers(0, 12),
    st.booleans(),
    st.booleans(),
)
def test_any_numbers_plot_within_the_size_given(values, width, height, log, smooth):
    curve = Curve(np.arange(len(values), dtype=float), np.array(values, float), noisy=True)
    drawn = plot([curve], width, height, ascii_only=True, log=log, smooth=smooth, empty="").plain
    lines = drawn.split("\n")
    assert drawn.isascii()
    assert len(lines) <= max(height, 1)
    assert max(map(len, lines)) <= width


def test_a_map_reads_without_colour():
    seen = AttentionMap(["el", "rojo"], ["the", "red"], np.array([[0.6, 0.4], [0.02, 0.98]]))
    assert attention_map(seen, 80, ascii_only=True).plain.split("\n") == [
        "     the red",
        "  el ### +++",
        "rojo     @@@",
    ]


def test_wide_characters_keep_a_map_aligned():
    seen = AttentionMap(["赤い", "x"], ["日本語", "red"], np.array([[0.0, 1.0], [0.0, 1.0]]))
    heading, *rows = attention_map(seen, 80, ascii_only=True).plain.split("\n")
    assert {cell_len(row[: row.index("@")]) for row in rows} == {cell_len(heading[:-3])}


def test_a_long_map_wraps_and_keeps_every_word():
    words = [f"word{number}" for number in range(40)]
    drawn = attention_map(AttentionMap(words, words, np.eye(40)), 40).plain
    assert max(map(cell_len, drawn.split("\n"))) <= 40
    assert all(drawn.split().count(word) == 2 for word in words)


def test_escape_bytes_in_a_map_are_spelled_out():
    drawn = attention_map(AttentionMap(["\x1b[2J"], ["[/"], np.ones((1, 1))), 80).plain
    assert drawn.split()[:2] == ["[/", "\\x1b[2J"]


def test_bars_are_in_proportion():
    bars = [Bar("a", 2.0), Bar("b", 1.0), Bar("c", None)]
    assert (
        bar_chart(bars, Canvas(17, ascii_only=True)).text.plain
        == "a ########## 2.00\nb ##### 1.00\nc  -"
    )


def test_an_arm_is_called_stalled_only_beside_arms_of_equal_length():
    def verdicts(steps):
        outcomes = [Outcome("cold", steps, 6.0, None, {}), Outcome("warm", 300, 3.0, None, {})]
        return ["stalled" in line for line in closing_table(outcomes, Canvas(80)).lines[1:]]

    assert verdicts(300) == [True, False]
    assert verdicts(20) == [False, False]
