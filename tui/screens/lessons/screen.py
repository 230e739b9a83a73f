"""The lessons: each one's text, its live figure, and the code that it names."""

from contextlib import suppress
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
from tui.screens.lessons.texts import FILES, read_lesson, tab_name, teachers_folder
from tui.screens.sentence import SentenceScreen
from tui.widgets.pane import Pane

if TYPE_CHECKING:
    from engine.decoding.translator import Translator

_NUMBERS = range(len(FILES))
_KEYS = (*"0123456789", "plus")
_BY_NUMBER = "A lesson by its number; + is 10"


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
        Binding("pageup", "turn_page(-1)", "Previous lesson", show=False, priority=True),
        Binding("pagedown", "turn_page(1)", "Next", tooltip="Next lesson", priority=True),
        Binding("space", "turn_page(1)", "Next lesson", show=False),
        Binding("tab", "next_pane(1)", "Text, code", tooltip="The whole text, then its code"),
        Binding("question_mark", "quiz", "Question", tooltip="Show or hide the lesson's question"),
        Binding("left_square_bracket", "vary(-1)", "Previous head, layer or value", show=False),
        Binding("right_square_bracket", "vary(1)", "Next head, layer or value", show=False),
        Binding("enter", "enter", "Open a block's lesson, a view or the experiment", show=False),
        *(
            Binding(
                key,
                f"lesson({number})",
                f"Lesson {tab_name(number)}",
                show=False,
                tooltip=_BY_NUMBER,
            )
            for key, number in zip(_KEYS, _NUMBERS, strict=False)
        ),
    ]

    def __init__(self, model: str, line: str, chooser: ModelChooser) -> None:
        tabs = {f"lesson({number})": tab_name(number) for number in _NUMBERS}
        question = Question.parse(line or _first_sentence(model))
        super().__init__(model, question, tabs, chooser)
        self.number = 0
        self.reading = Pane("Text", "reading", has_cursor=True)
        self.figure = Pane("Figure", "figure", has_cursor=True)
        self.code = Pane("In the code", "code")
        self._measured: LessonFigure | None = None
        self._cursor: int | None = None  # until the lesson's figure has placed it
        self._block: int | None = None  # the overview's cursor, for coming back to it
        self._variant = self._view = 0
        self._enter_action, self._quizzing = "", False

    def compose_panes(self) -> ComposeResult:
        yield self.reading
        yield Container(self.figure, self.code, id="showing")

    def on_mount(self) -> None:
        self._read()

    async def consult(self) -> Analysis:
        module = await self.models.submit(partial(figure_module, FILES[self.number]))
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
        return key not in ("space", "0") and (self.pane == "figure" or key not in ("up", "down"))

    def _move_to(self, cursor: int | None) -> None:
        if measured := self._measured:
            cursor = measured.start if cursor is None else cursor
            self._cursor = max(0, min(cursor, measured.positions - 1))
            self.figure.show(partial(measured.page, self._view, self._cursor))

    def _read(self) -> None:
        """Read each time, so that a teacher's edit shows on coming back to its page."""
        try:
            lesson = read_lesson(self.number, teachers_folder())
        except (UserError, OSError) as error:
            self.tell(str(error), problem=True)
            lesson = read_lesson(self.number, None)
        self.heading.select(f"lesson({self.number})")
        if self._quizzing:
            lesson = lesson._replace(title=f"{lesson.title}: a question")
        page = lesson._replace(body=lesson.question or "It has none.") if self._quizzing else lesson
        self.reading.show(partial(reading, self.number, page))
        self.code.show(partial(listing, lesson))
        for pane in (self.reading, self.code):
            pane.scroll_home(animate=False, immediate=True)

    def action_quiz(self) -> None:
        self._quizzing = not self._quizzing
        self._read()

    def action_lesson(self, number: int) -> None:
        self._block = self._cursor if self.number == 0 else self._block
        self.number, self._cursor = number, self._block if number == 0 else None
        self._variant, self._view, self._enter_action, self._quizzing = 0, 0, "", False
        self.show_instead(lambda _: [])
        self.figure.scroll_home(animate=False, immediate=True)  # the next may come before a layout
        self.ask(self.question)
        self._read()

    def action_turn_page(self, step: int) -> None:
        if self.number + step in _NUMBERS:
            self.action_lesson(self.number + step)

    def action_vary(self, step: int) -> None:
        self._variant += step
        self.ask(self.question)

    async def action_enter(self) -> None:
        if self._enter_action:
            await self.run_action(self._enter_action)
        elif self._measured and self._measured.links:
            self.action_lesson(self._measured.links[self._cursor or 0])
        else:
            self._view += 1
            self._move_to(self._cursor)

    @on(Pane.Moved)
    def _moved(self, event: Pane.Moved) -> None:
        """Up and Down scroll what does not fit, except in a diagram, which follows its cursor."""
        diagram = bool(self._measured and self._measured.links)
        if event.down and (event.pane is self.reading or (event.pane.max_scroll_y and not diagram)):
            event.pane.scroll_by(0, event.down)
        elif self._cursor is not None:
            self._move_to(self._cursor + event.right + event.down)

    @on(Pane.Pointed)
    def _pointed(self, event: Pane.Pointed) -> None:
        match event.clicked, event.spot:
            case True, int(cursor) | (int(cursor), int()):
                self._move_to(cursor)

    def figure_to_save(self, colourless: bool) -> tuple[str, Figure] | None:
        pane = self.query_one(f"#{self.pane}", Pane)
        name = Path(FILES[self.number]).stem
        return (name, pane.titled(colourless)) if pane.figure.lines else None
