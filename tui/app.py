"""The workbench: its screens, and the commands that work on all of them."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial, partialmethod
from pathlib import Path
from typing import Any, ClassVar, Literal

from rich.text import Text
from textual import events
from textual.app import App, SystemCommand
from textual.binding import BindingType
from textual.command import CommandPalette
from textual.filter import LineFilter
from textual.screen import Screen
from textual.widgets import Input

from engine.analysis.live_model import split_direction
from engine.analysis.questions import EXAMPLE, Question
from engine.errors import UserError
from engine.experiments import EXPERIMENTS, Experiment
from engine.runs import Run, list_runs
from engine.runs.registry import is_live
from engine.runs.sweeps import Sweep, find_sweep, list_sweeps, sweep_of
from engine.system.paths import runs_folder
from tui.commands import COMMANDS, one_of, parse
from tui.compat import TolerantDriver, screen_text
from tui.filters import AsciiFilter, UndimFilter
from tui.key_queue import KeyQueue
from tui.render.curves import PlotOptions
from tui.render.figure import Figure
from tui.safe_text import printable
from tui.screens.base import BACKGROUND
from tui.screens.chooser import ModelChooser
from tui.screens.dialogs import HelpScreen, Palette
from tui.screens.experiment import ExperimentScreen
from tui.screens.live import LiveScreen
from tui.screens.main.repl import Repl
from tui.screens.main.screen import MainScreen
from tui.screens.runs import RunsScreen
from tui.screens.sentence import SentenceScreen
from tui.screens.sweep import SweepScreen
from tui.screens.timeline import TimelineScreen
from tui.services.models import ModelService
from tui.services.preloading import Preloader
from tui.services.run_monitor import RunMonitor
from tui.services.saving import KINDS, save, save_figure
from tui.themes import COLOURLESS, THEMES, remember_theme, remembered_theme
from tui.widgets.figure_view import ASCII

# "sweep" is that of the last run. "newest" is too while that sweep is live, and else "main".
Start = Literal["main", "lessons", "exercises", "experiment", "sweep", "newest"]

_MOST_OPEN = 4  # of a sweep's runs on the main screen

# Slow to import, so they are left until the user pauses or asks for them.
_LATER = "new_run", "explorer.screen", "lessons.screen", "lessons.figures.tokens"


class Workbench(App[None]):
    TITLE = "attentui"
    # A screen that brought its own stylesheet would have them all parsed again as it opened.
    CSS_PATH: ClassVar = ["workbench.tcss", "classroom.tcss"]
    ALLOW_IN_MAXIMIZED_VIEW = "KeyBar"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (70, "-normal"), (140, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        command.binding(on_main_screen=False)
        for command in COMMANDS.values()
        if command.owner == "app"
    ]

    def __init__(
        self,
        runs: Sequence[Run] = (),
        *,
        runs_dir: str | Path | None = None,
        ascii_only: bool = False,
        start: Start = "main",
        model: str | None = None,
        models: ModelService | None = None,
    ) -> None:
        colourless = "NO_COLOR" in os.environ
        super().__init__(driver_class=TolerantDriver, ansi_color=colourless or None)
        self.ascii_only, self.runs_dir = ascii_only, runs_folder(runs_dir)
        self.set_class(ascii_only, ASCII, update=False)
        self.models, self.monitor = models or ModelService(), RunMonitor(self.runs_dir)
        self.plot_options = PlotOptions()
        self.chooser: ModelChooser = ModelChooser(
            self, self.models, self.runs_dir, lambda: self.main.runs
        )
        if model:
            self.chooser.opened[split_direction(model)[0]] = model
        elif not runs:
            runs, start = _newest(self.runs_dir), "newest" if start == "main" else start
        self._sweep = sweep_of(runs[-1]) if runs and start in ("sweep", "newest") else None
        if self._sweep and start == "newest" and not is_live(runs[-1]):
            self._sweep = None
        if self._sweep:
            runs = _few(runs)
        self.main = MainScreen(runs, model, self.chooser, self.monitor, self.plot_options)
        self.keys = KeyQueue(self, super().on_event)
        self.animation_level = "none"  # every frame would cross the network
        self._start = start
        self._preloader = Preloader(lambda: self.main.repl.run_is_starting)
        self._experiment_runs: list[Run] = []
        self._ascii_filter, self._undim_filter = AsciiFilter(), UndimFilter()
        for theme in (*THEMES, COLOURLESS):
            self.register_theme(theme)
        self.theme = COLOURLESS.name if colourless else remembered_theme()

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """The palette's entries: what can be done on the screen that it was opened over."""
        for node, binding, enabled, _ in screen.active_bindings.values():
            if node is screen and screen is not self.main and enabled and binding.description:
                action = partial(self.run_action, binding.action, screen)
                yield SystemCommand(binding.description, self.get_key_display(binding), action)
        for command in COMMANDS.values():
            if screen is self.main or command.owner == "app":
                title = f"{command.name.capitalize()}: {command.help}"
                perform = partial(self.action_perform, command.name)
                yield SystemCommand(title, f"{command.key_name}  {command.usage}", perform)

    def get_line_filters(self) -> Sequence[LineFilter]:
        undim = [self._undim_filter] * (self.theme == "high-contrast")
        return [*undim, *super().get_line_filters(), *[self._ascii_filter] * self.ascii_only]

    def on_mount(self) -> None:
        self.run_worker(self.keys.run(), group=BACKGROUND)
        if not self.is_headless:
            for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
            modules = [f"tui.screens.{name}" for name in _LATER]
            preloading = self._preloader.run(self.models, self.main.model, modules)
            self.run_worker(preloading, group=BACKGROUND)
        if self._sweep:
            self.main.attempt(partial(self._show_sweep, self._sweep, self._start == "sweep"))
        elif self._start not in ("main", "sweep", "newest"):
            self.action_perform(self._start)

    def on_unmount(self) -> None:
        self.models.close()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._preloader.postpone()
            self.keys.put(event)
        else:
            await super().on_event(event)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Input):
            event.widget.cursor_blink = False  # an idle app sends the terminal nothing

    def on_repl_command_entered(self, event: Repl.CommandEntered) -> None:
        with self.main.reporting():
            command, argument = parse(event.line)
            self.action_perform(command.name, argument)

    def action_perform(self, name: str, argument: str = "") -> None:
        owner = {"app": self, "main": self.main, "repl": self.main.repl}[COMMANDS[name].owner]
        self.main.attempt(partial(getattr(owner, f"do_{name}"), argument))

    def action_command_palette(self) -> None:
        if not isinstance(self.screen, CommandPalette):
            self.push_screen(Palette())

    def action_help_quit(self) -> None:
        self.main.tell("Ctrl+Q or /quit leaves. Training goes on without the workbench.")

    def action_experiment(self, name: str = "", again: bool = False) -> None:
        """Show an experiment over the current screen: the one that is open, or else a new one."""

        def show() -> None:
            experiment, runs = self._open_experiment(name)
            if again or not runs:
                live = None if again else experiment.live(self.runs_dir)
                runs = (live or experiment.start(None, self.runs_dir)).runs()
                self.main.open(runs)
            self._experiment_runs = runs
            if isinstance(self.screen, ExperimentScreen):
                self.pop_screen()
            self.push_screen(ExperimentScreen(experiment, runs, self.monitor, self.plot_options))

        self.main.attempt(show)

    def _open_experiment(self, name: str) -> tuple[Experiment, list[Run]]:
        """The experiment, and its runs if one of them is open or was last shown."""
        if name and name not in EXPERIMENTS:
            raise UserError(f"/experiment takes {' or '.join(EXPERIMENTS)}.")
        wanted = [EXPERIMENTS[name]] if name else list(EXPERIMENTS.values())
        for run in filter(None, (self.main.selected, *self.main.runs, *self._experiment_runs)):
            for experiment in wanted:
                if runs := experiment.runs_with(run):
                    return experiment, runs
        return wanted[0], []

    def do_sweep(self, argument: str) -> None:
        if argument:
            if not (sweep := find_sweep(argument, self.runs_dir)):
                raise UserError(f"There is no sweep {argument[:60]} in {self.runs_dir}.")
        else:
            runs = filter(None, (self.main.selected, *self.main.runs))
            known = [*filter(None, map(sweep_of, runs)), *reversed(list_sweeps(self.runs_dir))]
            if not (sweep := next(iter(known), None)):
                raise UserError("There is no sweep yet. Start one with /new, by filling in Vary.")
        screen = SweepScreen(sweep, self.monitor, self.plot_options)
        self._go_to(screen, lambda run: self.main.open([run]) if run else None)

    def _show_sweep(self, sweep: Sweep, by_name: bool = False) -> None:
        """An experiment has a screen of its own, and a pair side by side fits the main one."""
        manifest = sweep.manifest()
        is_pair = manifest.jobs == len(manifest.members) == 2
        if manifest.experiment in EXPERIMENTS:
            self.action_experiment(manifest.experiment)
        elif not is_pair or (by_name and not manifest.experiment):
            self.do_sweep(str(sweep.path))

    def do_help(self, _: str) -> None:
        self.push_screen(HelpScreen())

    def do_new(self, _: str) -> None:
        from tui.screens.new_run import NewRunScreen

        def started(new: Run | Sweep | None) -> None:
            live = [view.run for view in self.main.views.values() if view.status.live]
            if isinstance(new, Sweep):
                self.main.open([*live, *_few(new.runs())])
                self.main.attempt(partial(self._show_sweep, new))
            elif new:
                self.main.open([*live, new])

        self._go_to(NewRunScreen(self.runs_dir, self.chooser), started)

    def do_runs(self, _: str) -> None:
        services = self.monitor, self.models, self.plot_options
        screen = RunsScreen(self.main.runs, self.main.selected, *services)
        self._go_to(screen, lambda chosen: self.main.open(*chosen) if chosen else None)

    def do_attention(self, argument: str) -> None:
        from tui.screens.explorer.screen import ExplorerScreen

        line = argument or self._sentence() or EXAMPLE
        self._go_to(ExplorerScreen(self.main.model, line, self.chooser))

    def do_lessons(self, _: str) -> None:
        from tui.screens.lessons.screen import LessonsScreen

        line = Question.parse(self._sentence()).text
        self._go_to(LessonsScreen(self.main.model, line, self.chooser))

    def do_exercises(self, argument: str) -> None:
        from tui.screens.exercises.screen import ExercisesScreen, chosen_folder

        screen = ExercisesScreen(chosen_folder(argument), self.monitor, self.plot_options)
        self._go_to(screen, lambda runs: self.main.open(runs) if runs else None)

    def do_timeline(self, _: str, play: bool = False) -> None:
        if not self.main.runs:
            raise UserError("Only a run has a past. Start one with /demo, or open one with /runs.")
        run = self.main.selected or self.main.runs[-1]
        typed = Question.parse(self._sentence()).text
        services = self.monitor, self.models, self.plot_options
        self._go_to(TimelineScreen(self.main.runs, run, *services, typed, play))

    do_replay = partialmethod(do_timeline, play=True)

    def do_experiment(self, argument: str) -> None:
        self._back_to_main()
        self.action_experiment(argument)

    def _toggle_plots(self, option: str, _: str) -> None:
        setattr(self.plot_options, option, not getattr(self.plot_options, option))
        self._redraw_runs()

    do_log = partialmethod(_toggle_plots, "log")
    do_smooth = partialmethod(_toggle_plots, "smooth")
    do_axis = partialmethod(_toggle_plots, "by_time")

    def do_zoom(self, argument: str) -> None:
        screen = self.screen
        if argument:
            self.main.zoom(argument)
        elif screen.maximized:
            screen.minimize()
        elif screen.focused:
            screen.maximize(screen.focused, container=not screen.focused.has_class("pane"))

    def do_theme(self, argument: str) -> None:
        if self.no_color:
            raise UserError("NO_COLOR is set, so there are no themes to choose from.")
        names = [theme.name for theme in THEMES]
        following = names[(names.index(self.theme) + 1) % len(names)]
        self.theme = one_of(argument or following, names, "theme")
        remember_theme(self.theme)
        self._redraw_runs()

    def do_screenshot(self, argument: str) -> None:
        if one_of(argument or "svg", KINDS, "screenshot") == "svg":
            save(self, self.export_screenshot(), "attentui", "svg")
        else:
            save_figure(self, Figure.of(Text(screen_text(self.screen))), "attentui", "txt")

    def do_quit(self, _: str) -> None:
        self.exit()

    def _sentence(self) -> str:
        """The last that was typed, or else one that the run has pinned."""
        if isinstance(self.screen, SentenceScreen):
            return self.screen.question.line
        view = self.main.views.get(self.main.selected) if self.main.selected else None
        return self.main.repl.last_line or (view.pins[0] if view and view.pins else "")

    def _redraw_runs(self) -> None:
        if isinstance(self.screen, LiveScreen):
            self.screen.reload()

    def _back_to_main(self) -> None:
        for _ in self.screen_stack[1:]:
            self.pop_screen()

    def _go_to(self, screen: Screen[Any], then: Callable[[Any], None] | None = None) -> None:
        self._back_to_main()
        self.push_screen(screen, then)


