"""What the REPL shows for each thing typed, and a pinned sentence as it once was."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from rich.text import Text

from engine.decoding.results import AttentionMap
from engine.runs import PinRecord
from tui.render.attention_map import attention_map
from tui.render.canvas import Canvas
from tui.render.figure import Figure, Part, beside, stacked
from tui.safe_text import printable

_LONGEST_ECHO = 240  # characters; more would push the translation out of sight
_DOUBTFUL = 0.1  # the probability under which a word of the user's is marked


@dataclass(frozen=True)
class Entry:
    source: str
    translation: str | None = None
    origin: str = ""  # which weights gave it
    second_opinion: str | None = None  # the pretrained model's
    word_probabilities: Sequence[tuple[str, float]] = ()
    notices: Sequence[str] = ()
    error: str = ""
    maps: Sequence[AttentionMap] = field(default=(), compare=False)

    def draw(self, canvas: Canvas) -> Figure:
        lead = Text("> ", f"bold {canvas.tone('primary')}")
        echo = Text(printable(self.source[:_LONGEST_ECHO]))
        if len(self.source) > _LONGEST_ECHO:
            echo.append(f"... ({len(self.source):,} characters)", "dim")
        parts: list[Part] = [canvas.wrapped(echo, lead)]
        if self.translation is not None:
            style = f"bold {canvas.tone('success')}"
            parts.append(_credited(Text(printable(self.translation), style), self.origin, canvas))
        if self.second_opinion is not None:
            parts.append(_credited(Text(printable(self.second_opinion)), "pretrained", canvas))
        if self.word_probabilities:
            words = (_scored(word, chance, canvas) for word, chance in self.word_probabilities)
            parts.append(canvas.wrapped(Text("  ").join(words), "  "))
        parts += [note(notice, "warning", canvas) for notice in self.notices]
        if self.error:
            parts.append(note(self.error, "error", canvas))
        return stacked(parts, (_map(each, canvas) for each in self.maps))


def note(message: str, tone: str, canvas: Canvas) -> Figure:
    lines = (Text(printable(line), canvas.tone(tone) or "dim") for line in message.split("\n"))
    return stacked(canvas.wrapped(line, "  ") for line in lines)


def pinned_entry(record: PinRecord) -> Entry:
    weights = np.array(record.attention, np.float32)
    seen = AttentionMap(record.target_words, record.source_words, weights)
    return Entry(record.source, record.translation, f"step {record.step}", maps=[seen])


def _credited(text: Text, origin: str, canvas: Canvas) -> Text:
    return canvas.spread(canvas.wrapped(text, "  "), Text(printable(origin), "dim"))


def _scored(word: str, chance: float, canvas: Canvas) -> Text:
    style = f"underline {canvas.tone('warning')}" if chance < _DOUBTFUL else ""
    return Text.assemble((printable(word), style), (f" {chance:.0%}", "dim"))


def _map(seen: AttentionMap, canvas: Canvas) -> Figure:
    drawn = attention_map(seen, canvas.width - 2, ascii_only=canvas.ascii_only, light=canvas.light)
    return beside(Figure(), drawn)  # the empty column indents it
