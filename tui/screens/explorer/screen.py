"""The attention explorer: every map of one sentence, and what happens if something is changed."""

from dataclasses import replace
from functools import partial
from typing import ClassVar, cast

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from engine.analysis.live_model import short_name
from engine.analysis.map_view import MapView
from engine.analysis.questions import Analysis, MapId, Question, analyse
from engine.errors import UserError
from engine.system.paths import PRETRAINED
from tui.render.entries import note
from tui.render.figure import Drawing, Figure, beside
from tui.screens.chooser import ModelChooser
from tui.screens.explorer.alternatives import beam_list, runners_up, word_table
from tui.screens.explorer.big_map import big_map, captioned_map, describe_cell, saved_map
from tui.screens.explorer.lines import word_lines
from tui.screens.explorer.overview import overview
from tui.screens.explorer.worked_cell import worked_cell
from tui.screens.sentence import SentenceScreen, model_line
from tui.widgets.pane import Pane

_TABS = {
    "heads": ("Heads", "See every layer and head"),
    "map": ("Map", "See the chosen map"),
    "cell": ("Cell", "Work the chosen cell through"),
    "words": ("Words", "See each word's runners-up, and the beam"),
    "other": ("Compare", "Compare with another model"),
    "lines": ("Lines", "See the chosen map as lines between words"),
}
_TITLES = {
    "heads": "Every layer and head",
    "map": "Map",
    "cell": "The cell, worked through",
    "words": "Words: Enter on a runner-up decodes on from it",
    "beam": "The beam's best: Enter studies one",
    "other": "Another model",
    "lines": "Lines",
}


