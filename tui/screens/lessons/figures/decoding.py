"""Lessons 5 and 6: the decoder as it is trained, and as it translates."""

import math
from dataclasses import replace
from typing import cast

from rich.text import Text

from engine.decoding.results import DEFAULT_BEAM
from engine.decoding.search import Hypothesis, beam_search
from engine.decoding.translator import Translator
from engine.text.special_tokens import END
from tui.safe_text import printable
from tui.screens.explorer.big_map import big_map
from tui.screens.explorer.figure import (
    CHOSEN,
    Canvas,
    Figure,
    beside,
    label,
    padded,
    stacked,
    widest,
)
from tui.screens.explorer.question import Study
from tui.screens.explorer.rivals import percent
from tui.screens.explorer.view import View
from tui.screens.lessons.painter import Painter

_STEPS_TRACED = 24  # each is a search of its own


def _turned(study: Study, kind: str, first: int) -> View:
    """The maps of one kind, in a ring that starts at a layer's mean."""
    places = [p for layer in study.layers() if layer.kind == kind for p in study.maps(layer)]
    return View(study, places[first % len(places)], subwords=True)


def masks(_translator: Translator, study: Study, turn: int) -> Painter:
    start, xray = _turned(study, "decoder", turn), study.xray
    answers = [label(token, 12) for token in xray.target.tokens]
    losses = [-float(xray.log_probs[i, token]) for i, token in enumerate(xray.sentence.target_ids)]
    margin = widest(["must say", *answers])
    hiding = (
        "Sentence-wide layers have no mask: later slots are zeroed, a pass for each row."
        if study.config.model.slots
        else "Each row is fed one token, and x marks what the mask hides from it."
    )

    def paint(stop: int, canvas: Canvas) -> Figure:
        mean = sum(losses) / len(losses)
        below = [*canvas.lines(hiding, "dim"), Text(f"Mean loss {mean:.3f}", "bold")]
        room = canvas.sized(canvas.width - margin - 16, canvas.height - len(below))
        drawn = big_map(start.at_strongest(stop), room)
        column = [Text()] * len(drawn.lines)
        regions = {cast("tuple[int, int]", spot)[0]: at for spot, at in drawn.spots.items()}
        column[min(at.y for at in regions.values()) - 1] = Text(
            f"{'must say':{margin}}     p  loss", "dim"
        )
        for row, at in regions.items():
            chance = percent(math.exp(-losses[row]))
            column[at.y + (at.height - 1) // 2] = Text(
                f"{padded(answers[row], margin)} {chance:>5} {abs(losses[row]):5.2f}",
                CHOSEN if row == stop else "",
            )
        return replace(stacked(beside([drawn, Figure(column)]), below), title=drawn.title)

    return Painter(paint, len(answers), "Left, Right: token   [ ]: head")


def beam(translator: Translator, study: Study, turn: int) -> Painter:
    first = study.aligned.layer * len(study.maps(study.aligned._replace(head=None)))
    start = _turned(study, "cross", first + turn)
    beams: list[list[Hypothesis]] = []  # after each step: the search itself, stopped early
    for length in range(1, min(_STEPS_TRACED, study.config.data.max_length) + 1):
        source = study.usual.source_ids
        beams += beam_search(translator.model, [source], DEFAULT_BEAM, length, n_best=True)
        if beams[-1][0].ids[-1] == END:
            break
    target = translator.tokenizer.target
    spelled = [
        [
            (score, target.decode(ids) + " </s>" * (ids[-1] == END), _leads_to(ids, beams[-1][0]))
            for ids, score in hypotheses
        ]
        for hypotheses in beams
    ]

    def listing(step: int, canvas: Canvas) -> list[Text]:
        lines = [Text(f"The beam after {step + 1} token{'s' * (step > 0)}", "bold")]
        for score, text, wins in spelled[step]:
            text, room = printable(text), max(4, canvas.width - 8)
            tail = text if len(text) <= room else "~" + text[1 - room :]
            line = (f"{score:5.2f} ", canvas.series(0)), "* " if wins else "  ", tail
            lines.append(Text.assemble(*line))
        return lines

    def paint(stop: int, canvas: Canvas) -> Figure:
        step, view = min(stop, len(beams) - 1), start.at_strongest(stop)
        half = canvas.sized(canvas.width * 4 // 9)
        count = max(1, (canvas.height - 1) // (DEFAULT_BEAM + 2))
        shown = [listing(i, half) for i in range(max(0, step + 1 - count), step + 1)]
        ending = "* leads to the winner" if beams[-1][0].ids[-1] == END else "* leads to the best"
        steps = stacked(*shown, [Text(ending, "dim")], gap=1)
        drawn = big_map(view, canvas.sized(canvas.width - half.width - 2))
        return replace(beside([drawn, Figure([]), steps], gap=1), title=drawn.title)

    return Painter(paint, max(len(beams), len(start.map.rows)), "Left, Right: step   [ ]: head")


def _leads_to(ids: list[int], winner: Hypothesis) -> bool:
    return winner.ids[: len(ids)] == ids
