"""A drawing as lines of text, and ways to lay several out."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from tui.render.canvas import Canvas
from tui.safe_text import printable

CHOSEN = "bold reverse"


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass
class Figure:
    lines: list[Text] = field(default_factory=list)
    spots: dict[Hashable, Box] = field(default_factory=dict)  # what can be pointed at
    chosen: Hashable = None  # the spot to keep in view
    title: str = ""
    caption: str = ""

    @classmethod
    def of(cls, part: "Part") -> "Figure":
        if isinstance(part, Text):
            return cls(list(part.split(allow_blank=True)) if "\n" in part.plain else [part])
        return part if isinstance(part, Figure) else stacked(*part)

    @property
    def width(self) -> int:
        return max((line.cell_len for line in self.lines), default=0)

    @property
    def text(self) -> Text:
        return Text("\n", no_wrap=True, overflow="crop").join(self.lines)

    def spot_at(self, x: int, y: int) -> Hashable:
        for spot, box in self.spots.items():
            if 0 <= x - box.x < box.width and 0 <= y - box.y < box.height:
                return spot
        return None

    def neighbour(self, right: int, down: int) -> Hashable:
        """The nearest spot in one direction from the chosen one, or that one at the edge."""
        if self.chosen not in self.spots:
            return self.chosen
        here = self.spots[self.chosen]
        distances = {}
        for spot, there in self.spots.items():
            x, y = there.x - here.x, there.y - here.y
            if x * right > 0 and abs(y) < here.height:
                distances[spot] = abs(y), abs(x)
            elif y * down > 0 and abs(x) < here.width:
                distances[spot] = 0, abs(y)
            elif y * down > 0:
                distances[spot] = abs(y), abs(x)
        return min(distances, key=distances.__getitem__, default=self.chosen)


Part = Figure | Text | Iterable["Part"]  # an iterable's parts go one under another
Drawing = Callable[[Canvas], Part]


def stacked(*parts: Part, gap: int = 0) -> Figure:
    whole = Figure()
    for figure in map(Figure.of, parts):
        if whole.lines and figure.lines:
            whole.lines += [Text()] * gap
        _take_spots(whole, figure, 0, len(whole.lines))
        whole.lines += figure.lines
    return whole


def beside(*columns: Part, gap: int = 2) -> Figure:
    figures = [Figure.of(column) for column in columns]
    whole, widths = Figure(), [figure.width + gap for figure in figures]
    for index, figure in enumerate(figures):
        _take_spots(whole, figure, sum(widths[:index]), 0)
    for parts in zip_longest(*(figure.lines for figure in figures), fillvalue=Text()):
        line = Text()
        for part, width in zip(parts[:-1], widths, strict=False):
            line.append_text(part).append(" " * (width - part.cell_len))
        whole.lines.append(line.append_text(parts[-1]))
    return whole


def flowed(figures: Sequence[Figure], width: int, gap: int = 2, row_gap: int = 1) -> Figure:
    """Side by side, going on below when the width runs out."""
    rows: list[list[Figure]] = [[]]
    for figure in figures:
        if rows[-1] and sum(each.width + gap for each in rows[-1]) + figure.width > width:
            rows.append([])
        rows[-1].append(figure)
    return stacked(*(beside(*row, gap=gap) for row in rows), gap=row_gap)


def _take_spots(whole: Figure, part: Figure, x: int, y: int) -> None:
    for spot, box in part.spots.items():
        whole.spots[spot] = box._replace(x=box.x + x, y=box.y + y)
    if part.chosen is not None:
        whole.chosen = part.chosen


def label(token: str, width: int = 16) -> str:
    """A word or token as it is shown: `_` is the space that begins a subword."""
    token = printable(token).replace("▁", "_")
    return token if cell_len(token) <= width else set_cell_size(token, max(width - 1, 0)) + "~"


def padded(text: str, width: int, right: bool = False) -> str:
    spaces = " " * (width - cell_len(text))
    return spaces + text if right else text + spaces


def widest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)


def percent(probability: float) -> str:
    if not probability >= 0.001:  # NaN too
        return "<0.1%"
    return f"{probability:.1%}" if probability < 0.0995 else f"{probability:.0%}"


def page(count: int, room: int, chosen: int) -> range:
    """The page that holds item `chosen`, when `count` items are shown `room` at a time."""
    room = max(1, room)
    start = max(0, min(chosen // room * room, count - room))
    return range(start, min(count, start + room))
