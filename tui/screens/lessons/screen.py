"""The lessons: each one's text, its live figure, and the code that it names."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from engine.errors import UserError
from engine.runs import Run
from tui.asking import sides
from tui.screens.explorer.figure import Canvas, Figure
from tui.screens.explorer.pane import Pane
from tui.screens.explorer.question import Question, Study
from tui.screens.explorer.sentence_screen import SentenceScreen, study_of
from tui.screens.lessons.pages import listing, reading
from tui.screens.lessons.painter import Painter
from tui.screens.lessons.texts import FILES, read_lesson, teachers_folder
from tui.widgets.figure import workbench

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

_NUMBERS = range(1, len(FILES) + 1)


def _first_sentence(model: str) -> str:
    """For a run from another language than English, one of its pinned sentences."""
    with suppress(UserError, OSError):
        run = Run(Path(model))
        if (corpus := run.corpus()) and corpus.source_language != "en" and (pins := run.pins()):
            return pins[0]
    return "I want the red book."


def _measure(
    question: Question, number: int, turn: int, translator: "Translator"
) -> tuple[Study, Painter]:
    from tui.screens.lessons.figures import FIGURES  # on the model thread, where torch belongs

    study = study_of(question, translator)
    return study, FIGURES[number - 1](translator, study, turn)


class LessonsScreen(SentenceScreen):
    PANES = ("figure", "reading", "code")
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(n), f"lesson({n})", f"Lesson {n}", show=False) for n in _NUMBERS),
        Binding("pageup", "turn_page(-1)", "Previous lesson", show=False, priority=True),
        Binding("pagedown", "turn_page(1)", "Next lesson", priority=True),
        Binding("space", "turn_page(1)", show=False),
        Binding("tab", "next_pane(1)", "Text, code"),
        Binding("left_square_bracket", "turn(-1)", "Previous head or layer", show=False),
        Binding("right_square_bracket", "turn(1)", "Next head or layer", show=False),
        Binding("enter", "run_experiment", "Run the warm-up experiment", show=False),
    ]

    def __init__(self, model: str, text: str | None = None) -> None:
        tabs = {f"lesson({number})": str(number) for number in _NUMBERS}
        super().__init__(model, Question(*sides(text or _first_sentence(model))), tabs, "figure")
        self.number = 1
        self.reading, self.figure = Pane("Text", "reading"), Pane("Figure", "figure")
        self.code = Pane("In the code", "code")
        self.painter: Painter | None = None
        self._stop = self._turn = 0

    def compose_panes(self) -> ComposeResult:
        yield self.reading
        yield Container(self.figure, self.code, id="showing")

    def on_mount(self) -> None:
        self._read()

    async def consult(self) -> None:
        try:
            measure = partial(_measure, self.question, self.number, self._turn)
            study, painter = await self.compute(self.model, measure)
        except UserError:
            self._forget()
            raise
        self.heading.show(self.model, study, self.held)
        self.painter = painter
        self._stop_at(self._stop)

    def _forget(self) -> None:
        self.painter = None
        self.figure.clear()

    def _stop_at(self, stop: int) -> None:
        if (painter := self.painter) is None:
            return
        self._stop = stop = max(0, min(stop, painter.stops - 1))

        def paint(canvas: Canvas) -> Figure:
            figure = painter.paint(stop, canvas)
            figure.caption = painter.keys
            return figure

        self.figure.show(paint)

    def _read(self) -> None:
        """Afresh each time, so that a teacher's edit shows on coming back to its page."""
        try:
            lesson = read_lesson(self.number, teachers_folder())
        except (UserError, OSError) as error:
            workbench(self).tell(str(error), problem=True)
            lesson = read_lesson(self.number, None)
        self.heading.select(f"lesson({self.number})")
        for pane, drawing in ((self.reading, partial(reading, self.number)), (self.code, listing)):
            pane.scroll_home(animate=False, immediate=True)
            pane.show(partial(drawing, lesson))

    def action_lesson(self, number: int) -> None:
        self.number, self._stop, self._turn = number, 0, 0
        self._forget()
        self.ask(self.question)
        self._read()

    def action_turn_page(self, step: int) -> None:
        if self.number + step in _NUMBERS:
            self.action_lesson(self.number + step)

    def action_turn(self, step: int) -> None:
        self._turn += step
        self.ask(self.question)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "run_experiment" or self.number == _NUMBERS[-1]

    def action_run_experiment(self) -> None:
        workbench(self).action_experiment()

    @on(Pane.Moved)
    def _moved(self, event: Pane.Moved) -> None:
        if event.down or event.pane is self.code:
            event.pane.scroll_relative(8 * event.right, event.down, animate=False)
        else:
            self._stop_at(self._stop + event.right)

    @on(Pane.Pointed)
    def _pointed(self, event: Pane.Pointed) -> None:
        match event.clicked, event.spot:
            case True, int(stop) | (int(stop), int()):
                self._stop_at(stop)

    def figure_to_save(self, colourless: bool) -> tuple[str, Figure] | None:
        pane = self.query_one(f"#{self.pane}", Pane)
        name = Path(FILES[self.number - 1]).stem
        return (name, pane.titled(colourless)) if pane.figure.lines else None
