"""What a drawing is given, what it gives back, and how drawings are put together."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual.geometry import Region

from tui.render import canvas
from tui.safe_text import printable

CHOSEN = "bold reverse"


class Canvas(canvas.Canvas):
    """The workbench's canvas, for figures that share out their room and count their lines."""

    def __hash__(self) -> int:
        return hash((self.width, self.height))

    def sized(self, width: int | None = None, height: int | None = None) -> "Canvas":
        width = self.width if width is None else width
        height = self.height if height is None else height
        return self._replace(width=max(1, width), height=max(1, height))

    def lines(self, text: Text | str, style: str = "") -> list[Text]:
        return list(self.wrapped(Text.assemble(text, style=style)).split("\n", allow_blank=True))


@dataclass
class Figure:
    lines: list[Text]
    spots: dict[Hashable, Region] = field(default_factory=dict)  # what can be pointed at
    chosen: Hashable = None  # the spot to keep in view
    title: str = ""
    caption: str = ""

    @property
    def width(self) -> int:
        return max((line.cell_len for line in self.lines), default=0)

    @property
    def text(self) -> Text:
        return Text("\n", no_wrap=True).join(self.lines)

    def spot_at(self, x: int, y: int) -> Hashable:
        return next((spot for spot, region in self.spots.items() if region.contains(x, y)), None)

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


Drawing = Callable[[Canvas], Figure]


def stacked(*parts: Figure | Iterable[Text], gap: int = 0) -> Figure:
    whole = Figure([])
    for part in parts:
        figure = part if isinstance(part, Figure) else Figure(list(part))
        if whole.lines and figure.lines:
            whole.lines += [Text()] * gap
        _take_spots(whole, figure, 0, len(whole.lines))
        whole.lines += figure.lines
    return whole


def beside(figures: Sequence[Figure], gap: int = 2) -> Figure:
    whole, widths = Figure([]), [figure.width + gap for figure in figures]
    for index, figure in enumerate(figures):
        _take_spots(whole, figure, sum(widths[:index]), 0)
    for parts in zip_longest(*(figure.lines for figure in figures), fillvalue=Text()):
        line = Text()
        for part, width in zip(parts[:-1], widths, strict=False):
            line.append_text(part).append(" " * (width - part.cell_len))
        whole.lines.append(line.append_text(parts[-1]))
    return whole


def flowed(figures: Sequence[Figure], width: int, gap: int = 2) -> Figure:
    """Side by side, going on below when the width runs out."""
    rows: list[list[Figure]] = [[]]
    for figure in figures:
        if rows[-1] and sum(each.width + gap for each in rows[-1]) + figure.width > width:
            rows.append([])
        rows[-1].append(figure)
    return stacked(*(beside(row, gap) for row in rows), gap=1)


def _take_spots(whole: Figure, part: Figure, x: int, y: int) -> None:
    whole.spots |= {spot: region.translate((x, y)) for spot, region in part.spots.items()}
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


def page(count: int, room: int, chosen: int) -> range:
    """Those of `count` things that are shown when only `room` fit: the page with the chosen one."""
    room = max(1, room)
    start = max(0, min(chosen // room * room, count - room))
    return range(start, min(count, start + room))
