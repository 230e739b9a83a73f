"""The lessons: each one's text, its live figure, and the code that it names."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from engine.analysis.questions import EXAMPLE, Analysis, Question, analyse
from engine.errors import UserError
from engine.runs import Run
from tui.render.figure import Drawing, Figure
from tui.screens.chooser import ModelChooser
from tui.screens.lessons.figures import LessonFigure, figure_module
from tui.screens.lessons.pages import listing, reading
from tui.screens.lessons.texts import FILES, read_lesson, teachers_folder
from tui.screens.sentence import SentenceScreen
from tui.widgets.pane import Pane

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

_NUMBERS = range(1, len(FILES) + 1)


def _first_sentence(model: str) -> str:
    """For a run from another language than English, one of its pinned sentences."""
    with suppress(UserError, OSError):
        run = Run(Path(model))
        if (corpus := run.corpus()) and corpus.source_language != "en" and (pins := run.pins()):
            return pins[0]
    return EXAMPLE


class LessonsScreen(SentenceScreen):
    PANES = ("figure", "reading", "code")
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(n), f"lesson({n})", f"Lesson {n}", show=False) for n in _NUMBERS[:9]),
        Binding("pageup", "turn_page(-1)", "Previous lesson", show=False, priority=True),
        Binding("pagedown", "turn_page(1)", "Next lesson", priority=True),
        Binding("space", "turn_page(1)", show=False),
        Binding("tab", "next_pane(1)", "Text, code"),
        Binding("left_square_bracket", "vary(-1)", "Previous head or layer", show=False),
        Binding("right_square_bracket", "vary(1)", "Next head or layer", show=False),
        Binding("enter", "try_it", "Run the lesson's experiment", show=False),
    ]

    def __init__(self, model: str, line: str, chooser: ModelChooser) -> None:
        tabs = {f"lesson({number})": str(number) for number in _NUMBERS}
        question = Question.parse(line or _first_sentence(model))
        super().__init__(model, question, tabs, chooser)
        self.number = 1
        self.reading = Pane("Text", "reading", has_cursor=True)
        self.figure = Pane("Figure", "figure", has_cursor=True)
        self.code = Pane("In the code", "code")
        self._measured: LessonFigure | None = None
        self._cursor: int | None = None  # until the lesson's figure has placed it
        self._variant = 0
        self._enter_action = ""

    def compose_panes(self) -> ComposeResult:
        yield self.reading
        yield Container(self.figure, self.code, id="showing")

    def on_mount(self) -> None:
        self._read()

    async def consult(self) -> Analysis:
        module = await self.models.submit(partial(figure_module, FILES[self.number - 1]))
        self._enter_action = getattr(module, "ON_ENTER", "")
        question, variant = self.question, self._variant

        def measure(translator: "Translator") -> tuple[Analysis, LessonFigure | None]:
            analysis = analyse(translator, question)
            return analysis, module.measure(translator, analysis, variant) if module else None

        analysis, self._measured = await self.compute(self.model, measure)
        self._move_to(self._cursor)
        return analysis

    def show_instead(self, drawing: Drawing) -> None:
        self._measured = None
        self.figure.show(drawing)

    def figure_will_change(self, key: str) -> bool:
        return key != "space" and (self.pane == "figure" or key not in ("up", "down"))

    def _move_to(self, cursor: int | None) -> None:
        if measured := self._measured:
            cursor = measured.start if cursor is None else cursor
            self._cursor = max(0, min(cursor, measured.positions - 1))
            draw = partial(measured.draw, self._cursor)
            self.figure.show(lambda canvas: replace(draw(canvas), caption=measured.caption))

    def _read(self) -> None:
        """Read each time, so that a teacher's edit shows on coming back to its page."""
        try:
            lesson = read_lesson(self.number, teachers_folder())
        except (UserError, OSError) as error:
            self.tell(str(error), problem=True)
            lesson = read_lesson(self.number, None)
        self.heading.select(f"lesson({self.number})")
        for pane, drawing in ((self.reading, partial(reading, self.number)), (self.code, listing)):
            pane.scroll_home(animate=False, immediate=True)
            pane.show(partial(drawing, lesson))

    def action_lesson(self, number: int) -> None:
        self.number, self._cursor, self._variant, self._enter_action = number, None, 0, ""
        self.show_instead(lambda _: [])
        self.ask(self.question)
        self._read()

    def action_turn_page(self, step: int) -> None:
        if self.number + step in _NUMBERS:
            self.action_lesson(self.number + step)

    def action_vary(self, step: int) -> None:
        self._variant += step
        self.ask(self.question)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "try_it" or bool(self._enter_action)

    async def action_try_it(self) -> None:
        await self.run_action(self._enter_action)

    @on(Pane.Moved)
    def _moved(self, event: Pane.Moved) -> None:
        if event.down:
            event.pane.scroll_by(0, event.down)
        elif self._cursor is not None:
            self._move_to(self._cursor + event.right)

    @on(Pane.Pointed)
    def _pointed(self, event: Pane.Pointed) -> None:
        match event.clicked, event.spot:
            case True, int(cursor) | (int(cursor), int()):
                self._move_to(cursor)

    def figure_to_save(self, colourless: bool) -> tuple[str, Figure] | None:
        pane = self.query_one(f"#{self.pane}", Pane)
        name = Path(FILES[self.number - 1]).stem
        return (name, pane.titled(colourless)) if pane.figure.lines else None
