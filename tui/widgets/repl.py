"""Type a sentence; see its translation and its attention map."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widgets import Input, Static

from engine.config.schema import ModelConfig
from engine.decoding.results import WIDEST_BEAM
from engine.errors import UserError
from engine.system.paths import PRETRAINED
from tui.asking import Decoding, answer, sides
from tui.commands import completions, one_of
from tui.render.entries import Entry, note
from tui.safe_text import printable
from tui.saving import KINDS
from tui.watching import RunView
from tui.widgets.figure import Figure, set_titles, workbench
from tui.widgets.prompt import Prompt
from tui.widgets.transcript import Transcript

_PRETRAINED_LANGUAGES = "en", "es"
_MOST_PASTED = 50
_PATIENCE = 0.2  # seconds; a quicker answer is shown in one go, with its question
_YOUNG_SECONDS = 300  # a run with less training gets the pretrained model's second opinion
_ATTENTIVE_SECONDS = 60  # new weights are loaded ahead for this long after a key


class Repl(Vertical):
    DEFAULT_CLASSES = "pane"
    ALLOW_MAXIMIZE = True
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "page(-1)", "Scroll back", show=False, priority=True),
        Binding("pagedown", "page(1)", "Scroll on", show=False, priority=True),
    ]

    @dataclass
    class CommandEntered(Message):
        line: str

    def __init__(self) -> None:
        super().__init__(id="translate")
        self.transcript, self.prompt = Transcript(), Prompt()
        self.last_line: str | None = None
        self._direction = Static(">", id="direction", markup=False)
        self._model = ""
        self._view: RunView | None = None  # None for a model that is not a run
        self._languages: tuple[str, str] | None = None
        self._decoding = Decoding()
        self._last_mapped: Entry | None = None
        self._waiting: deque[str] = deque()
        self._keyed_at = -float("inf")
        self._preloading = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def compose(self) -> ComposeResult:
        yield self.transcript
        yield Horizontal(self._direction, self.prompt, id="prompt-line")

    def follow(self, model: str, view: RunView | None) -> None:
        """Translate with this model from now on."""
        changed, self._model, self._view = model != self._model, model, view
        if changed:
            self._decoding = Decoding(self._decoding.beam)
            self._set_languages(_PRETRAINED_LANGUAGES if model == PRETRAINED else None)
        if view and view.corpus:
            self._set_languages((view.corpus.source_language, view.corpus.target_language))
        self._retitle()
        if changed or time.monotonic() - self._keyed_at < _ATTENTIVE_SECONDS:
            self.call_after_refresh(self._preload)

    def say(self, message: str, tone: str = "") -> None:
        self.transcript.add(partial(note, message, tone))

    def ask(self, line: str) -> None:
        self.last_line = line
        if not self.busy:
            self._answer_all()
        self._waiting.append(line)

    def on_prompt_line_entered(self, event: Prompt.LineEntered) -> None:
        if event.line.startswith("/"):
            self.post_message(self.CommandEntered(event.line))
        else:
            self.ask(event.line)

    def on_prompt_lines_pasted(self, event: Prompt.LinesPasted) -> None:
        if len(event.lines) > _MOST_PASTED:
            self.say(
                f"That is {len(event.lines):,} lines, and a paste may have {_MOST_PASTED}. "
                "For a whole file, use `attentui translate < FILE`.",
                "error",
            )
            return
        for line in event.lines:
            self.ask(line)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._retitle()
        if event.value and time.monotonic() - self._keyed_at >= _ATTENTIVE_SECONDS:
            self._preload()
        self._keyed_at = time.monotonic() if event.value else self._keyed_at

    def on_click(self) -> None:
        self.prompt.focus()

    def action_page(self, direction: int) -> None:
        rows = direction * max(1, self.transcript.size.height - 2)
        self.transcript.scroll_relative(y=rows, animate=False)

    def do_beam(self, argument: str) -> None:
        doubled = self._decoding.beam * 2 if self._decoding.beam < 8 else 1
        beam = _number(argument, WIDEST_BEAM, "beam") if argument else doubled
        self._decode_with(self._decoding._replace(beam=beam))

    async def do_layer(self, argument: str) -> None:
        count = (await self._shape()).decoder_layers
        layer = _pick(argument, self._decoding.layer, count, "layer", "auto")
        self._decode_with(self._decoding._replace(layer=layer))

    async def do_head(self, argument: str) -> None:
        count = (await self._shape()).heads
        head = _pick(argument, self._decoding.head, count, "head", "mean")
        self._decode_with(self._decoding._replace(head=head))

    def do_pin(self, argument: str) -> None:
        view, sentence = self._run_view(), self._sentence(argument)
        view.run.set_pins([*(view.run.pins() or []), sentence])
        when = "at each evaluation" if view.status.live else "if the run trains again"
        self.say(f"Pinned: {sentence}\nIt is retranslated {when}; /timeline shows how it changes.")

    def do_unpin(self, argument: str) -> None:
        run = self._run_view().run
        pins = run.pins() or []
        numbered = {str(number): pin for number, pin in enumerate(pins, 1)}
        sentence = numbered.get(argument) or argument or sides(self.last_line or "")[0]
        if sentence not in pins:
            listing = "".join(f"\n/unpin {number}  {pin}" for number, pin in numbered.items())
            raise UserError(f"Choose a pinned sentence:{listing}" if pins else "Nothing is pinned.")
        run.set_pins([pin for pin in pins if pin != sentence])
        self.say(f"Unpinned: {sentence}")

    def do_save(self, argument: str) -> None:
        kind = one_of(argument, KINDS, "save")
        if self._last_mapped is None:
            raise UserError("There is no map to save yet. Type a sentence first.")
        app = workbench(self)
        drawing = self._last_mapped.draw(app.canvas(max(80, self.transcript.size.width)))
        app.save_text(drawing, f"map {self._last_mapped.source}", kind)

    def do_clear(self, _: str) -> None:
        self.transcript.clear()

    async def _shape(self) -> ModelConfig:
        return await workbench(self).models.call(self._model, lambda t: t.config.model)

    @work
    async def _answer_all(self) -> None:
        while self._waiting:
            line, figure = self._waiting[0], Figure()
            try:
                await self._answer(line, figure)
            except (UserError, OSError) as error:
                self.transcript.redraw(figure, Entry(line, error=str(error)).draw)
            self._waiting.popleft()

    async def _answer(self, line: str, figure: Figure) -> None:
        def show_wait(reason: str) -> None:
            queue = f" ({len(self._waiting) - 1} more to follow)" if len(self._waiting) > 1 else ""
            self.transcript.redraw(figure, Entry(line, notices=[reason + queue]).draw)

        while (view := self._view) and view.status.live and view.run.weights() is None:
            show_wait(f"Waiting for the first weights of {view.run.name}...")
            await asyncio.sleep(0.25)
        models, beam = workbench(self).models, self._decoding.beam
        second = self._wants_second_opinion() and sides(line)[1] is None
        slow = self.set_timer(_PATIENCE, partial(show_wait, "Working..."))
        try:
            question = partial(answer, line, Path(self._model).name, self._decoding)
            entry = await models.call(self._model, question)
        finally:
            slow.stop()
        # The second opinion's line is kept for it, and it is asked for once the map is on screen.
        self.transcript.redraw(figure, replace(entry, second_opinion="" if second else None).draw)
        if second:
            await asyncio.sleep(0.05)
            with suppress(
                UserError, OSError
            ):  # an installation without it still has the run's answer
                other = await models.call(PRETRAINED, lambda model: model.translate(line, beam))
                entry = replace(entry, second_opinion=other.text)
            self.transcript.redraw(figure, entry.draw)
        self._last_mapped = entry if entry.maps else self._last_mapped

    @work
    async def _preload(self) -> None:
        if self._preloading:
            return
        self._preloading, model, models = True, self._model, workbench(self).models
        with suppress(UserError, OSError):  # the first sentence will say what is wrong
            if self._wants_second_opinion():
                await models.preload(PRETRAINED)
        with suppress(UserError, OSError):
            languages = await models.preload(model)
            if model == self._model:
                self._set_languages(languages)
        self._preloading = False
        if model != self._model:
            self._preload()

    def _wants_second_opinion(self) -> bool:
        view = self._view
        young = view is not None and (view.synthetic or view.status.seconds < _YOUNG_SECONDS)
        return young and self._languages == _PRETRAINED_LANGUAGES

    def _set_languages(self, languages: tuple[str, str] | None) -> None:
        if languages != self._languages:
            self._languages, arrow = languages, "->" if workbench(self).ascii_only else "→"
            self._direction.update(printable(arrow.join(languages) + " >") if languages else ">")

    def _retitle(self) -> None:
        synthetic = " (synthetic demo corpus)" if self._view and self._view.synthetic else ""
        hint = str(self._decoding)
        if (typed := self.prompt.value).startswith("/"):
            found = completions(typed[1:].partition(" ")[0])
            names = " ".join(f"/{command.name}" for command in found)
            hint = f"{found[0].usage}: {found[0].help}" if len(found) == 1 else names
        set_titles(self, f"Translate with {Path(self._model).name}{synthetic}", hint)

    def _decode_with(self, decoding: Decoding) -> None:
        self._decoding = decoding
        self._retitle()
        if self.last_line:
            self.ask(self.last_line)

    def _run_view(self) -> RunView:
        if self._view is None:
            raise UserError("Pins are kept in a run. Start one with /new, or open one with /runs.")
        return self._view

    def _sentence(self, argument: str) -> str:
        if not (sentence := argument or sides(self.last_line or "")[0]):
            raise UserError("Type a sentence first, or after /pin.")
        return sentence


def _number(argument: str, most: int, command: str, other: str = "") -> int:
    if argument not in map(str, range(1, most + 1)):
        raise UserError(f"/{command} takes a number from 1 to {most}{other and f', or {other}'}.")
    return int(argument)


def _pick(argument: str, now: int | None, most: int, command: str, default: str) -> int | None:
    """The number asked for; with no argument, the next one round."""
    if not argument:
        return None if now == most else (now or 0) + 1
    return None if argument == default else _number(argument, most, command, default)
