"""Type a sentence; see its translation and its attention map."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widgets import Input, Static

from engine.analysis.live_model import short_name, split_direction
from engine.analysis.questions import Question, reply
from engine.decoding.results import DEFAULT_BEAM, WIDEST_BEAM
from engine.errors import UserError
from engine.runs.view import RunView
from engine.system.paths import PRETRAINED
from tui.commands import completions, one_of
from tui.render.entries import Entry, note
from tui.safe_text import printable
from tui.screens.base import BACKGROUND
from tui.screens.main.prompt import Prompt
from tui.screens.main.transcript import Transcript
from tui.services.models import SLOW_SECONDS, ModelService
from tui.services.saving import KINDS, Kind, save_figure
from tui.widgets.figure_view import ASCII, FigureView, canvas_for, set_titles

_PRETRAINED_LANGUAGES = "en", "es"
_MOST_PASTED = 50
_YOUNG_SECONDS = 300  # a run with less training gets the pretrained model's second opinion
_PRELOAD_SECONDS = 60  # for this long after a key, new weights are loaded before they are needed


class Decoding(NamedTuple):
    beam: int = DEFAULT_BEAM
    layer: int | None = None  # from 1; None is the layer that aligns words best
    head: int | None = None  # from 1; None is the mean of all

    def __str__(self) -> str:
        heads = f"head {self.head}" if self.head else "mean of heads"
        return f"beam {self.beam} · layer {self.layer or 'auto'} · {heads}"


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

    def __init__(self, models: ModelService) -> None:
        super().__init__(id="translate")
        self._models = models
        self.transcript, self.prompt = Transcript(), Prompt()
        self.last_line: str | None = None
        self._direction = Static(">", id="direction", markup=False)
        self._model = ""
        self._view: RunView | None = None  # None for a model that is not a run
        self._languages: tuple[str, str] | None = None
        self._decoding = Decoding()
        self._last_mapped: Entry | None = None
        self._jobs: deque[Callable[[], Awaitable[None]]] = deque()  # done in order
        self._keyed_at = -float("inf")

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def run_is_starting(self) -> bool:
        """Loading torch here too would delay the run's first step."""
        return self._view is not None and self._view.is_starting()

    @property
    def last_sentence(self) -> str:
        return Question.parse(self.last_line or "").text

    def compose(self) -> ComposeResult:
        yield self.transcript
        yield Horizontal(self._direction, self.prompt, id="prompt-line")

    def follow(self, model: str, view: RunView | None) -> None:
        """Translate with this model from now on."""
        was_starting = self.run_is_starting
        changed, self._model, self._view = model != self._model, model, view
        if changed:
            self._decoding = Decoding(self._decoding.beam)
            self._set_languages(_PRETRAINED_LANGUAGES if model == PRETRAINED else None)
        if view and view.corpus and not split_direction(model)[1]:
            self._set_languages((view.corpus.source_language, view.corpus.target_language))
        self._retitle()
        is_new = (changed or was_starting) and not self.run_is_starting
        if is_new or time.monotonic() - self._keyed_at < _PRELOAD_SECONDS:
            self.call_after_refresh(self._preload)

    def say(self, message: str, tone: str = "") -> None:
        self.transcript.add(partial(note, message, tone))

    def ask(self, line: str) -> None:
        self.last_line = line
        place = self.transcript.add()
        self._queue(partial(self._answer, line, place, self._model, self._decoding))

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
        if event.value and time.monotonic() - self._keyed_at >= _PRELOAD_SECONDS:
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
        count = await self._models.call(self._model, lambda t: t.config.model.decoder_layers)
        layer = _pick(argument, self._decoding.layer, count, "layer", "auto")
        self._decode_with(self._decoding._replace(layer=layer))

    async def do_head(self, argument: str) -> None:
        count = await self._models.call(self._model, lambda t: t.config.model.heads)
        head = _pick(argument, self._decoding.head, count, "head", "mean")
        self._decode_with(self._decoding._replace(head=head))

    def do_pin(self, argument: str) -> None:
        view, sentence = self._run_view(), argument or self.last_sentence
        if not sentence:
            raise UserError("Type a sentence first, or after /pin.")
        view.run.set_pins([*(view.run.pins() or []), sentence])
        when = "at each evaluation" if view.status.live else "if the run trains again"
        shown = "it from the first step" if view.run.snapshot_steps() else "how it changes"
        self.say(f"Pinned: {sentence}\nIt is retranslated {when}; /timeline shows {shown}.")

    def do_unpin(self, argument: str) -> None:
        run = self._run_view().run
        pins = run.pins() or []
        numbered = {str(number): pin for number, pin in enumerate(pins, 1)}
        sentence = numbered.get(argument) or argument or self.last_sentence
        if sentence not in pins:
            listing = "".join(f"\n/unpin {number}  {pin}" for number, pin in numbered.items())
            raise UserError(f"Choose a pinned sentence:{listing}" if pins else "Nothing is pinned.")
        run.set_pins([pin for pin in pins if pin != sentence])
        self.say(f"Unpinned: {sentence}")

    def do_save(self, argument: str) -> None:
        self._queue(partial(self._save, one_of(argument, KINDS, "save")))

    def do_clear(self, _: str) -> None:
        self.transcript.clear()

    def _queue(self, job: Callable[[], Awaitable[None]]) -> None:
        self._jobs.append(job)  # first, because a worker starts at once
        if len(self._jobs) == 1:
            self._do_jobs()

    @work(group=BACKGROUND)
    async def _do_jobs(self) -> None:
        while self._jobs:
            await self._jobs[0]()
            self._jobs.popleft()

    async def _save(self, kind: Kind) -> None:
        if self._last_mapped is None:
            self.say("There is no map to save yet. Type a sentence first.", "error")
            return
        figure = self._last_mapped.draw(canvas_for(self, max(80, self.transcript.size.width)))
        save_figure(self.app, figure, f"map {self._last_mapped.source}", kind)

    async def _answer(self, line: str, place: FigureView, model: str, decoding: Decoding) -> None:
        def show(entry: Entry) -> None:
            self.transcript.redraw(place, entry.draw)

        def show_wait(reason: str) -> None:
            queue = f" ({len(self._jobs) - 1} more to follow)" if len(self._jobs) > 1 else ""
            show(Entry(line, notices=[reason + queue]))

        question, beam = Question.parse(line), decoding.beam
        layer, head = (number and number - 1 for number in (decoding.layer, decoding.head))
        with suppress(OSError):  # the model's thread will say what is wrong
            while model == self._model and (view := self._view) and view.awaits_weights():
                show_wait(f"Waiting for the first weights of {view.run.name}...")
                await asyncio.sleep(0.25)
        second = model == self._model and self._wants_second_opinion() and question.target is None
        slow = self.set_timer(SLOW_SECONDS, partial(show_wait, "Working..."))
        try:
            ask = partial(reply, question=question, beam=beam, layer=layer, head=head)
            text, step, notices, maps, probabilities = await self._models.call(model, ask)
        except UserError as error:
            show(Entry(line, error=str(error)))
            return
        finally:
            slow.stop()
        origin = short_name(model) + f", step {step}" * (step is not None)
        entry = Entry(line, text, origin, None, probabilities, notices, maps=maps)
        if second:
            show(replace(entry, second_opinion=""))  # an empty line keeps the map from jumping
            await asyncio.sleep(0.05)  # lets the map be painted first
            with suppress(UserError):  # the pretrained model may not be installed
                other = await self._models.call(PRETRAINED, lambda t: t.translate(line, beam))
                more = [f"{PRETRAINED}: {each}" for each in other.notices if each not in notices]
                entry = replace(entry, second_opinion=other.text, notices=notices + more)
        show(entry)
        self._last_mapped = entry if maps else self._last_mapped

    @work(group=f"{BACKGROUND} preloading", exclusive=True)
    async def _preload(self) -> None:
        for model in [PRETRAINED] * self._wants_second_opinion() + [self._model]:
            with suppress(UserError):  # the first sentence will say what is wrong
                corpus = (await self._models.preload(model)).corpus
                if model == self._model:
                    self._set_languages((corpus.source_language, corpus.target_language))

    def _wants_second_opinion(self) -> bool:
        view = self._view
        young = view is not None and (view.synthetic or view.status.seconds < _YOUNG_SECONDS)
        return young and self._languages == _PRETRAINED_LANGUAGES

    def _set_languages(self, languages: tuple[str, str] | None) -> None:
        if languages != self._languages:
            self._languages, arrow = languages, "->" if self.app.has_class(ASCII) else "→"
            self._direction.update(printable(arrow.join(languages) + " >") if languages else ">")

    def _retitle(self) -> None:
        synthetic = " (synthetic demo corpus)" if self._view and self._view.synthetic else ""
        hint = str(self._decoding)
        if (typed := self.prompt.value).startswith("/"):
            found = completions(typed[1:].partition(" ")[0])
            names = " ".join(f"/{command.name}" for command in found)
            hint = f"{found[0].usage}: {found[0].help}" if len(found) == 1 else names
        set_titles(self, f"Translate with {short_name(self._model)}{synthetic}", hint)

    def _decode_with(self, decoding: Decoding) -> None:
        self._decoding = decoding
        self._retitle()
        if self.last_line:
            self.ask(self.last_line)

    def _run_view(self) -> RunView:
        if self._view is None:
            raise UserError("Pins are kept in a run. Start one with /new, or open one with /runs.")
        return self._view


def _number(argument: str, most: int, command: str, other: str = "") -> int:
    if argument not in map(str, range(1, most + 1)):
        raise UserError(f"/{command} takes a number from 1 to {most}{other and f', or {other}'}.")
    return int(argument)


def _pick(argument: str, now: int | None, most: int, command: str, default: str) -> int | None:
    """The number asked for; with no argument, the next, and after the last the default."""
    if not argument:
        return None if now == most else (now or 0) + 1
    return None if argument == default else _number(argument, most, command, default)
