"""The workbench: its screens, and the commands that work on all of them."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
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

from engine.errors import UserError
from engine.experiments import start_warmup
from engine.runs import Run, list_runs
from engine.system.paths import PRETRAINED, runs_folder
from tui import palette
from tui.asking import sides
from tui.commands import COMMANDS, one_of, parse
from tui.models import ModelService
from tui.render.canvas import Canvas
from tui.render.curves import PlotOptions
from tui.safe_text import printable, printable_lines
from tui.saving import KINDS, Kind, exported, write_new
from tui.screens.brisk import Brisk
from tui.screens.dialogs import HelpScreen
from tui.screens.experiment import ExperimentScreen
from tui.screens.live import LiveScreen
from tui.screens.main import MainScreen
from tui.screens.timeline import TimelineScreen
from tui.terminal import AsciiFilter, SturdyDriver, UndimFilter
from tui.themes import COLOURLESS, THEMES
from tui.upkeep import Upkeep
from tui.watching import RunWatcher
from tui.widgets.repl import Repl

Start = Literal["main", "lessons", "experiment"]

_EXAMPLE = "I want to buy a red car."


class Workbench(App[None]):
    TITLE = "attentui"
    # A screen that brought its own stylesheet would have them all parsed again as it opened.
    CSS_PATH: ClassVar = [
        "workbench.tcss",
        "screens/explorer/classroom.tcss",
        "screens/explorer/explorer.tcss",
        "screens/lessons/lessons.tcss",
    ]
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
    ) -> None:
        colourless = "NO_COLOR" in os.environ
        super().__init__(driver_class=SturdyDriver, ansi_color=colourless or None)
        self.models, self.watcher = ModelService(), RunWatcher()
        self.ascii_only, self.runs_dir = ascii_only, runs_folder(runs_dir)
        self.plot_options = PlotOptions()
        self.main = MainScreen(runs or _newest(self.runs_dir))
        self.animation_level = "none"  # every frame would cross the network
        self._start = start
        self._upkeep = Upkeep()
        self._arms = list(runs) if start == "experiment" else []
        self._ascii_filter, self._undim_filter = AsciiFilter(), UndimFilter()
        for theme in (*THEMES, COLOURLESS):
            self.register_theme(theme)
        self.theme = COLOURLESS.name if colourless else THEMES[0].name

    @property
    def light(self) -> bool:
        """Whether drawings need their colours for a light background."""
        return not self.current_theme.dark

    def canvas(self, width: int, height: int = 0) -> Canvas:
        names = () if self.no_color else ("primary", "warning", "success", "error")
        tones = {name: getattr(self.current_theme, name) for name in names}
        return Canvas(width, height, self.ascii_only, self.light, self.no_color, tones)

    def model_choices(self) -> list[tuple[str, str]]:
        """(label, model) for everything that can translate."""
        runs = dict.fromkeys([*self.main.runs, *reversed(list_runs(self.runs_dir))])
        choices = [(printable(run.name), str(run.path)) for run in runs if run.weights()]
        return [*choices, (PRETRAINED, PRETRAINED)]

    def save_text(self, text: Text, stem: str, kind: Kind) -> None:
        self._save(exported(text, kind, printable(stem), self.ansi_theme), stem, kind)

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return palette.entries(self, screen)

    def get_line_filters(self) -> Sequence[LineFilter]:
        undim = [self._undim_filter] * (self.theme == "high-contrast")
        return [*undim, *super().get_line_filters(), *[self._ascii_filter] * self.ascii_only]

    def on_mount(self) -> None:
        if not self.is_headless:
            for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
            self.run_worker(self._upkeep.run(self.models, self.main.model))
        if self._start != "main":
            self.action_perform(self._start)

    def on_unmount(self) -> None:
        self.models.close()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self._upkeep.postpone()
            await self._screen_built()
            screen = self.screen
            if (
                isinstance(screen, Brisk)
                and not event.is_forwarded
                and await screen.claim_key(event)
            ):
                return
        await super().on_event(event)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Input):
            event.widget.cursor_blink = False  # an idle app sends the terminal nothing

    def attempt(self, job: Callable[[], Awaitable[object] | None]) -> None:
        """Do something that the user asked for, and say why if it cannot be done."""

        async def finish(rest: Awaitable[object]) -> None:
            with self._explaining():
                await rest

        with self._explaining():
            if rest := job():  # begun at once, so that the next key finds the screen it opens
                self.run_worker(finish(rest))

    def tell(self, message: str, problem: bool = False) -> None:
        if self.screen is self.main and self.main.maximized in (None, self.main.repl):
            self.main.repl.say(message, "error" if problem else "")
        else:
            severity: Literal["error", "information"] = "error" if problem else "information"
            self.notify(printable_lines(message), severity=severity, markup=False)

    async def on_repl_command_entered(self, event: Repl.CommandEntered) -> None:
        await self._screen_built()
        with self._explaining():
            command, argument = parse(event.line)
            self.action_perform(command.name, argument)

    def action_perform(self, name: str, argument: str = "") -> None:
        owner = {"app": self, "main": self.main, "repl": self.main.repl}[COMMANDS[name].owner]
        self.attempt(partial(getattr(owner, f"do_{name}"), argument))

    def action_command_palette(self) -> None:
        if not isinstance(self.screen, CommandPalette):
            self.push_screen(palette.Palette())

    def action_help_quit(self) -> None:
        self.tell("Ctrl+Q or /quit leaves. Training goes on without the workbench.")

    def action_experiment(self, again: bool = False) -> None:
        """Show the warm-up experiment over the current screen, starting it the first time."""

        def show() -> None:
            if again or not (self._arms and all(run.path.is_dir() for run in self._arms)):
                self._arms = start_warmup(runs_dir=self.runs_dir)
                self.main.open(self._arms)
            if isinstance(self.screen, ExperimentScreen):
                self.pop_screen()
            self.push_screen(ExperimentScreen(self._arms))

        self.attempt(show)

    def do_help(self, _: str) -> None:
        self.push_screen(HelpScreen())

    def do_new(self, _: str) -> None:
        from tui.screens.new_run import NewRunScreen

        def started(runs: list[Run] | None) -> None:
            if runs:
                live = [view.run for view in self.main.views.values() if view.status.live]
                self.main.open([*live, *runs])

        self._back_to_main()
        self.push_screen(NewRunScreen(), started)

    def do_runs(self, _: str) -> None:
        from tui.screens.runs import RunsScreen

        self._go_to(RunsScreen(self.main.runs, self.main.selected))

    def do_attention(self, argument: str) -> None:
        from tui.screens.explorer import ExplorerScreen

        self._go_to(
            ExplorerScreen(self.main.model, *sides(argument or self._sentence() or _EXAMPLE))
        )

    def do_lessons(self, _: str) -> None:
        from tui.screens.lessons import LessonsScreen

        self._go_to(LessonsScreen(self.main.model, sides(self._sentence())[0] or None))

    def do_timeline(self, _: str, play: bool = False) -> None:
        if not self.main.runs:
            raise UserError("Only a run has a past. Start one with /demo, or open one with /runs.")
        self._go_to(TimelineScreen(self.main.runs, self.main.selected or self.main.runs[-1], play))

    def do_replay(self, argument: str) -> None:
        self.do_timeline(argument, play=True)

    def do_experiment(self, _: str) -> None:
        self._back_to_main()
        self.action_experiment()

    def do_log(self, _: str) -> None:
        self._plot_with(self.plot_options._replace(log=not self.plot_options.log))

    def do_smooth(self, _: str) -> None:
        self._plot_with(self.plot_options._replace(smooth=not self.plot_options.smooth))

    def do_axis(self, _: str) -> None:
        self._plot_with(self.plot_options._replace(by_time=not self.plot_options.by_time))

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
        self._plot_with(self.plot_options)

    def do_screenshot(self, argument: str) -> None:
        if one_of(argument or "svg", KINDS, "screenshot") == "svg":
            self._save(self.export_screenshot(), "attentui", "svg")
        else:
            self.save_text(Text(self.screen_text()), "attentui", "txt")

    def do_quit(self, _: str) -> None:
        self.exit()

    def screen_text(self) -> str:
        # Textual has a public way to the whole screen only as SVG.
        return "\n".join(strip.text for strip in self.screen._compositor.render_strips())

    async def _screen_built(self) -> None:
        """Whatever the user does next may close the screen, which would crash a half-built one."""
        while not self.screen.is_mounted:
            await asyncio.sleep(0.005)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            self.tell(str(error), problem=True)

    def _sentence(self) -> str:
        """The last that was typed, or else one that the run is known to cope with."""
        from tui.screens.explorer.sentence_screen import SentenceScreen

        if isinstance(self.screen, SentenceScreen):
            return self.screen.question.line
        view = self.main.views.get(self.main.selected) if self.main.selected else None
        return self.main.repl.last_line or (view.pins[0] if view and view.pins else "")

    def _plot_with(self, options: PlotOptions) -> None:
        self.plot_options = options
        if isinstance(self.screen, LiveScreen):
            self.screen.look_again()

    def _back_to_main(self) -> None:
        for _ in self.screen_stack[1:]:
            self.pop_screen()

    def _go_to(self, screen: Screen[Any]) -> None:
        self._back_to_main()
        self.push_screen(screen)

    def _save(self, content: str, stem: str, kind: Kind) -> None:
        try:
            self.notify(printable(f"Saved {write_new(content, stem, kind)}"), markup=False)
        except UserError as error:
            self.tell(str(error), problem=True)


def _newest(runs_dir: Path) -> list[Run]:
    """Those that are live in the runs folder, or else its newest."""
    runs = list_runs(runs_dir)
    return [run for run in runs if run.pid() is not None] or runs[-1:]


def open_workbench(
    runs: Sequence[Run] = (),
    *,
    runs_dir: str | Path | None = None,
    ascii_only: bool = False,
    start: Start = "main",
) -> None:
    """Run the app until the user leaves, then say how to come back to what is still training."""
    app = Workbench(runs, runs_dir=runs_dir, ascii_only=ascii_only, start=start)
    columns, rows = shutil.get_terminal_size()  # Textual has two guesses at an unknown size
    app.run(size=(columns, rows))
    known = dict.fromkeys([*app.main.runs, *list_runs(app.runs_dir)])
    with suppress(OSError):  # the terminal may have gone
        if live := [run for run in known if run.pid() is not None]:
            nearby = runs_folder().resolve()
            names = [run.name if run.path.parent == nearby else str(run.path) for run in live]
            command = printable(shlex.join(["attentui", "attach", *names]))
            print(f"Training goes on. To watch it again:\n  {command}", flush=True)
    if app.models.busy:  # Python can abort if it shuts down around a thread that is inside torch
        os._exit(app.return_code or 0)
    if app.return_code:
        sys.exit(app.return_code)
