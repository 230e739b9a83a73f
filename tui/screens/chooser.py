"""Choose a model and open it. One that has to be downloaded is offered first."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.command import Hit, Hits, SimpleProvider
from textual.content import Content
from textual.screen import Screen

from engine.analysis.live_model import lasting_name, short_name, split_direction, with_direction
from engine.errors import UserError
from engine.importers.cache import HUB, converted_file, is_published
from engine.runs import Run, list_runs
from engine.runs.registry import find_model, is_live
from engine.system.paths import PRETRAINED
from tui.render.canvas import Canvas
from tui.render.figure import Figure, stacked
from tui.render.status import progress_bar
from tui.safe_text import printable
from tui.screens.base import BACKGROUND, BaseScreen
from tui.screens.dialogs import ConfirmScreen, Dialog, Palette
from tui.services.fetching import fetch, fetched
from tui.services.models import SLOW_SECONDS, ModelService
from tui.widgets.pane import Pane

Take = Callable[[str], Awaitable[object] | None]
Choice = tuple[str, str, list[str]]  # a label, a remark, and the names that its model may go by

_OPUS = "hf:Helsinki-NLP/opus-mt-{}", "hf:Helsinki-NLP/opus-mt-tc-big-{}"


class ModelChooser:
    """`take` is called only with a model that has loaded, or with a run, which may yet be empty."""

    def __init__(
        self,
        app: App[Any],
        models: ModelService,
        runs_dir: Path,
        open_runs: Callable[[], list[Run]],
    ) -> None:
        self._app, self.models, self._runs_dir = app, models, runs_dir
        self._open_runs = open_runs
        self.opened: dict[str, str] = {}  # in this sitting; each with the direction it last had

    def listed(self) -> list[str]:
        """Everything that can translate without a download, or is open and soon will."""
        here = [run for run in self._open_runs() if is_live(run) or run.weights()]
        others = [run for run in reversed(list_runs(self._runs_dir)) if run.weights()]
        runs = [str(run.path) for run in (*here, *others)]
        opened = (name for name in self.opened if name.startswith(HUB) or Path(name).exists())
        names = dict.fromkeys([*runs, *opened, PRETRAINED, *fetched()])
        return [self.opened.get(name, name) for name in names]

    def choose(self, prompt: str, current: str, take: Take) -> None:
        choices = partial(_choices, self.listed(), current)
        provider: Any = _Models(self._app.screen, choices, lambda names: self.open(names, take))
        hint = f"{prompt} A name, a path, or a pair such as en-de"
        self._app.push_screen(Palette([provider], placeholder=hint))

    def open(self, names: Sequence[str], take: Take) -> None:
        """Open the first of these models that exists."""
        langs = split_direction(names[0])[1]
        names = [split_direction(name)[0] for name in names]
        self.obtain(names, lambda name: self._load(name, langs, take))

    def obtain(self, names: Sequence[str], take: Take) -> None:
        """Download and convert the first that exists, if it needs that, but do not load it."""

        def go_on(outcome: str | Exception | None) -> None:
            if isinstance(outcome, Exception):
                screen.tell(str(outcome), problem=True)
            elif outcome:
                screen.attempt(partial(take, outcome))

        screen = next(s for s in reversed(self._app.screen_stack) if not isinstance(s, Palette))
        assert isinstance(screen, BaseScreen)
        here = (name for name in names if not is_published(name) or converted_file(name).exists())
        with screen.reporting():
            if name := next(here, None):
                go_on(name)
            else:
                self._app.push_screen(FetchScreen(names), go_on)

    async def _load(self, name: str, langs: str, take: Take) -> None:
        found = await asyncio.to_thread(find_model, name, self._runs_dir)
        name = lasting_name(name, found)
        model = with_direction(name, langs)
        if langs or not isinstance(found, Run):
            loading = partial(self._app.notify, f"Loading {short_name(model)}...", markup=False)
            slow = self._app.set_timer(SLOW_SECONDS, loading)
            try:
                await self.models.preload(model)
            finally:
                slow.stop()
                self._app.clear_notifications()
        self.opened[name] = model
        if rest := take(model):
            await rest


def _choices(listed: list[str], current: str, typed: str) -> list[Choice]:
    """The listed models that match, then what a language pair or a new name would open."""
    choices = [
        (short_name(model), split_direction(model)[0] * model.startswith(HUB), [model])
        for model in sorted(listed, key=lambda model: short_name(model) != typed)
        if typed.lower() in (model if model.startswith(HUB) else short_name(model)).lower()
    ]
    if pair := _pair(typed or "en-es"):
        remark = "Translates general text. Asks before downloading." + " Type any pair." * (
            not typed
        )
        choices.append((f"OPUS-MT {pair}", remark, [name.format(pair) for name in _OPUS]))
        if typed and is_published(split_direction(current)[0]):
            model = with_direction(current, pair)
            choices.append((short_name(model), "This model, if it has that direction.", [model]))
    return choices + [(f"Open {typed}", "", [typed])] * bool(typed)


def _pair(typed: str) -> str | None:
    """The codes for "en-de", "eng deu" or "English to German"."""
    from engine.corpus.languages import language_named  # slow to import

    sides = re.split(r" to |[- ]+", typed)
    codes = [language_named(s) or s * bool(re.fullmatch("[a-z]{3}", s)) for s in sides[:2]]
    return "-".join(codes) if len(sides) == 2 and all(codes) else None


class _Models(SimpleProvider):
    def __init__(
        self,
        screen: Screen[Any],
        choices: Callable[[str], list[Choice]],
        take: Callable[[list[str]], None],
    ) -> None:
        super().__init__(screen, [])
        self._choices, self._take = choices, take

    def discover(self) -> Hits:
        return self.search("")

    async def search(self, query: str) -> Hits:
        for place, (label, remark, names) in enumerate(
            await asyncio.to_thread(self._choices, query), 1
        ):
            shown, action = Content(printable(label)), partial(self._take, names)
            yield Hit(1 / place, shown, action, help=printable(remark).replace("[", r"\["))


class FetchScreen(Dialog[str | Exception | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Cancel")]

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self._names, self._pane = names, Pane("", "fetch").add_class("dialog")

    def compose(self) -> ComposeResult:
        yield self._pane

    @work(group=BACKGROUND)
    async def on_mount(self) -> None:
        self._pane.retitle("Published model", "Esc cancel")
        self._show(f"Looking for {self._names[0]}", 0, None)
        try:
            self.dismiss(await fetch(self._names, self._ask, self._show))
        except (UserError, OSError) as error:
            self.dismiss(error)

    async def _ask(self, name: str, size: int | None, licence: str | None) -> bool:
        cost = f"{_megabytes(size)}, and as much again once converted" if size else "not stated"
        question = f"Download {name}?\nSize: {cost}\nLicence: {licence or 'not stated'}"
        return await self.app.push_screen_wait(ConfirmScreen(question, "Download", "Cancel"))

    def _show(self, task: str, done: int, total: int | None) -> None:
        def draw(canvas: Canvas) -> Figure:
            lines = [canvas.wrapped(f"{printable(task)}...")]
            if total:
                lines.append(progress_bar(done / total, canvas.width, 0, canvas))
            if done:
                count = " of ".join(_megabytes(size) for size in (done, total) if size)
                lines.append(canvas.wrapped(count, style="dim"))
            return stacked(lines)

        self._pane.show(draw)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{size / 1e6:.1f} MB"
