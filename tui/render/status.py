"""Where each run stands, in a line that drops its least useful numbers to fit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from rich.text import Text

from engine.runs import Status
from engine.runs.records import State
from engine.runs.view import RunView
from engine.system.machine import Load
from tui.render.bars import bar
from tui.render.canvas import Canvas
from tui.render.curves import dev_marks
from tui.render.figure import Figure, stacked
from tui.render.numbers import clock, short_number
from tui.render.plot import line_mark
from tui.safe_text import printable

_STATE_TONES = {
    "preparing": "warning",
    "training": "success",
    "paused": "warning",
    "finished": "primary",
    "failed": "error",
    "dead": "error",
}
_OPTIONAL = ("bar", "loss")
_FIRST_TO_GO = (*_OPTIONAL, "device", "epoch", "speed", "bleu", "time")
_BAR_WIDTH = 20
_SAID_IN_THE_STATUS = ("queued", "preparing", "failed", "dead")


def state_label(status: Status, canvas: Canvas) -> Text:
    return Text(status.state, f"bold {canvas.tone(_STATE_TONES.get(status.state, ''))}")


def tally(statuses: Iterable[Status]) -> str:
    """Such as "6 queued, 2 training, 4 finished"."""
    counts = Counter(status.state for status in statuses)
    return ", ".join(f"{counts[state]} {state}" for state in get_args(State) if counts[state])


def run_label(name: str, index: int, canvas: Canvas, longest: int = 60) -> Text:
    """A run's name after a sample of its curve."""
    mark = line_mark(index, canvas.plain)
    label = Text(f"{mark} {printable(name)}", canvas.series(index))
    label.truncate(longest, overflow="ellipsis")
    return label


def progress_bar(share: float, width: int, index: int, canvas: Canvas) -> Text:
    done = int(min(share, 1) * width)
    full, empty = "#." if canvas.ascii_only else "━─"
    return Text.assemble((full * done, canvas.series(index)), (empty * (width - done), "dim"))


def status_lines(views: Sequence[RunView], selected: RunView | None, canvas: Canvas) -> Figure:
    rows = [_fields(view, index, canvas) for index, view in enumerate(views)]
    names = [name for name in rows[0] if any(row[name] for row in rows)] if rows else []
    widths = {name: max(row[name].cell_len for row in rows) for name in names}
    for name in _FIRST_TO_GO:
        least_gap = 2 if name in _OPTIONAL else 1
        if sum(widths.values()) + least_gap * (len(widths) - 1) > canvas.width:
            widths.pop(name, None)
    gap = Text(" " * (2 if sum(widths.values()) + 2 * (len(widths) - 1) <= canvas.width else 1))
    lines = []
    for view, row in zip(views, rows, strict=True):
        if view is selected:
            row["name"].stylize("bold underline" if len(views) > 1 else "bold", 2)
        for name, width in widths.items():
            row[name].pad_right(width - row[name].cell_len)
        status = view.status
        if status.state in ("queued", "preparing"):
            done = f" {status.progress:.0%}" if status.progress is not None else ""
            doing = Text(printable(status.message) + done, "dim")
            lines.append(gap.join([row["name"], row["state"], doing]))
            continue
        lines.append(gap.join(row[name] for name in widths))
        if status.state in ("failed", "dead"):
            lines.append(canvas.wrapped(Text(_sentence(status), canvas.tone("error")), "  "))
    return stacked(lines)


def details(view: RunView, load: Load | None, canvas: Canvas) -> Figure:
    """The corpus, the model and the recipe that were chosen, and how busy the machine is."""
    status = view.status
    facts = [f"{view.corpus_name} corpus" if view.synthetic else view.corpus_name, status.device]
    if view.corpus:
        facts.append(f"{short_number(view.corpus.train_pairs)} pairs")
    if status.parameters:
        facts.append(f"{short_number(status.parameters)} parameters")
    plan, gauge = Text(printable(status.plan), "dim"), _gauge(load, canvas)
    line = Text(printable(" · ".join(filter(None, facts))), "dim")
    if line.cell_len + plan.cell_len + 32 <= canvas.width:
        line, plan = Text.assemble(line, (" · " * bool(plan), "dim"), plan), Text()
    if gauge:
        line.truncate(max(0, canvas.width - gauge.cell_len - 2), overflow="ellipsis")
        line = canvas.spread(line, gauge)
    remark = _sentence(status) if status.state not in _SAID_IN_THE_STATUS else ""
    rest = plan, dev_set_legend(status), Text(remark, canvas.tone("warning"))
    return stacked([line, *(canvas.wrapped(text) for text in rest if text)])


def dev_set_legend(status: Status) -> Text:
    """A legend for their curves, with each one's latest score."""
    scores = status.dev_sets or {}
    each = [
        Text.assemble((mark, "bold"), (f" {printable(name)} ", "dim"), f"{scores[name].bleu:.1f}")
        for mark, name in dev_marks(scores).items()
    ]
    return Text("  ").join([Text("Dev BLEU", "dim"), *each]) if each else Text()


def _sentence(status: Status) -> str:
    return printable(" ".join(status.message.split()))


def _fields(view: RunView, index: int, canvas: Canvas) -> dict[str, Text]:
    status, roomy = view.status, canvas.width >= 110
    total = status.total_steps if status.state != "finished" else None
    left = status.seconds_left if status.live else None
    speed = status.tokens_per_second if status.state == "training" else None
    return {
        "name": run_label(view.run.name, index, canvas, max(12, canvas.width // 4)),
        "state": state_label(status, canvas),
        "bar": progress_bar(status.step / (total or status.step or 1), _BAR_WIDTH, index, canvas),
        "step": Text.assemble(
            ("step ", "dim"), f"{status.step}", (f"/{total}" * bool(total), "dim")
        ),
        "epoch": _labelled("epoch" if roomy else "ep", status.epoch, ".1f"),
        "speed": Text.assemble(short_number(float(f"{speed:.2g}")), (" tok/s", "dim"))
        if speed
        else Text(),
        "time": Text.assemble(
            ("took " if left is None else "ETA ", "dim"),
            clock(status.seconds if left is None else left),
        ),
        "loss": _labelled("loss", status.loss, ".2f"),
        "bleu": _labelled("dev BLEU" if roomy else "BLEU", _bleu(status), ".1f"),
        "device": Text(printable(status.device.partition(" ")[0]), "dim"),
    }


def _bleu(status: Status) -> float | None:
    """Of the weights that translate. Once a run rests, its curve's last point may be far older."""
    has_best = status.state != "training" and status.best_dev_bleu is not None
    return status.best_dev_bleu if has_best else status.dev_bleu


def decimals(value: float | None, places: int) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def _labelled(label: str, value: float | None, spec: str) -> Text:
    return Text() if value is None else Text.assemble((f"{label} ", "dim"), format(value, spec))


def _gauge(load: Load | None, canvas: Canvas) -> Text:
    if load is None:
        return Text()
    memory = f"{load.memory_used / 2**30:.1f}/{load.memory_total / 2**30:.0f} GB"
    meter = bar(load.percent / 100, 8, canvas.ascii_only) + " " if canvas.width >= 110 else ""
    return Text.assemble(
        (f"{load.name} ", "dim"),
        (meter, canvas.tone("primary")),
        f"{load.percent:.0f}%",
        (f" {memory}", "dim"),
    )
