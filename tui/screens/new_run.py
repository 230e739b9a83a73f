"""The form that starts a run or a sweep, beside a report on the corpus that it names."""

import asyncio
import glob
import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.suggester import Suggester
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Button, Input, Label, Select, Static
from textual.worker import Worker, get_current_worker

from engine.config.parsing import from_assignments, merged
from engine.config.presets import PRESET_NAMES, with_preset
from engine.config.schema import Settings
from engine.corpus import load_corpus
from engine.corpus.downloads import DOWNLOADS
from engine.corpus.loading import DEMO, OFFERED
from engine.errors import UserError
from engine.progress import with_time_left
from engine.runs import Run, create_run, delete, launch, sweep_control
from engine.runs.grid import grid, parse_varied
from engine.runs.sweeps import Sweep
from tui.render.canvas import Canvas
from tui.render.corpus_report import corpus_report
from tui.render.entries import note
from tui.safe_text import printable_lines
from tui.screens.base import BACKGROUND
from tui.screens.chooser import ModelChooser
from tui.screens.dialogs import Dialog
from tui.widgets.figure_view import set_titles
from tui.widgets.pane import Pane

_ARCHITECTURES = (("PreLN", "preln"), ("FG (post-norm)", "fg"), ("Both, side by side", "fg preln"))
_READING = f"{BACKGROUND} reading"
_TYPING_PAUSE = 0.5  # seconds before a half-typed name is looked for
_generated = cache(load_corpus)  # for the demo, which is slow to make and never changes

_CorpusKey = tuple[Any, ...]


class _Cancelled(Exception):
    """Nobody is waiting for this corpus any more."""


