"""The lines above the panes: tabs, the model, the sentence, its translation and any notice."""

from pathlib import Path

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.widgets import Input, Static

from engine.analysis.questions import ARCHITECTURES, Analysis
from tui.safe_text import printable

_LONGEST_LINE = 4000  # characters


def model_name(model: str) -> str:
    return printable(Path(model).name.removesuffix(".safetensors"))


def model_line(model: str, analysis: Analysis) -> str:
    return (
        f"{model_name(model)}, {ARCHITECTURES[analysis.config.model.arch]}, step {analysis.step:,}"
    )


class Tab(Static):
    ALLOW_SELECT = False

    def __init__(self, name: str, action: str) -> None:
        super().__init__(name, markup=False)
        self.action = action

    async def on_click(self) -> None:
        await self.screen.run_action(self.action)


class SentenceInput(Input):
    def validate_value(self, value: str) -> str:
        return printable(value)


class Heading(VerticalGroup):
    def __init__(self, tabs: dict[str, str]) -> None:
        """`tabs` maps the screen's actions to their labels."""
        super().__init__()
        self.tabs = [Tab(name, action) for action, name in tabs.items()]
        self.input = SentenceInput(
            placeholder="Type a sentence, or source => target",
            max_length=_LONGEST_LINE,
            select_on_focus=False,
            compact=True,
        )
        self._parts = {
            name: Static(id=name) for name in ("model", "from", "into", "translation", "notice")
        }
        self._shown: dict[str, Content] = {}

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(*self.tabs, self._parts["model"], id="tabs")
        yield HorizontalGroup(self._parts["from"], self.input, Static("type to change", id="hint"))
        yield HorizontalGroup(self._parts["into"], self._parts["translation"])
        yield self._parts["notice"]

    def select(self, action: str) -> None:
        for tab in self.tabs:
            tab.set_class(tab.action == action, "-selected")

    def write(self, line: str) -> None:
        self.input.value = line[:_LONGEST_LINE]
        self.input.cursor_position = len(self.input.value)

    def wait_for(self, model: str) -> None:
        self._set("model", model_name(model))
        self._set("from", ">")
        self.explain("Loading the model...")

    def explain(self, notice: str) -> None:
        """Show why there is no translation."""
        self._set("translation", "")
        self._set("notice", printable(notice))

    def show(self, model: str, analysis: Analysis, held: bool) -> None:
        sentence, question = analysis.xray.sentence, analysis.question
        remarks = []
        if question.target is not None:
            remarks.append(f"yours, scored {sentence.score:.2f}")
        if question.prefix or question.rank is not None:
            remarks.append("steered by you")
        if question.off:
            remarks.append(f"{len(question.off)} head{'s' * (len(question.off) > 1)} off")
        notices = list(analysis.notices)  # these are about the model's own translation
        if remarks:
            same = sentence.target_ids == analysis.usual.target_ids
            usual = " the same." if same else f": {analysis.usual.text}"
            notices.insert(0, f"Left alone, it writes{usual}")
        remark = f"  ({', '.join(remarks)})" if remarks else ""
        self._set("model", model_line(model, analysis) + (" (held)" if held else ""))
        self._set("from", f"{printable(analysis.corpus.source_language)} >")
        self._set("into", f"{printable(analysis.corpus.target_language)}  ")
        self._set("translation", Content.assemble(printable(sentence.text), (remark, "not bold")))
        self._set("notice", "\n".join(map(printable, notices)))

    def _set(self, name: str, text: Content | str) -> None:
        content = Content(text) if isinstance(text, str) else text
        if self._shown.get(name) != content:
            self._shown[name] = content
            self._parts[name].update(content)
            self._parts[name].display = bool(content)