class ExplorerScreen(SentenceScreen):
    PANES = ("heads", "map", "cell", "words", "beam", "lines")
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(str(number), f"show('{pane}')", purpose, show=False)
            for number, (pane, (_, purpose)) in enumerate(_TABS.items(), 1)
        ),
        Binding("enter", "open", "Open the chosen map, cell, runner-up or translation", show=False),
        Binding("left_square_bracket", "next_map(-1)", "Previous head", show=False),
        Binding("right_square_bracket", "next_map(1)", "Next head"),
        Binding("space", "switch", "Off/on", tooltip="Switch the head off or on"),
        Binding("0", "reset", "Reset", tooltip="All heads on, and the model's own translation"),
        Binding("minus", "subwords", "Subwords", tooltip="Subwords, or whole words"),
    ]

    def __init__(self, model: str, line: str, chooser: ModelChooser) -> None:
        tabs = {f"show('{pane}')": f"{i} {_TABS[pane][0]}" for i, pane in enumerate(_TABS, 1)}
        super().__init__(model, Question.parse(line), tabs, chooser)
        self.panes = {name: Pane(title, name, has_cursor=True) for name, title in _TITLES.items()}
        self.view: MapView | None = None
        self.other_model: str | None = None
        self.other: Analysis | str = ""  # the other model's answer, or why there is none
        self._word, self._rank = (0, 0), 0  # the cursors among the words and in the beam

    def compose_panes(self) -> ComposeResult:
        yield from (self.panes[name] for name in ("heads", "map", "lines", "other", "cell"))
        yield Container(self.panes["words"], self.panes["beam"], id="choices")

    @property
    def comparing(self) -> bool:
        return self.pane == "other"

    def models_shown(self) -> list[str]:
        return [self.model, *([self.other_model] if self.comparing and self.other_model else [])]

    async def consult(self) -> Analysis:
        question = self.question
        analysis = await self.compute(self.model, partial(analyse, question=question))
        if self.comparing and self.other_model:
            untouched = Question(question.text, question.target)
            try:
                self.other = await self.compute(
                    self.other_model, partial(analyse, question=untouched)
                )
            except UserError as error:
                self.other = str(error)
        view = MapView(analysis, analysis.aligned)
        if old := self.view:
            view = old.changed(analysis, analysis.counterpart(old.place, old.analysis))
        if old is None or question.text != old.analysis.question.text:
            view, self._word, self._rank = view.at_strongest(0), (0, 0), 0
        self.select(view)
        return analysis

    def show_instead(self, drawing: Drawing) -> None:
        self.view = None
        for pane in self.panes.values():
            pane.show(drawing)

    def figure_will_change(self, key: str) -> bool:
        """Switching a head off keeps the grid of maps, so the cursor may move on meanwhile."""
        if self.view is None or self.pane != "heads" or key in ("ctrl+s", "alt+c"):
            return True
        return replace(self.view.analysis.question, off=self.question.off) != self.question

    def select(self, view: MapView) -> None:
        """Move to this map and cell, and redraw the panes that it changes."""
        old, self.view = self.view, view
        panes, analysis = self.panes, view.analysis
        fresh = old is None or (old.analysis, old.subwords) != (analysis, view.subwords)
        if fresh or (old and old.place != view.place):
            panes["heads"].show(partial(overview, view))
        if fresh:
            self._show_choices(view)
        panes["cell"].show(partial(worked_cell, view))
        panes["lines"].show(partial(word_lines, view))
        if self.comparing:
            self._show_both(view)
        else:
            panes["map"].show(partial(big_map, view))

    def _compared(self, view: MapView) -> list[tuple[str, MapView]]:
        """This model's view, and the other's counterpart of it if that model has answered."""
        if isinstance(other := self.other, str) or self.other_model is None:
            return [(self.model, view)]
        theirs = view.changed(other, other.counterpart(view.place, view.analysis))
        return [(self.model, view), (self.other_model, theirs)]

    def _show_both(self, view: MapView) -> None:
        shown = self._compared(view)
        rows = max(len(each.map.rows) for _, each in shown)
        for name, (model, each) in zip(("map", "other"), shown, strict=False):
            notices = [n for n in each.analysis.notices if n not in view.analysis.notices]
            title = model_line(model, each.analysis)
            self.panes[name].show(partial(captioned_map, each, title, notices, rows))
        if isinstance(reason := self.other, str):
            self.panes["other"].show(partial(note, reason, ""))

    def _show_choices(self, view: MapView) -> None:
        analysis = view.analysis
        row = min(self._word[0], len(view.groups(analysis.xray.target)) - 1)
        self._word, self._rank = (row, self._word[1]), min(self._rank, len(analysis.beam) - 1)
        self.panes["words"].show(partial(word_table, view, self._word))
        self.panes["beam"].show(
            partial(beam_list, analysis.beam, analysis.xray.sentence, self._rank)
        )

    # Moving about

    def set_pane(self, pane: str) -> None:
        was_comparing = self.comparing
        super().set_pane(pane)
        self.heading.select(f"show('{'words' if pane == 'beam' else pane}')")
        if self.comparing == was_comparing:
            return
        if self.comparing:
            others = (model for model in self.chooser.listed() if model != self.model)
            self._compare_with(self.other_model or next(others, PRETRAINED))
        elif self.view:
            self.select(self.view)

    def on_descendant_focus(self) -> None:
        if self.comparing and self.focused is self.panes["map"]:  # the two maps share a cursor
            self.set_focus(self.panes["other"])

    @on(Pane.Moved)
    def _moved(self, event: Pane.Moved) -> None:
        if (view := self.view) is None:
            return
        match event.pane.id:
            case "map" | "other":
                self.select(view.at(view.row + event.down, view.column + event.right))
            case "lines" if event.down:
                self.select(view.at_strongest(view.row + event.down))
            case "lines":
                self.select(view.at(view.row, view.column + event.right))
            case "cell":  # its table has a line for each of the map's columns
                self.select(view.at(view.row + event.right, view.column + event.down))
            case _:
                self._choose(view, event.pane, event.pane.figure.neighbour(event.right, event.down))

    @on(Pane.Pointed)
    def _pointed(self, event: Pane.Pointed) -> None:
        pane, spot = event.pane, event.spot
        if self.view is None or spot is None:
            pane.set_caption()
        elif event.clicked:
            self._choose(self.view, pane, spot)
            if pane.id not in ("map", "lines"):
                self._open(self.view, pane.id)
        elif pane.id == "map":
            pane.set_caption(describe_cell(self.view.at(*cast("tuple[int, int]", spot))))

    def _choose(self, view: MapView, pane: Pane, spot: object) -> None:
        match pane.id, spot:
            case "heads", MapId() as place:
                self.select(view.changed(place=place).at_strongest(view.row))
            case "map" | "other" | "lines", (int(row), int(column)):
                self.select(view.at(row, column))
            case "words", (int(row), int(place)):
                self._word = row, place
                self._show_choices(view)
            case "beam", int(rank):
                self._rank = rank
                self._show_choices(view)

    def action_next_map(self, step: int) -> None:
        if view := self.view:
            places = view.analysis.all_maps()
            self._choose(
                view, self.panes["heads"], places[(places.index(view.place) + step) % len(places)]
            )

    def action_subwords(self) -> None:
        if self.view:
            self.select(self.view.toggled_subwords())

    def action_open(self) -> None:
        if self.view:
            self._open(self.view, self.pane)

    def _open(self, view: MapView, pane: str | None) -> None:
        """Enter: open the chosen map, work through the chosen cell, or steer the translation."""
        asked = view.analysis.question
        if pane in ("heads", "map", "lines"):
            self.action_show("map" if pane == "heads" else "cell")
        elif pane == "beam":
            self._steer(replace(asked, rank=self._rank))
        elif pane == "words":
            row, place = cast("tuple[int, int]", self.panes["words"].figure.chosen)
            if place:
                position, choices = runners_up(view, row)
                prefix = (*view.analysis.xray.sentence.target_ids[:position], choices[place - 1].id)
                self._word, self._rank = (row, 0), 0
                self._steer(replace(asked, prefix=prefix, rank=None))

    # What if

    def _steer(self, question: Question) -> None:
        """Steering applies to the model's translation, so the user's own is dropped."""
        self.heading.write(question.text)
        self.ask(replace(question, target=None))

    def action_switch(self) -> None:
        if view := self.view:
            heads, off = frozenset(view.analysis.heads(view.place)), self.question.off
            self.ask(replace(self.question, off=off - heads if heads <= off else off | heads))

    def action_reset(self) -> None:
        self._steer(Question(self.question.text))

    # Two models

    def action_choose_model(self) -> None:
        if self.comparing:
            prompt = f"Compare {short_name(self.model)} with what?"
            self.chooser.choose(prompt, self.model, self._compare_with)
        else:
            super().action_choose_model()

    def _compare_with(self, model: str) -> None:
        self.other_model, self.other = model, f"Loading {short_name(model)}..."
        if self.view:
            self.select(self.view)
        self.ask(self.question)

    def figure_to_save(self, colourless: bool) -> tuple[str, Figure] | None:
        if (view := self.view) is None:
            return None
        pane = self.panes[self.pane]
        if self.pane not in ("map", "other"):
            return self.pane, pane.titled(colourless)
        shown = self._compared(view) if self.comparing else [(self.model, view)]
        canvas = pane.canvas(pane.size.width)._replace(colourless=colourless)
        maps = [saved_map(v, model_line(model, v.analysis), canvas) for model, v in shown]
        return view.place.name, beside(*maps, gap=4)
