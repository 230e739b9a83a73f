"""Watches a student's folder, checks each file as it is saved, and trains their model."""

import asyncio
import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import events, on, work
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, HorizontalGroup, Vertical
from textual.widgets import Static

from engine.analysis.questions import EXAMPLE
from engine.errors import UserError
from engine.exercises.checker import Checker, Preview, Verdict
from engine.exercises.folder import EXERCISES, FOLDER_VARIABLE, Folder
from engine.exercises.own_model import create_own_run
from engine.runs import Run, launch
from engine.runs.metrics import PLOTS
from engine.runs.view import RunView
from tui.render.curves import PlotOptions
from tui.screens.base import BACKGROUND
from tui.screens.exercises import pages
from tui.screens.exercises.pages import OWN_MODEL, PAGES
from tui.screens.live import LiveScreen
from tui.services.run_monitor import RunMonitor
from tui.widgets.chart import Chart
from tui.widgets.figure_view import FigureView
from tui.widgets.heading import SentenceInput
from tui.widgets.key_bar import KeyBar
from tui.widgets.pane import Pane

_WATCH_SECONDS = 0.1


def chosen_folder(name: str) -> Folder:
    """The one named, or else the last that was opened, with a stub for each missing file."""
    if not (name := name or os.environ.get(FOLDER_VARIABLE, "")):
        raise UserError("Name a folder for your work, as in /exercises homework.")
    folder = Folder(name)
    folder.fill()
    os.environ[FOLDER_VARIABLE] = str(folder.path)
    return folder


