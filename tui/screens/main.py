"""The main screen: where the runs stand, their curves, and the REPL."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from engine.errors import UserError
from engine.experiments import start_demo
from engine.runs import Run
from engine.runs.registry import find_model
from engine.system import machine
from engine.system.paths import PRETRAINED
from tui.commands import COMMANDS, one_of
from tui.controls import control
from tui.render.canvas import Canvas
from tui.render.status import details, status_lines
from tui.screens.live import LiveScreen
from tui.widgets.charts import Chart, ScrollingPane, gradients, pinned_sentences
from tui.widgets.figure import Figure, workbench
from tui.widgets.key_bar import KeyBar
from tui.widgets.repl import Repl
from tui.widgets.transcript import Transcript

_FRAME_ROWS = 4  # the REPL's border and prompt, and the footer
_SHORTEST_CHART = 4
_LIVE = ("preparing", "training", "paused")
_RESUMABLE = ("paused", "stopped", "dead")


class MainScreen(LiveScreen):
    AUTO_FOCUS = "Prompt"
    BINDINGS: ClassVar[list[BindingType]] = [
        command.binding(on_main_screen=True) for command in COMMANDS.values()
    ]

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        self.model = str(runs[-1].path) if runs else PRETRAINED
        self.repl = Repl()
        self._status, self._details = Figure(id="status"), Figure(id="details")
        self._charts = Chart("loss"), Chart("bleu"), Chart("rate")
        self._chart_row = Horizontal(*self._charts, id="charts")
        self._pinned = ScrollingPane("Pinned", "pinned")
        self._gradients = ScrollingPane("Gradient norm by layer", "gradients")
        self._entry_rows = 1

    @property
    def selected(self) -> Run | None:
        return next((run for run in self.runs if str(run.path) == self.model), None)

    def compose(self) -> ComposeResult:
        yield from (self._status, self._details, self._chart_row)
        yield Horizontal(self.repl, Vertical(self._pinned, self._gradients, id="side"), id="desk")
        yield KeyBar()

    def on_mount(self) -> None:
        self.set_class(not self.runs, "-no-runs")
        self.repl.transcript.greet(first_time=not self.runs)

    def open(self, runs: Sequence[Run], selected: Run | None = None) -> None:
        """Overlay these runs, and translate with one of them: by default, the last."""
        self.runs = list(runs)
        self.model = str((selected or runs[-1]).path)
        self.repl.transcript.shorten_greeting()
        self.look_again()

    def show(self) -> None:
        if self.selected and self.selected not in self.views:  # it has been deleted
            self.repl.say(f"{self.selected.name} is gone.")
            self.model = str(list(self.views)[-1].path) if self.views else PRETRAINED
        self.runs, views = list(self.views), list(self.views.values())
        chosen = self.views[self.selected] if self.selected else None
        self.set_class(not views, "-no-runs")
        self.repl.follow(self.model, chosen)
        self._status.show(partial(status_lines, views, chosen) if views else _no_runs)
        if views:
            view = chosen or views[-1]
            training = any(each.status.state == "training" for each in views)
            load = machine.load(view.status.gpu_uuid) if training else None
            self._details.show(partial(details, view, load))
            self._pinned.show(partial(pinned_sentences, view))
            self._gradients.show(partial(gradients, view, views.index(view)))
            for chart in self._charts:
                chart.follow(views)
        self._share_rows()

    def on_transcript_grew(self, event: Transcript.Grew) -> None:
        self._entry_rows = event.rows
        self._share_rows()

    def on_resize(self, event: events.Resize) -> None:
        self.call_after_refresh(self.repl.transcript.reveal)

    def on_key(self, event: events.Key) -> None:
        """Letters are for typing sentences, whichever pane has the focus."""
        if event.is_printable and event.character:
            if self.maximized is not self.repl:
                self.minimize()
            self.set_focus(self.repl.prompt)
            self.repl.prompt.insert_text_at_cursor(event.character)

    def zoom(self, argument: str) -> None:
        panes = {pane.id or "": pane for pane in self.query(".pane")}
        pane = panes[one_of(argument, list(panes), "zoom")]
        self.maximize(pane, container=False)
        self.set_focus(self.repl.prompt if pane is self.repl else pane)

    def minimize(self) -> None:
        super().minimize()
        self.set_focus(self.repl.prompt)

    def do_gradients(self, _: str) -> None:
        if not self.runs:
            raise UserError("Gradients belong to a run. Start one with /demo or /new.")
        if self.maximized is self._gradients:
            self.minimize()
        else:
            self.zoom("gradients")

    async def do_demo(self, _: str) -> None:
        self.open(await asyncio.to_thread(start_demo, None, workbench(self).runs_dir))

    async def do_model(self, argument: str) -> None:
        if argument:
            found = await asyncio.to_thread(find_model, argument, workbench(self).runs_dir)
            if isinstance(found, Run):
                self.runs = list(dict.fromkeys([*self.runs, found]))
            path = found.path if isinstance(found, Run) else found
            self.model = PRETRAINED if argument == PRETRAINED else str(path)
        elif self.runs:
            ring = [PRETRAINED, *(str(run.path) for run in self.runs)]
            self.model = ring[ring.index(self.model) - 1 if self.model in ring else -1]
        else:
            raise UserError("No run is open. Name a model, as in /model NAME, or see /runs.")
        self.views = await asyncio.to_thread(self.read, self.runs)
        self.show()
        if self.repl.last_line:
            self.repl.ask(self.repl.last_line)

    async def do_pause(self, argument: str) -> None:
        await self._control("pause", argument)

    async def do_resume(self, argument: str) -> None:
        await self._control("resume", argument)

    async def do_stop(self, argument: str) -> None:
        await self._control("stop", argument)

    async def do_delete(self, _: str) -> None:
        await self._control("delete", "")

    async def _control(self, verb: str, argument: str) -> None:
        if argument == "all":
            states = _RESUMABLE if verb == "resume" else _LIVE
            runs, argument = [run for run in self.runs if run.status().state in states], ""
            if not runs:
                raise UserError(f"There is nothing to {verb}.")
        elif argument and verb != "resume":
            raise UserError(f"/{verb} takes only `all`. Choose a run with /model or /runs.")
        elif self.selected is None:
            raise UserError(f"There is no run selected to {verb}. Choose one with /model or /runs.")
        else:
            runs = [self.selected]
        for run in runs:
            await control(self.app, verb, run, argument)
        self.look_again()

    def _share_rows(self) -> None:
        """The newest translation has first call on the screen's rows: the plots shrink for it."""
        width, height = self.size
        status, extra = (figure.rows(width - 2) for figure in (self._status, self._details))
        spare = height - _FRAME_ROWS - status - max(self._entry_rows, 2)
        preferred = max(_SHORTEST_CHART, height * 2 // 5)
        with_details = spare - extra >= min(preferred, 7)
        rows = min(spare - extra * with_details, preferred)
        self._details.set_class(not with_details, "-squeezed")
        self._chart_row.set_class(rows < _SHORTEST_CHART, "-squeezed")
        self._chart_row.styles.height = max(rows, _SHORTEST_CHART)


def _no_runs(canvas: Canvas) -> Text:
    key = COMMANDS["demo"].key_name, f"bold {canvas.tone('primary')}"
    return Text.assemble(("No run is open. ", "dim"), key, (" starts training.", "dim"))
