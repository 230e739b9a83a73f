"""What the explorer and the lessons share: a sentence to type, and a model to keep up with."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, ClassVar, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import SimpleCommand
from textual.containers import Container
from textual.markup import escape
from textual.screen import Screen
from textual.worker import Worker

from engine.errors import UserError
from tui.asking import sides
from tui.safe_text import printable
from tui.saving import Kind
from tui.screens.brisk import Brisk, briefly
from tui.screens.explorer.figure import Figure
from tui.screens.explorer.heading import Heading, model_name
from tui.screens.explorer.question import Question, Study
from tui.widgets.figure import workbench
from tui.widgets.key_bar import KeyBar

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

T = TypeVar("T")

FOLLOW_SECONDS = 2.0


def study_of(question: Question, translator: "Translator") -> Study:
    from tui.screens.explorer.answering import answer  # on the model thread, where torch belongs

    return answer(translator, question)


class SentenceScreen(Brisk, Screen[None]):
    """Letters always begin a sentence, so every action has a digit, a sign or Ctrl."""

    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (116, "-medium"), (150, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-flat"), (18, "-short"), (44, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("tab", "next_pane(1)", show=False),
        Binding("shift+tab", "next_pane(-1)", show=False),
        Binding("backspace", "edit", "Edit the sentence", show=False),
        Binding("ctrl+f", "app.perform('zoom')", "Fill"),
        Binding("ctrl+s", "save", "Save"),
        Binding("ctrl+o", "choose_model", "Model"),
        Binding("equals_sign", "hold", "Hold or follow a training run's weights", show=False),
    ]
    PANES: ClassVar[Sequence[str]]  # their ids, in the order of Tab

    def __init__(self, model: str, question: Question, tabs: dict[str, str], pane: str) -> None:
        super().__init__(classes="classroom")
        self.model, self.question, self.pane = model, question, pane
        self.heading = Heading(tabs)
        self.held = False
        self._weights: dict[str, Translator] = {}  # what each model's figures were made from
        self._work: Worker[None] | None = None
        self._answered = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield self.heading
        yield Container(*self.compose_panes(), id="panes", classes=f"-on-{self.pane}")
        yield KeyBar(compact=True)

    def compose_panes(self) -> ComposeResult:
        raise NotImplementedError

    async def consult(self) -> None:
        """Put the question to the model, and show what comes back."""
        raise NotImplementedError

    def figure_to_save(self, colourless: bool) -> tuple[str, Figure] | None:
        raise NotImplementedError

    def models_shown(self) -> list[str]:
        return [self.model]

    @on(events.Mount)
    async def _first_question(self) -> None:
        self.heading.write(self.question.line)
        self.heading.wait_for(self.model)
        self.action_show(self.pane)
        self.ask(self.question)
        self.set_interval(FOLLOW_SECONDS, self._follow)
        await briefly(self._answered.wait())

    # Keeping up with the model

    @property
    def busy(self) -> bool:
        return self._work is not None and not self._work.is_finished

    def ask(self, question: Question) -> None:
        self.question = question
        self._work = self.run_worker(self._consult_or_explain, group="model", exclusive=True)

    async def compute(self, model: str, fn: "Callable[[Translator], T]") -> T:
        """`fn` of a model's newest weights, or of those that are being held."""

        def job(newest: "Translator") -> T:
            if not self.held or model not in self._weights:
                self._weights[model] = newest
            return fn(self._weights[model])

        return await workbench(self).models.call(model, job)

    async def _consult_or_explain(self) -> None:
        try:
            await self.consult()
        except (UserError, OSError) as error:
            self.heading.explain(str(error))
        self._answered.set()

    def _follow(self) -> None:
        if self.is_active and not self.busy:
            self._work = self.run_worker(self._catch_up, group="model", exclusive=True)

    async def _catch_up(self) -> None:
        for model in self.models_shown():
            if self.held and model in self._weights:
                continue
            with suppress(UserError, OSError):  # it has no weights yet
                await workbench(self).models.preload(model)
                newest = await workbench(self).models.call(model, lambda translator: translator)
                if newest is not self._weights.get(model):
                    await self._consult_or_explain()
                    return

    def action_hold(self) -> None:
        self.held = not self.held
        self.ask(self.question)

    def action_choose_model(self) -> None:
        self.choose_model("Which model?", self.use_model)

    def choose_model(self, prompt: str, chosen: Callable[[str], None]) -> None:
        choices = workbench(self).model_choices()
        self.offer(prompt, ((name, partial(chosen, model)) for name, model in choices))

    def use_model(self, model: str) -> None:
        self.model = model
        self.heading.wait_for(model)
        self.ask(Question(self.question.text, self.question.target))

    def offer(self, prompt: str, choices: Iterable[tuple[str, Callable[[], None]]]) -> None:
        commands = [SimpleCommand(escape(printable(name)), act) for name, act in choices]
        self.app.search_commands(commands, prompt)

    # Typing

    def _begin(self, text: str) -> None:
        self.action_edit()
        self.heading.write(text)

    def action_edit(self) -> None:
        self.minimize()
        self.set_focus(self.heading.input)

    async def claim_key(self, event: events.Key) -> bool:
        """The focus must have moved before the next key of a fast typist is delivered."""
        field, character = self.heading.input, event.character or ""
        if self.focused is field and event.key == "enter":
            await field.caught_up()
            self.action_show(self.pane)
            self.ask(Question(*sides(field.value), off=self.question.off))
            return True
        if self.focused is not field and (character.isalpha() or character in ("¿", "¡", '"')):
            self._begin(character)
            return True
        return False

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
        saves = [("Text", partial(self._save, "txt")), ("SVG", partial(self._save, "svg"))]
        self.offer("Save this figure as...", saves)

    def _save(self, kind: Kind) -> None:
        if saved := self.figure_to_save(colourless=kind == "txt"):
            name, figure = saved
            workbench(self).save_text(figure.text, f"{model_name(self.model)} {name}", kind)
        else:
            self.notify("There is no figure to save yet.")