class ExercisesScreen(LiveScreen[Sequence[Run]]):
    """`runs` holds the student's own model, once there is one."""

    AUTO_FOCUS = "#verdict"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (70, "-normal"), (130, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("pageup", "turn_page(-1)", "Previous exercise", show=False, priority=True),
        Binding("pagedown", "turn_page(1)", "Next", tooltip="Next exercise", priority=True),
        Binding(
            "tab", "next_pane(1)", "Task", tooltip="The task, then the model, then the verdict"
        ),
        Binding("shift+tab", "next_pane(-1)", show=False),
        Binding("question_mark", "hint", "Hint", tooltip="One more hint"),
        Binding("ctrl+e", "edit", "Edit", tooltip="Open the file in $EDITOR"),
        Binding("ctrl+t", "train", "Train", tooltip="Train a model made of your code"),
        Binding("ctrl+f", "app.perform('zoom')", "Fill", tooltip="Fill the screen with a pane"),
    ]

    def __init__(self, folder: Folder, monitor: RunMonitor, options: PlotOptions) -> None:
        self.folder, self.progress = folder, folder.progress()
        run = Run(Path(self.progress.run))
        super().__init__(
            [run] if self.progress.run and run.manifest_file.is_file() else [], monitor
        )
        self.page = self.progress.current if self.progress.current in PAGES else next(iter(PAGES))
        self._kept, self.sentence = deepcopy(self.progress), EXAMPLE
        self.verdicts: dict[str, Verdict] = {}
        self.preview: Preview | None = None
        self._checker, self._changed = Checker(), asyncio.Event()
        self._unchecked = set(EXERCISES)
        self._previewed: object = None  # what the preview was made from
        self._tabs, self._loss = FigureView(id="tabs"), Chart(PLOTS[0], options)
        self._input = SentenceInput(self.sentence, select_on_focus=False, compact=True)
        self._task_pane, self._verdict_pane, self._preview_pane = (
            Pane(name.title(), name, has_cursor=name == "verdict")
            for name in ("task", "verdict", "preview")
        )

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield HorizontalGroup(
            Static(">", id="language"), self._input, Static("type to change", id="hint")
        )
        with Horizontal(id="desk"):
            yield self._task_pane
            with Vertical(id="answers"):
                yield Vertical(self._verdict_pane, self._loss, id="work")
                yield self._preview_pane
        yield KeyBar(compact=True)

    def on_mount(self) -> None:
        self._watch_files()
        self._keep_up()

    def on_unmount(self) -> None:
        self._checker.close()

    # Keeping up with the files

    def _texts(self) -> dict[str, str | None]:
        texts: dict[str, str | None] = dict.fromkeys(EXERCISES)
        for name in EXERCISES:
            with suppress(UserError):
                texts[name] = self.folder.source(name)
        return texts

    @work(group=BACKGROUND)
    async def _watch_files(self) -> None:
        """Editors save in many ways, so the texts are compared, once they have come to rest."""
        known = previous = self._texts()
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            texts = self._texts()
            if texts == previous != known:
                saved = [name for name in texts if texts[name] != known[name]]
                self._unchecked.update(saved)
                self._turn_to(self.page if self.page in saved else saved[0])
                known = texts
            previous = texts

    @work(group=BACKGROUND)
    async def _keep_up(self) -> None:
        """An answer is dropped if anything has changed while it was on its way."""
        while True:
            self._changed.clear()
            if self._unchecked:
                name = self.page if self.page in self._unchecked else min(self._unchecked)
                verdict = await asyncio.to_thread(self._checker.check, self.folder, name)
                if not self._changed.is_set():
                    self._unchecked.remove(name)
                    self.verdicts[name] = verdict
                    self._keep_progress()
            elif (wanted := self._preview_wanted()) != self._previewed:
                preview = await asyncio.to_thread(self._new_preview)
                if not self._changed.is_set():
                    self._previewed, self.preview = wanted, preview
            else:
                with suppress(TimeoutError):  # a run has new weights every few seconds
                    await asyncio.wait_for(self._changed.wait(), 1)
                continue
            self.show()

    def _rethink(self) -> None:
        self._changed.set()
        self._checker.interrupt()
        self.show()

    def _sources(self) -> dict[str, str]:
        """This page's code, right or wrong, and that of the pages that pass."""
        return {
            name: verdict.source
            for name, verdict in self.verdicts.items()
            if verdict.passed or name == self.page
        }

    @property
    def _view(self) -> RunView | None:
        return next(iter(self.views.values()), None) if self.page == OWN_MODEL else None

    def _preview_wanted(self) -> object:
        weights = None
        with suppress(OSError, UserError):  # the run may replace or lose them at any moment
            if self._view and (file := self._view.run.weights()):
                weights = file, file.stat().st_mtime_ns
        return self.page, self.sentence, self._sources(), weights, self._view is None

    def _new_preview(self) -> Preview:
        if view := self._view:
            return self._checker.translate(str(view.run.path), self.sentence)
        verdict = self.verdicts.get(self.page)
        halted = verdict is not None and verdict.halted  # it would only hang or crash again
        preview = self._checker.preview({} if halted else self._sources(), self.page, self.sentence)
        if halted or (verdict and preview.error == verdict.message):
            return Preview(error="(waiting for your code)", usual=preview.usual)
        return preview

    def _keep_progress(self) -> None:
        marks = self._marks()
        self.progress.current = self.page
        self.progress.passed = [name for name in EXERCISES if marks.get(name)]
        if self.progress != self._kept:
            self._kept = deepcopy(self.progress)
            with self.reporting():
                self.folder.keep(self.progress)

    # Showing

    def _marks(self) -> dict[str, bool]:
        marks = dict.fromkeys(set(self.progress.passed) - self.verdicts.keys(), True)
        marks |= {name: each.passed for name, each in self.verdicts.items() if each.started}
        states = [view.status.state for view in self.views.values()]
        return marks | ({OWN_MODEL: True} if "finished" in states else {})

    def _advice(self) -> str:
        marks = self._marks()
        if self.page in EXERCISES and not marks.get(self.page):
            file = self.folder.path / EXERCISES[self.page].file
            shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
            begin = f"Open {shown} in an editor, or press Ctrl+E. The task is at its top. "
            begin += "Every save is checked, and ? gives a hint."
            return "" if self.page in marks else begin
        if not (left := [name for name in EXERCISES if not marks.get(name)]):
            return "Every exercise passes. Ctrl+T trains a model that is all your own."
        if self.page == OWN_MODEL:
            return f"It needs every exercise: {len(left)} to go."
        return f"{len(left)} to go. PgDn and PgUp turn the page."

    def show(self) -> None:
        marks, view, sources = self._marks(), self._view, self._sources()
        self._tabs.show(partial(pages.tabs, self.page, marks))
        self.query_one("#desk").set_class(view is not None, "-trained")
        score = f"{sum(marks.get(name, False) for name in EXERCISES)} of {len(EXERCISES)} pass"
        if exercise := EXERCISES.get(self.page):
            verdict = None if self.page in self._unchecked else self.verdicts[self.page]
            hints = self.progress.hints.get(self.page, 0)
            page = partial(pages.verdict_page, exercise, verdict, hints, self._advice())
            self._verdict_pane.retitle(exercise.file, score)
            self._verdict_pane.show(page)
            self._task_pane.show(partial(pages.task, exercise))
        else:
            self._verdict_pane.retitle(view.run.name if view else PAGES[self.page], score)
            self._verdict_pane.show(partial(pages.own_model_page, view, self._advice()))
            self._task_pane.show(partial(pages.own_model_page, None, ""))
        if view:
            self._loss.follow([view])
            self._preview_pane.retitle("Your model", "all your own")
        else:
            self._preview_pane.retitle("The bundled model", f"through {len(sources)} of your files")
        self._preview_pane.show(partial(pages.preview_page, self.preview))

    # Keys

    def _turn_to(self, page: str) -> None:
        self.page, self.preview, self._previewed = page, None, None
        for pane in (self._verdict_pane, self._preview_pane):
            pane.scroll_home(animate=False)
        self._keep_progress()
        if self.focused is not self._input:
            self._focus_on(self._verdict_pane)
        self._rethink()

    def _focus_on(self, pane: Pane) -> None:
        self.minimize()
        self.query_one("#desk").set_class(pane is self._task_pane, "-on-task")
        self.set_focus(pane)

    def action_turn_page(self, step: int) -> None:
        order, reading = list(PAGES), self.focused is self._task_pane
        self._turn_to(order[(order.index(self.page) + step) % len(order)])
        if reading and not self._view:
            self._focus_on(self._task_pane)

    def action_next_pane(self, step: int) -> None:
        order = [self._verdict_pane, *[self._task_pane] * (not self._view), self._preview_pane]
        here = next((i for i, pane in enumerate(order) if pane is self.focused), -1)
        self._focus_on(order[(here + step) % len(order)])

    def action_hint(self) -> None:
        given = self.progress.hints.get(self.page, 0)
        if self.page not in EXERCISES or given >= len(EXERCISES[self.page].hints):
            self.tell("There are no more hints here.")
            return
        self.progress.hints[self.page] = given + 1
        self._keep_progress()
        self._focus_on(self._verdict_pane)
        self.show()
        self._verdict_pane.scroll_end(animate=False)

    def action_edit(self) -> None:
        if self.page not in EXERCISES:
            self.tell("Turn to an exercise first, with PgUp.")
            return
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        command = f"{editor} {shlex.quote(str(self.folder.path / EXERCISES[self.page].file))}"
        status = 1
        with suppress(SuspendNotSupported), self.app.suspend():
            status = subprocess.run(command, shell=True).returncode
        if status:
            self.tell(f"{editor} failed. Set EDITOR, or edit in another window.", problem=True)

    def action_train(self) -> None:
        async def train() -> None:
            if self._unchecked:
                raise UserError("Your files are still being checked. Try again in a moment.")
            if not any(run.pid() is not None for run in self.runs):
                start = partial(create_own_run, self.verdicts, {}, self.monitor.runs_dir)
                run = await asyncio.to_thread(start)
                await asyncio.to_thread(launch, run)
                self.runs, self.progress.run = [run], str(run.path)
                self.reload()
            self._turn_to(OWN_MODEL)

        self.attempt(train)

    def action_back(self) -> None:
        if self.focused in (self._input, self._task_pane):
            self._input.value = self.sentence
            self._focus_on(self._verdict_pane)
        else:
            self.dismiss(list(self.views))

    def on_key(self, event: events.Key) -> None:
        """Letters are for typing sentences."""
        if (event.character or "").isalpha() and "+" not in event.key:
            self.minimize()
            self.set_focus(self._input)
            self._input.value = event.character or ""
            self._input.cursor_position = 1

    def on_input_submitted(self) -> None:
        self._input.value = self.sentence = self._input.value.strip() or self.sentence
        self.set_focus(None)
        self._turn_to(self.page)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._tabs and (page := self._tabs.figure.spot_at(event.x, event.y)):
            self._turn_to(str(page))

    @on(Pane.Moved)
    def _moved(self, event: Pane.Moved) -> None:
        if event.down:
            event.pane.scroll_by(0, event.down)
        else:
            self.action_turn_page(event.right)
