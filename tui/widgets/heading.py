"""The lines above the panes: tabs, the model, the sentence, its translation and any notices."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup
from textual.widgets import Input, Static

from engine.analysis.questions import Analysis
from tui.render.canvas import Canvas
from tui.render.figure import CHOSEN, Box, Drawing, Figure, beside, flowed
from tui.safe_text import printable
from tui.widgets.figure_view import FigureView

_LONGEST_LINE = 4000  # characters


class SentenceInput(Input):
    def validate_value(self, value: str) -> str:
        return printable(value[:_LONGEST_LINE])


class Heading(VerticalGroup):
    def __init__(self, tabs: dict[str, str]) -> None:
        """`tabs` maps the screen's actions to their labels."""
        super().__init__()
        hint = "Type a sentence, or source => target"
        self.input = SentenceInput(placeholder=hint, select_on_focus=False, compact=True)
        self._tabs, self._selected, self._model = tabs, "", ""
        self._top, self._translation, self._notices = (
            FigureView(id=name) for name in ("tabs", "translation", "notices")
        )
        self._language = Static(">", id="language", markup=False)

    def compose(self) -> ComposeResult:
        yield self._top
        yield HorizontalGroup(self._language, self.input, Static("type to change", id="hint"))
        yield from (self._translation, self._notices)

    async def on_click(self, event: events.Click) -> None:
        if event.widget is self._top and (action := self._top.figure.spot_at(event.x, event.y)):
            await self.screen.run_action(str(action))

    def select(self, action: str) -> None:
        self._selected = action
        self._top.show(self._draw_top)

    def write(self, line: str) -> None:
        self.input.value = line
        self.input.cursor_position = len(self.input.value)

    def explain(self, model: str, notice: str) -> None:
        """Show why there is no translation."""
        self._show(model, lambda _: [], [notice])

    def show(self, model: str, analysis: Analysis) -> None:
        sentence, question, usual = analysis.xray.sentence, analysis.question, analysis.usual
        remarks, notices = [], analysis.notices
        if question.target is not None:
            remarks.append(f"yours, scored {sentence.score:.2f}")
        if question.prefix or question.rank is not None:
            remarks.append("steered by you")
        if question.off:
            remarks.append(f"{len(question.off)} head{'s' * (len(question.off) > 1)} off")
        text = Text.assemble((printable(sentence.text), "bold"))
        if remarks:
            text.append(f"  ({', '.join(remarks)})")
            own = " the same." if sentence.target_ids == usual.target_ids else f": {usual.text}"
            notices = [f"Left alone, it writes{own}", *notices]
        self._language.update(f"{printable(analysis.corpus.source_language)} >")
        lead = f"{printable(analysis.corpus.target_language)}   "
        self._show(
            model, lambda c: c.wrapped(text, Text(lead, f"bold {c.tone('primary')}")), notices
        )

    def _show(self, model: str, translation: Drawing, notices: Sequence[str]) -> None:
        self._model = model
        self._top.show(self._draw_top)
        self._translation.show(translation)
        self._notices.show(
            lambda c: [c.wrapped(printable(n), "", c.tone("warning")) for n in notices]
        )

    def _draw_top(self, canvas: Canvas) -> Figure:
        """The tabs and then the model, on one line or two. If need be, only one tab is named."""
        model = Text(printable(self._model))
        tabs = [self._tab(action, name, canvas) for action, name in self._tabs.items()]
        rows = flowed(
            tabs, canvas.width - 1, gap=int(canvas.width > 80 or len(tabs) > 6), row_gap=0
        )
        if len(rows.lines) > (1 if self.screen.has_class("-flat") else 2):
            short = {a: n if a == self._selected else n.split()[0] for a, n in self._tabs.items()}
            rows = beside(*(self._tab(*each, canvas) for each in short.items()), gap=0)
        last = rows.lines[-1]
        room = canvas.width - last.cell_len - 2
        model.truncate(max(1, room), overflow="ellipsis")
        model.pad_left(1 + room - model.cell_len)
        rows.lines[-1] = last + model
        return rows

    def _tab(self, action: str, name: str, canvas: Canvas) -> Figure:
        number, space, words = name.partition(" ")
        text = Text.assemble(" ", (number, f"bold {canvas.tone('primary')}"), space, words)
        if action == self._selected:
            text = Text.assemble(" ", (name, f"{CHOSEN} {canvas.tone('primary')}"))
        return Figure([text], {action: Box(0, 0, text.cell_len, 1)})
