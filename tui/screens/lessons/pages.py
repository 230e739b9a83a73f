"""A lesson's text and the code that it names, drawn as figures: far quicker than widgets."""

from rich.markdown import Markdown
from rich.syntax import Syntax
from rich.theme import Theme

from tui.render.canvas import Canvas
from tui.render.figure import Figure
from tui.screens.lessons.texts import Lesson, source_of


def reading(number: int, lesson: Lesson, canvas: Canvas) -> Figure:
    styles = {
        **{f"markdown.h{level}": f"bold {canvas.series(0)}" for level in range(1, 7)},
        **dict.fromkeys(("markdown.item.bullet", "markdown.item.number"), canvas.series(0)),
        "markdown.code": canvas.series(1),
    }
    page = Markdown(lesson.body, _code_theme(canvas), hyperlinks=False)
    lines = canvas.sized(canvas.width - 1).rendered(page, Theme(styles))
    return Figure(lines, title=f"{number}. {lesson.title}")


def listing(lesson: Lesson, canvas: Canvas) -> Figure:
    sources = [(name, source_of(name)) for name in lesson.functions]
    code = "\n\n".join(
        f"# {source.place}\n{source.code}" if source else f"# There is no {name}"
        for name, source in sources
    )
    code = code or "# This lesson names no function of the engine."
    coloured = Syntax(code, "python", theme=_code_theme(canvas)).highlight(code)
    return Figure(list(coloured.split("\n")))


def _code_theme(canvas: Canvas) -> str:
    return "ansi_light" if canvas.light else "ansi_dark"
