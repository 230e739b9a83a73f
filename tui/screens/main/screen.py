"""The main screen: where the runs stand, their curves, and the REPL."""

import asyncio
from collections.abc import Sequence
from functools import partial, partialmethod
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from engine.analysis.live_model import split_direction, with_direction
from engine.errors import UserError
from engine.experiments import DEMO, start_demo
from engine.importers.cache import is_published
from engine.runs import Run
from engine.runs.metrics import PLOTS
from engine.runs.view import RunView
from engine.system import machine
from engine.system.paths import PRETRAINED
from tui.commands import COMMANDS, one_of
from tui.render.canvas import Canvas
from tui.render.curves import PlotOptions
from tui.render.entries import Entry, note
from tui.render.experiment import gradient_columns
from tui.render.figure import Figure, stacked
from tui.render.status import details, status_lines
from tui.screens.chooser import ModelChooser
from tui.screens.live import LiveScreen
from tui.screens.main.repl import Repl
from tui.screens.main.transcript import Transcript
from tui.services.run_monitor import RunMonitor
from tui.widgets.chart import Chart
from tui.widgets.figure_view import FigureView
from tui.widgets.key_bar import KeyBar
from tui.widgets.pane import Pane

_FRAME_ROWS = 4  # the REPL's border and prompt, and the footer
_SHORTEST_CHART = 4
_READABLE_CHART = 7
_LIVE = ("queued", "preparing", "training", "paused")
_RESUMABLE = ("paused", "stopped", "dead")


