"""A run's past: step through it, or replay it, and watch a sentence's map sharpen."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from engine.analysis.timeline import from_snapshot
from engine.errors import UserError
from engine.runs import PinRecord, Run
from engine.runs.metrics import PLOTS
from engine.runs.view import RunView
from tui.render.canvas import Canvas
from tui.render.curves import PlotOptions
from tui.render.entries import Entry, note, pinned_entry
from tui.render.figure import Figure, stacked
from tui.render.numbers import clock
from tui.render.status import progress_bar, run_label
from tui.safe_text import printable
from tui.screens.base import BACKGROUND
from tui.screens.live import LiveScreen
from tui.services.models import ModelService
from tui.services.run_monitor import RunMonitor
from tui.services.saving import Kind, save_figure
from tui.widgets.chart import Chart
from tui.widgets.figure_view import FigureView
from tui.widgets.key_bar import KeyBar
from tui.widgets.pane import Pane

_MOST_FRAMES = 50  # in a replay
_FRAME_SECONDS = 0.5


class TimelineScreen(LiveScreen[None]):
    """`typed` is shown first: if it is pinned, or the run has snapshots to translate it with."""

    AUTO_FOCUS = "#then"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("left", "move(-1)", "Earlier", priority=True),
        Binding("right", "move(1)", "Later", priority=True),
        Binding("up", "choose(-1)", "Previous sentence", show=False, priority=True),
        Binding("down", "choose(1)", "Next sentence", priority=True),
        Binding("home", "move(-1000000)", "First", show=False, priority=True),
        Binding("end", "move(1000000)", "Latest", show=False, priority=True),
        Binding("space", "play", "Replay"),
        Binding("s,ctrl+s", "save('txt')", "Save map", key_display="s"),
        Binding("S", "save('svg')", "Save map as SVG", show=False),
    ]

    def __init__(
        self,
        runs: Sequence[Run],
        run: Run,
        monitor: RunMonitor,
        models: ModelService,
        options: PlotOptions,
        typed: str = "",
        play: bool = False,
    ) -> None:
        super().__init__(runs, monitor)
        self._run, self._playing = run, play
        self._models, self._typed = models, typed
        self._step: int | None = 1 if play else None  # None follows the run
        self._sentence = 0
        # By sentence and step, what the snapshots have been asked. None until they have answered.
        self._recalled: dict[str, dict[int, PinRecord | None]] = defaultdict(dict)
        self._heading = FigureView(id="status")
        self._charts = [Chart(plot, options) for plot in PLOTS if plot.dev]
        self._then = Pane("Pinned", "then")
        self._drafts = Pane("How the translation changed", "drafts")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield Horizontal(*self._charts, id="charts")
        yield Horizontal(self._then, self._drafts, id="desk")
        yield KeyBar()

    def on_mount(self) -> None:
        self._frames = self.set_interval(_FRAME_SECONDS, self._advance, pause=not self._playing)

    def show(self) -> None:
        if self._run not in self.views:
            self._heading.show(partial(note, f"{self._run.name} is gone.", "error"))
            return
        whole, step = self.views[self._run], self._now()
        past, sources = whole.as_of(step), self._sources()
        self._heading.show(partial(self._draw_heading, past))
        for chart in self._charts:
            chart.follow([view.as_of(step) for view in self.views.values()], at_once=True)
        self._sentence %= len(sources) or 1
        source = sources[self._sentence] if sources else None
        kind = "Your" if source == self._typed and source not in whole.pins else "Pinned"
        count = f" sentence {self._sentence + 1} of {len(sources)}" if sources else ""
        self._then.retitle(kind + count)
        records = [record for record in self._records(source) if record.step <= step]
        self._then.show(partial(_pinned, records, source))
        self._drafts.show(partial(_drafts, records))

    def action_move(self, count: int) -> None:
        if self._run in self.views:
            now, stops = self._now(), self._stops()
            if count < 0:
                self._step = next(iter([s for s in stops if s < now][count:]), now)
            else:
                later = [stop for stop in stops if stop > now]
                self._step = later[count - 1] if count <= len(later) else None
            self._play(False)

    def action_choose(self, direction: int) -> None:
        self._sentence += direction
        self.show()

    def action_play(self) -> None:
        if not self._playing and self._now() >= self._last_step():
            self._step = 1
        self._play(not self._playing)

    def action_save(self, kind: Kind) -> None:
        stem = f"{self._run.name} step {self._now()}"
        save_figure(self.app, self._then.figure, stem, kind)

    def _play(self, playing: bool) -> None:
        self._playing = playing
        (self._frames.resume if playing else self._frames.pause)()
        self.show()

    def _advance(self) -> None:
        """Each frame multiplies the step, so a replay dwells on the early ones."""
        if self._playing and self._run in self.views:
            last = self._last_step()
            least = self._now() * last ** (1 / _MOST_FRAMES)
            self._step = next((stop for stop in self._stops() if stop > least), last)
            self._play(self._step < last)

    def _stops(self) -> list[int]:
        """The steps at which the model was evaluated, or the pins were translated."""
        history = self.views[self._run].history
        evaluated = {record.step for record in history.evaluations}
        return sorted(evaluated | {record.step for record in history.pinned})

    def _records(self, source: str | None) -> list[PinRecord]:
        """Its translations, oldest first. Snapshots fill in those that the worker did not make."""
        if source is None:
            return []
        view, recalled = self.views[self._run], self._recalled[source]
        own = {record.step: record for record in view.history.pinned if record.source == source}
        if view.settings.get("snapshots"):
            asked = own.keys() | recalled.keys()
            steps = [step for step in self._run.snapshot_steps() if step not in asked]
            if steps := [step for step in steps if step <= self._last_step()]:
                recalled.update(dict.fromkeys(steps))
                self._recall(source, steps)
        return [record for _, record in sorted((recalled | own).items()) if record]

    @work(group=BACKGROUND)
    async def _recall(self, source: str, steps: Sequence[int]) -> None:
        """The step that is in view comes first."""
        in_view = [step for step in steps if step <= self._now()][-1:]
        for step in dict.fromkeys([*in_view, *steps]):
            translate = partial(from_snapshot, self._run.snapshot_file(step), source)
            with suppress(UserError):  # a damaged snapshot costs only its own frame
                self._recalled[source][step] = await self._models.submit(translate)
                if step <= self._now():
                    self.show()

    def _last_step(self) -> int:
        view = self.views.get(self._run)
        return int(view.history.step[-1]) if view and len(view.history.step) else 0

    def _now(self) -> int:
        return self._last_step() if self._step is None else min(self._step, self._last_step())

    def _sources(self) -> list[str]:
        """The one that was typed, those pinned now, then those that once were."""
        view = self.views[self._run]
        pinned = [*view.pins, *(pin.source for pin in view.history.pinned)]
        is_shown = self._typed and (self._typed in pinned or self._run.snapshot_steps())
        return list(dict.fromkeys([self._typed, *pinned] if is_shown else pinned))

    def _draw_heading(self, past: RunView, canvas: Canvas) -> Figure:
        still = "LATEST" if self._step is None else "REPLAY paused"
        label = "REPLAY" if self._playing else still
        index, history = list(self.views).index(self._run), past.history
        parts = [
            Text(f" {label} ", f"bold reverse {canvas.tone('warning')}"),
            run_label(self._run.name, index, canvas, max(12, canvas.width // 4)),
            Text.assemble(("step ", "dim"), str(self._now()), (f"/{self._last_step()}", "dim")),
            Text(clock(history.seconds[-1] if len(history.seconds) else 0)),
        ]
        if history.evaluations:
            parts.append(Text.assemble(("BLEU ", "dim"), f"{history.evaluations[-1].dev_bleu:.1f}"))
        line = Text("  ").join(parts)
        share, room = self._now() / (self._last_step() or 1), canvas.width - line.cell_len - 2
        lines = [Text.assemble(line, "  ", progress_bar(share, room, index, canvas))]
        others = [run_label(run.name, i, canvas) for i, run in enumerate(self.views) if i != index]
        if others:
            lines.append(Text("  ").join([Text("Also plotted:", "dim"), *others]))
        return stacked(lines)


def _pinned(records: Sequence[PinRecord], source: str | None, canvas: Canvas) -> Figure:
    if source is None:
        return note("Nothing is pinned. On the main screen, /pin keeps a sentence.", "", canvas)
    if not records:
        return Entry(source, notices=["Not translated yet at this step."]).draw(canvas)
    return pinned_entry(records[-1]).draw(canvas)


def _drafts(records: Sequence[PinRecord], canvas: Canvas) -> Figure:
    """Each translation that differs from the one before, newest first."""
    drafts = [next(same) for _, same in groupby(records, lambda record: record.translation)]
    return stacked(
        canvas.wrapped(
            Text(printable(draft.translation), "bold" if draft is drafts[-1] else ""),
            Text(f"step {draft.step:<7}", "dim"),
        )
        for draft in reversed(drafts)
    )