class _CorpusSuggester(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        pattern = glob.escape(typed := os.path.expanduser(value)) + "*"  # noqa: PTH111
        paths = [value + path[len(typed) :] for path in sorted(glob.glob(pattern))]  # noqa: PTH207
        return next((name for name in (*OFFERED, *paths) if name.startswith(value)), None)


class NewRunScreen(Dialog[Run | Sweep]):
    AUTO_FOCUS = "#data"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Cancel"),
        Binding("down", "app.focus_next", "Next field"),
        Binding("up", "app.focus_previous", "Previous field"),
    ]

    def __init__(self, runs_dir: Path, chooser: ModelChooser) -> None:
        super().__init__()
        self._runs_dir, self._chooser = runs_dir, chooser
        self._report, self._error = Pane("", "report"), Static(id="error", markup=False)
        self._reported: _CorpusKey = ()  # what the report is, or soon will be, about
        self._unreadable: set[_CorpusKey] = set()
        self._pause: Timer | None = None
        self._starting: Worker[None] | None = None

    def compose(self) -> ComposeResult:
        data = _text("data", "demo, tatoeba, multi30k, or a path", "demo")
        data.suggester = _CorpusSuggester(use_cache=False, case_sensitive=True)
        units = [(unit, unit) for unit in ("minutes", "epochs", "steps")]
        with Vertical(id="new-run", classes="pane dialog") as frame:
            set_titles(frame, "New run", "Tab next field · Enter start · Esc cancel")
            with VerticalScroll(id="form", can_focus=False):
                yield _row("Corpus", data)
                yield _row("Languages", _text("langs", "as found, or such as en-es"))
                yield _row("Architecture", _choice("arch", _ARCHITECTURES))
                yield _row("Preset", _choice("preset", [(name, name) for name in PRESET_NAMES]))
                yield _row("Budget", _text("budget", "default", "2"), _choice("unit", units))
                yield _row("Name", _text("name", "the next free one"))
                yield _row("Start from", _text("init", "nothing, a run, or hf:OWNER/NAME"))
                yield _row("Settings", _text("set", "such as seed=2 encoding=cp1252"))
                yield _row("Vary", _text("vary", "for a sweep, such as lr=1e-3,3e-3 seed=1,2"))
                yield self._error
                with Horizontal(classes="buttons"):
                    yield Button("Start", "primary", id="start", compact=True)
                    yield Button("Cancel", id="cancel", compact=True)
            yield self._report

    def on_mount(self) -> None:
        self.call_after_refresh(self._inspect, may_download=False)

    def on_input_changed(self) -> None:
        self.query_one("#arch").visible = not self._value("init")  # that model has its own
        if self._pause:
            self._pause.stop()
        if self._error.content:
            self._error.update("")
        self._pause = self.set_timer(_TYPING_PAUSE, partial(self._inspect, may_download=False))

    def on_input_blurred(self) -> None:
        self._inspect(may_download=True)

    def on_input_submitted(self) -> None:
        with self.reporting():
            if init := self._settings().get("init"):
                self._chooser.obtain([init], lambda _: self._start_once())
            else:
                self._start_once()

    def _start_once(self) -> None:
        if self._starting is None or self._starting.is_finished:  # a double click starts one run
            self._starting = self._start()

    def tell(self, message: str, problem: bool = False) -> None:
        self._error.update(printable_lines(message))
        self._error.scroll_visible(animate=False)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "start":
            self.on_input_submitted()
        else:
            self.dismiss()

    def on_select_changed(self, event: Select.Changed) -> None:
        """A preset that reproduces someone's system brings its own architecture and budget."""
        own = with_preset({"preset": event.value}) if event.select.id == "preset" else {}
        if "arch" in own:
            self.query_one("#arch", Select).value = own["arch"]
        if "epochs" in own:
            self.query_one("#unit", Select).value = "epochs"
            self.query_one("#budget", Input).value = str(own["epochs"])

    def _value(self, field: str) -> str:
        widget = self.query_one(f"#{field}")
        assert isinstance(widget, Input | Select)
        return str(widget.value).strip()

    def _settings(self) -> Settings:
        form = {name: self._value(name) for name in ("data", "langs", "preset", "init")}
        form[self._value("unit")] = self._value("budget")
        if not form["data"]:
            raise UserError(f"Name a corpus: {', '.join(OFFERED)}, a file or a folder.")
        given = {name: value for name, value in form.items() if value}
        return merged(given, from_assignments(self._value("set").split()))

    def _inspect(self, may_download: bool) -> None:
        try:
            settings = self._settings()
        except UserError:
            return  # still being typed; Start says what is wrong
        asked = _corpus_key(settings)
        if asked == self._reported or not self.is_current:
            return
        if settings["data"] in DOWNLOADS and not may_download:
            self._reported = ()
            self.workers.cancel_group(self, _READING)
            self._say("Tab reads it, downloading it the first time.")
        else:
            self._reported = asked
            self._unreadable.discard(asked)
            self._say("Reading...")
            self._read(asked, self._report.canvas(self._report.size.width))

    @work(thread=True, exclusive=True, group=_READING)
    def _read(self, key: _CorpusKey, canvas: Canvas) -> None:
        data, langs, encoding, columns = key
        worker, said = get_current_worker(), ""

        @with_time_left
        def progress(task: str, done: int, total: int | None) -> None:
            nonlocal said
            if worker.is_cancelled:
                raise _Cancelled
            if said != (said := task + (f" {done / total:.0%}" if total else "")):
                self.call_later(self._say, said)

        try:
            load = _generated if data == DEMO else partial(load_corpus, progress=progress)
            corpus = load(data, langs, encoding=encoding, columns=columns).without_junk(progress)
            report = corpus_report(corpus, canvas.ascii_only, canvas.width, progress)
            outcome = partial(self._report.show, lambda canvas: canvas.rendered(report))
        except _Cancelled:
            return
        except UserError as error:
            self._unreadable.add(key)
            outcome = partial(self._say, str(error), "error")
        if not worker.is_cancelled:
            self.call_later(outcome)

    def _say(self, message: str, tone: str = "") -> None:
        self._report.show(partial(note, message, tone))

    @work
    async def _start(self) -> None:
        with self.reporting():
            settings = self._settings()
            if _corpus_key(settings) in self._unreadable:
                self._reported = ()
                self._inspect(may_download=True)  # the file may have been mended meanwhile
                raise UserError("The corpus could not be read: the cause is below.")
            varied, architectures = parse_varied(self._value("vary").split()), self._value("arch")
            if not ({"init", "arch"} & {*settings, *varied}):
                if len(both := architectures.split()) > 1:
                    varied = {"arch": both} | varied
                else:
                    settings["arch"] = architectures
            # "Both" alone is watched side by side, however few the cores.
            jobs = 2 if varied and not self._value("vary") else None
            start = partial(_start, settings, varied, self._value("name") or None, jobs)
            self.dismiss(await asyncio.to_thread(start, self._runs_dir))


def _start(
    settings: Settings,
    varied: dict[str, list[str]],
    name: str | None,
    jobs: int | None,
    runs_dir: Path,
) -> Run | Sweep:
    if varied:
        arms, seeds = grid(varied, settings)
        return sweep_control.start(arms, settings, seeds, name, runs_dir, jobs=jobs)
    run = create_run(settings, name, runs_dir)
    try:
        launch(run)
    except UserError:
        delete(run)
        raise
    return run


def _corpus_key(settings: Settings) -> _CorpusKey:
    """The settings that decide which pairs are read."""
    return tuple(settings.get(name) for name in ("data", "langs", "encoding", "columns"))


def _row(label: str, *fields: Widget) -> Widget:
    return Horizontal(Label(label), *fields, classes="field")


def _text(field: str, placeholder: str, value: str = "") -> Input:
    return Input(value, placeholder, id=field, compact=True)


def _choice(field: str, options: Sequence[tuple[str, str]]) -> Select[str]:
    return Select(options, allow_blank=False, id=field, compact=True)