class MainScreen(LiveScreen[None]):
    AUTO_FOCUS = "Prompt"
    BINDINGS: ClassVar[list[BindingType]] = [
        command.binding(on_main_screen=True) for command in COMMANDS.values()
    ]

    def __init__(
        self,
        runs: Sequence[Run],
        model: str | None,
        chooser: ModelChooser,
        monitor: RunMonitor,
        options: PlotOptions,
    ) -> None:
        super().__init__(runs, monitor)
        self.model = model or (str(runs[-1].path) if runs else PRETRAINED)
        self.repl, self._chooser = Repl(chooser.models), chooser
        self._status, self._details = FigureView(id="status"), FigureView(id="details")
        self._charts = [Chart(plot, options) for plot in PLOTS]
        self._chart_row = Horizontal(*self._charts, id="charts")
        self._pinned = Pane("Pinned", "pinned")
        self._gradients = Pane("Gradient norm by layer", "gradients")
        self._key_bar = KeyBar()
        self._entry_rows = 1
        self._introduced: Run | None = None  # the last demo that was explained
        self._noted: dict[Run, str] = {}  # the corpus notes that have been shown
        self._device_notices: set[str] = {""}  # likewise

    @property
    def selected(self) -> Run | None:
        name = split_direction(self.model)[0]
        return next((run for run in self.runs if str(run.path) == name), None)

    def compose(self) -> ComposeResult:
        yield from (self._status, self._details, self._chart_row)
        yield Horizontal(self.repl, Vertical(self._pinned, self._gradients, id="side"), id="desk")
        yield self._key_bar

    def on_mount(self) -> None:
        self.set_class(not self.runs, "-no-runs")
        self.repl.transcript.greet(first_time=not self.runs)

    def open(self, runs: Sequence[Run], selected: Run | None = None) -> None:
        """Overlay these runs, and translate with one of them: by default, the last."""
        self.runs = list(runs)
        self.model = str((selected or runs[-1]).path)
        self.repl.transcript.shorten_greeting()
        self.reload()

    def holds(self, event: events.Key | events.Paste) -> bool:
        """Letters only go into the prompt, so they need not wait for the command before them."""
        return not (isinstance(event, events.Key) and event.is_printable) and super().holds(event)

    def tell(self, message: str, problem: bool = False) -> None:
        if self.is_active and self.maximized in (None, self.repl):
            self.repl.say(message, "error" if problem else "")
        else:
            super().tell(message, problem)

    def show(self) -> None:
        if self.selected and self.selected not in self.views:  # it has been deleted
            self.repl.say(f"{self.selected.name} is gone.")
            self.model = str(list(self.views)[-1].path) if self.views else PRETRAINED
        self.runs, views = list(self.views), list(self.views.values())
        chosen = self.views[self.selected] if self.selected else None
        self.set_class(not views, "-no-runs")
        self.repl.follow(self.model, chosen)
        live = any(view.status.live for view in views)
        self._key_bar.describe(COMMANDS["quit"].key, "Detach" if live else "Quit")
        self._introduce_demo()
        self._show_device_notices()
        self._show_corpus_notes()
        self._status.show(partial(status_lines, views, chosen) if views else _no_runs)
        if views:
            view = chosen or views[-1]
            training = any(each.status.state == "training" for each in views)
            here = not view.run.is_elsewhere()  # or this machine's load would pass for its own
            load = machine.load(view.status.gpu_uuid) if training and here else None
            self._details.show(partial(details, view, load))
            self._pinned.show(partial(_pinned, view))
            self._gradients.show(partial(_gradients, view, views.index(view)))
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
        self.open(await asyncio.to_thread(start_demo, None, self.monitor.runs_dir))

    def do_model(self, argument: str) -> None:
        if model := argument or self._next_model():
            self._chooser.open([model], self._use)
        else:
            self.do_open("")

    def _next_model(self) -> str | None:
        """Goes round the open runs, the other models of this sitting, and the bundled one."""
        opened, name = self._chooser.opened, split_direction(self.model)[0]
        others = (each for each in opened if is_published(each) or Path(each).is_file())
        ring = [PRETRAINED, *others, *(str(run.path) for run in self.runs)]
        following = ring[ring.index(name) - 1 if name in ring else -1]
        return None if following == name else opened.get(following, following)

    def do_open(self, _: str) -> None:
        self._chooser.choose("Which model?", self.model, self._use)

    def do_langs(self, argument: str) -> None:
        if argument:
            self.do_model(with_direction(self.model, argument))
        else:
            self.repl.prompt.value = "/langs "
            self.repl.prompt.focus().action_end()

    async def _use(self, model: str) -> None:
        self.model, run = model, Run(Path(split_direction(model)[0]))
        if run.path.is_absolute() and run.manifest_file.is_file():
            self.runs = list(dict.fromkeys([*self.runs, run]))
        self.views = await asyncio.to_thread(self.read, self.runs)
        self.show()
        if self.repl.last_line:
            self.repl.ask(self.repl.last_line)

    def _control(self, verb: str, argument: str) -> None:
        if argument == "all":
            states = _RESUMABLE if verb == "resume" else _LIVE
            held = [run for run in self.runs if verb == "resume" and run.request() == "pause"]
            runs = [run for run in self.runs if run.status().state in states or run in held]
            argument = ""
            if not runs:
                raise UserError(f"There is nothing to {verb}.")
        elif argument and verb != "resume":
            raise UserError(f"/{verb} takes only `all`. Choose a run with /model or /runs.")
        elif self.selected is None:
            raise UserError(f"There is no run selected to {verb}. Choose one with /model or /runs.")
        else:
            runs = [self.selected]
        self.control(verb, runs, argument)

    do_pause = partialmethod(_control, "pause")
    do_resume = partialmethod(_control, "resume")
    do_stop = partialmethod(_control, "stop")
    do_delete = partialmethod(_control, "delete")

    def _introduce_demo(self) -> None:
        view = self.views[self.runs[0]] if self.runs else None
        is_new = view and view.status.live and view.pins and view.run != self._introduced
        if view and is_new and DEMO.runs_with(view.run) == self.runs:
            self._introduced = view.run
            self.repl.transcript.introduce_demo(view.pins[0])

    def _show_device_notices(self) -> None:
        for status in (view.status for view in self.views.values()):
            if status.live and status.device_notice not in self._device_notices:
                self._device_notices.add(status.device_notice)
                self.repl.say(status.device_notice, "warning")

    def _show_corpus_notes(self) -> None:
        """Once for each run, as soon as it has read its corpus. Runs on one corpus share them."""
        for run, view in self.views.items():
            if view.corpus and view.corpus.notes and run not in self._noted:
                notes = "\n".join([f"Corpus {view.corpus.name}:", *view.corpus.notes])
                if notes not in map(self._noted.get, self.views):
                    self.repl.say(notes, "warning")
                self._noted[run] = notes

    def _share_rows(self) -> None:
        """Shrink the plots, and then hide the details, until the newest translation fits.

        The curves of a live run or a demo stay, and a translation that is too long scrolls instead.
        """
        width, height = self.size
        status, extra = (len(each.draw(width - 2).lines) for each in (self._status, self._details))
        spare = height - _FRAME_ROWS - status - max(self._entry_rows, 2)
        preferred = max(_SHORTEST_CHART, height * 2 // 5)
        with_details = spare - extra >= min(preferred, _READABLE_CHART)
        rows = min(spare - extra * with_details, preferred)
        watched = any(view.status.live or view.synthetic for view in self.views.values())
        if watched and rows <= _SHORTEST_CHART and preferred >= _READABLE_CHART:
            rows = _READABLE_CHART
        self._details.set_class(not with_details, "-squeezed")
        self._chart_row.set_class(rows < _SHORTEST_CHART, "-squeezed")
        self._chart_row.styles.height = max(rows, _SHORTEST_CHART)


def _gradients(view: RunView, index: int, canvas: Canvas) -> Figure:
    """Each layer's gradient norm at the first step, and at the latest that recorded them."""
    records = view.history.gradients
    columns = [
        (f"step {record.step}", record.layer_grad_norms or {}, canvas.series(index))
        for record in (records[:1] + records[1:][-1:])
    ]
    return gradient_columns(columns, canvas)


def _pinned(view: RunView, canvas: Canvas) -> Figure:
    if not view.pins:
        hint = "/pin keeps the last sentence here, retranslated at each evaluation."
        return note(hint, "", canvas)
    latest = {record.source: record for record in view.history.pinned}
    entries = [
        Entry(source, latest[source].translation, f"step {latest[source].step}")
        if source in latest
        else Entry(source, notices=["Translated at the next evaluation."])
        for source in view.pins
    ]
    return stacked(entry.draw(canvas) for entry in entries)


def _no_runs(canvas: Canvas) -> Text:
    key = COMMANDS["demo"].key_name, f"bold {canvas.tone('primary')}"
    return Text.assemble(("No run is open. ", "dim"), key, (" starts training.", "dim"))
