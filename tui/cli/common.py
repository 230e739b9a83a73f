"""The options that several commands take, and the ways they all print."""

import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from engine.decoding.results import WIDEST_BEAM
from engine.progress import Progress, with_time_left
from tui.safe_text import printable, printable_lines

if TYPE_CHECKING:
    from rich.text import Text

    from engine.runs import Run
    from engine.runs.sweeps import Sweep

RunsDir = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="Where runs live. Else $ATTENTUI_RUNS, else ./checkpoints."),
]
Ascii = Annotated[bool, Option("--ascii", help="Draw in 7-bit ASCII.")]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Run the parts of a model that was made elsewhere.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
RunOrSweep = Annotated[str, Argument(metavar="RUN", help="A run's or a sweep's name or path.")]

Data = Annotated[
    str | None,
    Option("--data", metavar="DATA", help="demo, tatoeba, multi30k, a file or a folder."),
]
Langs = Annotated[str | None, Option(metavar="XX-YY", help="The direction, such as en-es.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text's encoding.")]
Columns = Annotated[str | None, Option(metavar="A,B", help="The source and target columns.")]

Minutes = Annotated[float | None, Option(metavar="M", help="Train for this many minutes.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Train for this many epochs.")]
Steps = Annotated[int | None, Option(metavar="N", help="Train for this many steps.")]
Seed = Annotated[int | None, Option(metavar="S", help="The seed of everything random.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting; may be repeated.")
]
Plain = Annotated[bool, Option("--plain", help="Print lines instead of opening the workbench.")]
Detach = Annotated[bool, Option("--detach", help="Train in the background.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only print every setting.")]

Device = Annotated[str | None, Option(metavar="D", help="auto, cpu, mps, cuda or cuda:N.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, max=1024, help="CPU threads to use.")]
Beam = Annotated[int, Option(metavar="N", min=1, max=WIDEST_BEAM, help="Beam width; 1 is greedy.")]

_BAR_CELLS = 24
_LEAST_SECONDS_BETWEEN_LINES = 5.0
_MOST_SECONDS_BETWEEN_LINES = 60.0
_NOT_SETTINGS = ("parameters", "source_vocabulary", "target_vocabulary")
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def say(line: str = "") -> None:
    """A line of results."""
    print(printable(line))


def say_json(value: object, indent: int | None = None) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    print(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def say_settings(settings: dict[str, Any]) -> None:
    """As TOML that --config reads back."""
    for name, value in settings.items():
        comment = "# " if value is None or name in _NOT_SETTINGS else ""
        written = "none" if value is None else json.dumps(value, ensure_ascii=False)
        say(f"{comment}{name} = {written}")


def say_table(rows: list[list[str]], lead: str = "") -> None:
    from rich.cells import cell_len, set_cell_size

    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say(lead + "  ".join(map(set_cell_size, row, widths)).rstrip())
    sys.stdout.flush()  # ahead of any notices


def draw(drawing: Callable[[int], "Text"]) -> None:
    """Print a drawing made for the terminal's width, in colour where that shows."""
    from rich.console import Console

    console = Console()
    with console.capture() as captured:  # Rich would exit by itself on a closed pipe
        console.print(drawing(console.width))
    print(captured.get(), end="")


def warn(text: str) -> None:
    """A notice or an error."""
    write_or_drop(sys.stderr, printable_lines(text) + "\n")


def write_or_drop(stream: TextIO, text: str) -> None:
    """Write, unless the terminal or the pipe has gone."""
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        discard_output(stream)


def discard_output(stream: TextIO) -> None:
    """Point a broken stream at nothing, or Python would trip over it again as it exits."""
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def address(run: "Run | Sweep") -> str:
    """How to name a run or a sweep in a shell command typed here."""
    from engine.system.paths import runs_folder

    at_home = run.path.parent.resolve() == runs_folder().resolve()
    return shlex.quote(run.name if at_home else str(run.path))


def is_time_for_a_line(began: float, last_printed: float) -> bool:
    """Whether to print progress now. The longer it has gone on, the longer the gaps."""
    now = time.monotonic()
    gap = min((now - began) / 20, _MOST_SECONDS_BETWEEN_LINES)
    return now - last_printed >= max(gap, _LEAST_SECONDS_BETWEEN_LINES)


def show_progress(task: str, fraction: float | None) -> None:
    """Redraw the bar on a terminal's last line. An empty task clears it."""
    if not sys.stderr.isatty():
        return
    bar = ""
    if fraction is not None:
        bar = f" [{'#' * round(fraction * _BAR_CELLS):<{_BAR_CELLS}}] {fraction:4.0%}"
    width = shutil.get_terminal_size().columns - 1
    line = (printable(task)[: max(10, width - len(bar))] + bar)[:width]
    write_or_drop(sys.stderr, f"\r{line:<{width}}\r")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, gone when the block ends."""

    def show(task: str, done: int, total: int | None) -> None:
        show_progress(task, min(1, done / total) if total else None)

    try:
        yield with_time_left(show)
    finally:
        show_progress("", None)
