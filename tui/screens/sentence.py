"""What the explorer and the lessons share: a sentence to type, and a model to keep up with."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.worker import Worker

from engine.analysis.live_model import short_name
from engine.analysis.questions import Analysis, Question
from engine.errors import UserError
from tui.commands import one_of, parse
from tui.render.entries import note
from tui.render.figure import Drawing, Figure
from tui.screens.base import BACKGROUND, BaseScreen, wait_briefly
from tui.screens.chooser import ModelChooser
from tui.screens.dialogs import Palette, SaveChoices
from tui.services.models import describe
from tui.services.saving import KINDS, Kind, save_figure
from tui.widgets.heading import Heading
from tui.widgets.key_bar import KeyBar

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

T = TypeVar("T")

FOLLOW_SECONDS = 2.0

_FIGURE_KEYS = {"left", "right", "up", "down", "enter", "ctrl+s", "alt+c", "[", "]", " ", "-", "0"}


def model_line(model: str, analysis: Analysis) -> str:
    return f"{short_name(model)}, {analysis.description}"


class SentenceScreen(BaseScreen[None]):
    """Letters always begin a sentence, so every action has a digit, a sign or Ctrl."""

    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (116, "-medium"), (150, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-flat"), (18, "-short"), (44, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("tab", "next_pane(1)", "Next pane", show=False),
        Binding("shift+tab", "next_pane(-1)", show=False),
        Binding("backspace", "edit", "Edit the sentence", show=False),
        Binding("ctrl+f", "app.perform('zoom')", "Fill", tooltip="Fill the screen with the pane"),
        Binding("ctrl+s", "save", "Save", tooltip="Save the pane as text or SVG"),
        Binding("ctrl+o", "choose_model", "Model", tooltip="Choose another model"),
        Binding("equals_sign", "hold", "Hold or follow a training run's weights", show=False),
    ]
    UNBOUND_KEYS: ClassVar[dict[str, str]] = {
        "Letters": "Type a new sentence, or source => target",
        "/": "Type a command, such as /attention or /lessons",
        "Arrows": "Move about in the figure",
    }
    PANES: ClassVar[Sequence[str]]  # their ids, in the order of Tab

    def __init__(
        self, model: str, question: Question, tabs: dict[str, str], chooser: ModelChooser
    ) -> None:
        super().__init__()
        self.models, self.chooser = chooser.models, chooser
        self.model, self.question, self.pane = model, question, self.PANES[0]
        self.heading = Heading(tabs)
        self.held = False
        self._weights: dict[str, Translator] = {}  # what each model's figures were made from
        self._work: Worker[None] | None = None
        self._answered = asyncio.Event()  # clear while the user waits for the model

    def compose(self) -> ComposeResult:
        yield self.heading
        yield Container(*self.compose_panes(), id="panes", classes=f"-on-{self.pane}")
        yield KeyBar(compact=True)

    def compose_panes(self) -> ComposeResult:
        raise NotImplementedError

    async def consult(self) -> Analysis:
        """Put the question to the model, and show its figures."""
        raise NotImplementedError

    def show_instead(self, drawing: Drawing) -> None:
        """Forget the model's answer, and put this in the place of its figures."""
        raise NotImplementedError

    def figure_to_save(self, colourless: bool) -> tuple[str, Figure] | None:
        raise NotImplementedError

    def models_shown(self) -> list[str]:
        return [self.model]

    @on(events.Mount)
    async def _first_question(self) -> None:
        self.heading.write(self.question.line)
        self.action_show(self.pane)
        self.use_model(self.model)
        self.set_interval(FOLLOW_SECONDS, self._follow)
        await wait_briefly(self._answered.wait())

    # Keeping up with the model

    @property
    def busy(self) -> bool:
        return self._work is not None and not self._work.is_finished

    def holds(self, event: events.Key | events.Paste) -> bool:
        """Keys that act on a figure wait for the model to give it. The others never do."""
        if isinstance(event, events.Key) and self.focused is not self.heading.input:
            on_figure = not _FIGURE_KEYS.isdisjoint((event.key, event.character))
            if on_figure and not self._answered.is_set() and self.figure_will_change(event.key):
                return True
        return super().holds(event)

    def figure_will_change(self, key: str) -> bool:
        """Whether the answer that is on its way matters to this key."""
        return True

    def ask(self, question: Question) -> None:
        self.question = question
        self._answered.clear()
        self._work = self.run_worker(self._consult_or_explain, group=BACKGROUND, exclusive=True)

    async def compute(self, model: str, fn: "Callable[[Translator], T]") -> T:
        """`fn` of a model's newest weights, or of those that are being held."""

        def job(newest: "Translator") -> T:
            if not self.held or model not in self._weights:
                self._weights[model] = newest
            return fn(self._weights[model])

        return await self.models.call(model, job)

    async def _consult_or_explain(self) -> None:
        try:
            analysis = await self.consult()
            self.heading.show(model_line(self.model, analysis) + " (held)" * self.held, analysis)
        except Exception as error:  # a user's own model may give numbers of any shape
            message = str(error) if isinstance(error, UserError) else describe(error)
            first, _, more = message.partition("\n")
            self.heading.explain(short_name(self.model), first)
            self.show_instead(partial(note, more, "error"))
        self._answered.set()

    def _follow(self) -> None:
        if self.is_active and not self.busy:
            self._work = self.run_worker(self._catch_up, group=BACKGROUND, exclusive=True)

    async def _catch_up(self) -> None:
        for model in self.models_shown():
            with suppress(UserError):  # it has no weights yet
                held = self.held and model in self._weights
                if not held and await self.models.preload(model) is not self._weights.get(model):
                    await self._consult_or_explain()
                    return

    def action_hold(self) -> None:
        self.held = not self.held
        self.ask(self.question)

    def action_choose_model(self) -> None:
        self.chooser.choose("Which model?", self.model, self.use_model)

    def use_model(self, model: str) -> None:
        """Heads that were off and words that were chosen mean nothing to another model."""
        self.model = model
        self.heading.explain(short_name(model), "Loading the model...")
        self.show_instead(lambda _: [])
        self.ask(Question(self.question.text, self.question.target))

    # Typing

    def _begin(self, text: str) -> None:
        self.action_edit()
        self.heading.write(text)

    def action_edit(self) -> None:
        self.minimize()
        self.set_focus(self.heading.input)

    def on_key(self, event: events.Key) -> None:
        character = event.character or ""
        if (character.isalpha() or character in ("¿", "¡", '"', "/")) and "+" not in event.key:
            self._begin(character)

    async def on_input_submitted(self) -> None:
        line = self.heading.input.value
        self.action_show(self.pane)
        if not line.startswith("/"):
            self.ask(replace(Question.parse(line), off=self.question.off))
            return
        self.heading.write(self.question.line)
        with self.reporting():
            command, argument = parse(line)
            if command.name in ("model", "open") and not argument:
                self.action_choose_model()
            elif command.name == "model":
                self.chooser.open([argument], self.use_model)
            elif command.name == "save":
                self._save(one_of(argument, KINDS, "save"), "")
            else:
                if command.owner != "app":  # it acts on the main screen, and answers there
                    self.dismiss()
                await self.app.run_action(f"perform({command.name!r}, {argument!r})")

    def on_paste(self, event: events.Paste) -> None:
        self._begin(" ".join(event.text.split()))

    # Panes

    def action_show(self, pane: str) -> None:
        self.set_pane(pane)
        widget = self.query_one(f"#{pane}")
        if self.maximized is not None:
            self.maximize(widget, container=False)
        self.set_focus(widget, scroll_visible=False)

    def set_pane(self, pane: str) -> None:
        """Where they do not all fit, the stylesheet shows the panes that go with this one."""
        if pane != self.pane:
            self.query_one("#panes").set_classes(f"-on-{pane}")
            self.pane = pane

    def on_descendant_focus(self) -> None:
        if self.focused and (pane := self.focused.id) and pane in self.PANES:
            self.set_pane(pane)

    def action_next_pane(self, step: int) -> None:
        here = self.PANES.index(self.pane) if self.pane in self.PANES else 0
        typing = self.focused is self.heading.input
        self.action_show(self.pane if typing else self.PANES[(here + step) % len(self.PANES)])

    def action_back(self) -> None:
        if self.focused is self.heading.input:
            self.heading.write(self.question.line)
            self.action_show(self.pane)
        else:
            self.dismiss()

    def action_save(self) -> None:
        provider: Any = SaveChoices(self, self._save)  # Textual's types leave out instances
        hint = "Save this figure: choose a kind, or type a name"
        self.app.push_screen(Palette([provider], placeholder=hint))

    def _save(self, kind: Kind, name: str) -> None:
        if saved := self.figure_to_save(colourless=kind == "txt"):
            subject, figure = saved
            save_figure(self.app, figure, name or f"{short_name(self.model)} {subject}", kind)
        else:
            self.notify("There is no figure to save yet.")