def _newest(runs_dir: Path) -> list[Run]:
    """Those that are live in the runs folder, or else its newest."""
    runs = list_runs(runs_dir)
    return [run for run in runs if is_live(run)] or runs[-1:]


def _few(runs: Sequence[Run]) -> list[Run]:
    """As many of a sweep's runs as the main screen can show, preferring those that have begun."""
    few = sorted(runs, key=lambda run: not run.metrics_file.exists())[:_MOST_OPEN]
    return [run for run in runs if run in few]


def open_workbench(
    runs: Sequence[Run] = (),
    *,
    runs_dir: str | Path | None = None,
    ascii_only: bool = False,
    start: Start = "main",
    model: str | None = None,
) -> None:
    """Run the app until the user leaves, then say how to come back to what is still training."""
    app = Workbench(runs, runs_dir=runs_dir, ascii_only=ascii_only, start=start, model=model)
    if model and split_direction(model)[1]:
        app.models.translator(model)  # a bad direction is refused before the screen opens
    columns, rows = shutil.get_terminal_size()  # Textual's own guesses can disagree
    app.run(size=(columns, rows))
    known = dict.fromkeys([*app.main.runs, *list_runs(app.runs_dir)])
    with suppress(OSError):  # the terminal may have gone
        live = {run: sweep_of(run) for run in known if is_live(run)}
        alone = [run.path for run, sweep in live.items() if not sweep]
        sweeps = [[sweep.path] for sweep in dict.fromkeys(live.values()) if sweep]
        if live:
            print("Training goes on. To watch it again:")
        for paths in filter(None, [alone, *sweeps]):
            nearby = runs_folder().resolve()
            names = [path.name if path.parent == nearby else str(path) for path in paths]
            print(" ", printable(shlex.join(["attentui", "attach", *names])), flush=True)
    if app.models.busy:  # Python can abort if it shuts down around a thread that is inside torch
        os._exit(app.return_code or 0)
    if app.return_code:
        sys.exit(app.return_code)
