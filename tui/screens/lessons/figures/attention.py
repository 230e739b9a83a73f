"""Attention three ways: small enough to do by hand, as lines, and with the model's own numbers."""

import numpy as np
from rich.text import Text

from engine.analysis.map_view import MapView
from engine.analysis.probes import probabilities
from engine.analysis.questions import Analysis, MapId
from engine.decoding.translator import Translator
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Figure, label, stacked
from tui.screens.explorer.lines import word_lines
from tui.screens.explorer.worked_cell import worked_cell
from tui.screens.lessons.figures import LessonFigure, with_finding

# Made up, so that the products are whole and the square root of d_k is 2.
WORDS = "the", "red", "book"
QUERIES = np.array([[0, 0, 1, 1], [1, 0, 2, 0], [0, 2, 0, 2]], np.float32)
KEYS = np.array([[0, 1, 0, 0], [0, 1, 1, 1], [2, 0, 1, 0]], np.float32)
VALUES = np.array([[1, 0], [0, 2], [3, 1]], np.float32)


def measure(translator: Translator, analysis: Analysis, variant: int) -> LessonFigure:
    places = [MapId(*head) for layer in analysis.layers() for head in analysis.heads(layer)]

    def reach(place: MapId) -> float:
        """How sharply it looks at tokens other than the one that asks and the end mark."""
        weights = analysis.layer(place).weights[place.head]
        return float((weights * (1 - np.eye(len(weights))))[:, :-1].max(axis=1, initial=0).mean())

    sharpest = places.index(max((each for each in places if each.kind == "encoder"), key=reach))
    start = MapView(analysis, places[(sharpest + variant) % len(places)], subwords=True)

    def lines(cursor: int, canvas: Canvas) -> Figure:
        view = start.at_strongest(cursor)
        row, column = label(view.map.rows[view.row]), label(view.map.columns[view.column])
        asking = f"to write {row} it" if view.place.kind == "cross" else row
        weight = view.map.weights[view.row, view.column]
        finding = f'In this head, {asking} takes {weight:.0%} of its mix from "{column}".'
        return with_finding(lambda room: word_lines(view, room), finding, canvas)

    def worked(cursor: int, canvas: Canvas) -> Figure:
        return worked_cell(start.at_strongest(cursor), canvas)

    caption, first = "Left, Right: token   [ ]: head", len(translator.tokenizer.source_prefix)
    positions = max(len(WORDS), len(start.map.rows))
    return LessonFigure(
        lambda at, canvas: by_hand(at - first, canvas),
        positions,
        caption,
        first + 1,
        [lines, worked],
    )


def by_hand(cursor: int, canvas: Canvas) -> Figure:
    asking = cursor % len(WORDS)
    query, name = QUERIES[asking], WORDS[asking]
    products = KEYS @ query
    scaled = products / len(query) ** 0.5
    weights = probabilities(scaled)

    given = [Text("      query    key      value", "dim")]
    for i, word in enumerate(WORDS):
        q, k, v = (" ".join(f"{n:.0f}" for n in each[i]) for each in (QUERIES, KEYS, VALUES))
        given.append(
            Text.assemble((f"{word:6}", "bold"), (q, CHOSEN * (i == asking)), f"  {k}  {v}")
        )
    heading = f"{'':6}{f'query of {name} * key':25}  / sqrt(4)    exp  weight  weight * value"
    working = [Text(heading, "dim")]
    for word, key, product, score, weight, value in zip(
        WORDS, KEYS, products, scaled, weights, VALUES, strict=True
    ):
        terms = " + ".join(f"{q:.0f}*{k:.0f}" for q, k in zip(query, key, strict=True))
        numbers = f"{terms} = {product:.0f}  {score:9.1f}  {np.exp(score):5.2f}  "
        share = f"{weight:6.2f}", f"bold {canvas.series(1)}"
        working.append(Text.assemble((f"{word:6}", "bold"), numbers, share, _pair(weight * value)))
    sums = f"{'sum':44}{np.exp(scaled).sum():5.2f}  {weights.sum():6.2f}{_pair(weights @ VALUES)}"
    figure = stacked(given, [*working, Text(sums, "bold")], gap=1)
    figure.title = "By hand: three tokens, with made-up numbers"
    best = int(products.argmax())
    most = f"{weights[best]:.0%}"
    finding = f'The query of "{name}" best matches the key of "{WORDS[best]}", which gets {most}.'
    return with_finding(lambda _: figure, finding, canvas)


def _pair(vector: np.ndarray) -> str:
    return "  " + " ".join(f"{number:.2f}" for number in vector)
