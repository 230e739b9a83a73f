"""`attentui experiment warmup`."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument

from engine.errors import UserError
from tui.cli.common import (
    Ascii,
    Assignments,
    Data,
    Langs,
    Plain,
    RunsDir,
    Seed,
    draw,
    given,
    say,
    warn,
)
from tui.cli.control import wait_while
from tui.cli.terminal import is_interactive
from tui.cli.workbench import open_on

if TYPE_CHECKING:
    from engine.runs import Run

_SECONDS_BETWEEN_LINES = 5.0


def experiment(
    name: Annotated[Literal["warmup"], Argument(metavar="warmup", help="Which experiment.")],
    data: Data = None,
    langs: Langs = None,
    seed: Seed = None,
    assignments: Assignments = None,
    plain: Plain = False,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Show that FG needs warm-up and PreLN does not.

    Trains FG without warm-up, FG with it and PreLN without it, all else being equal.
    """
    from engine.config.parsing import from_assignments, merged
    from engine.experiments import start_warmup
    from engine.runs import stop

    settings = merged(given(data=data, langs=langs, seed=seed), from_assignments(assignments or []))
    runs = start_warmup(settings, runs_dir)
    if is_interactive() and not plain:
        open_on(runs, runs_dir, ascii_only, start="experiment")
        return
    try:
        _follow(runs)
    finally:  # after Ctrl+C, nothing is left training unwatched
        for run in runs:
            with suppress(UserError):
                stop(run)
    _conclude(runs, ascii_only)


def _follow(runs: list["Run"]) -> None:
    warn(f"Training {', '.join(run.name for run in runs)}.")
    for run in runs:
        wait_while(run, "preparing", patience=float("inf"))
    for note in corpus.notes if (corpus := runs[0].corpus()) else []:
        warn(note)
    spoke = 0.0
    while any(run.pid() is not None for run in runs):
        statuses = [run.status() for run in runs]
        if time.monotonic() - spoke >= _SECONDS_BETWEEN_LINES and all(s.loss for s in statuses):
            spoke = time.monotonic()
            each = zip(runs, statuses, strict=True)
            warn(" | ".join(f"{r.name} step {s.step} loss {s.loss:.2f}" for r, s in each))
        time.sleep(0.2)


def _conclude(runs: list["Run"], ascii_only: bool) -> None:
    from engine.experiments import warmup_outcomes
    from engine.runs import delete
    from engine.runs.history import HistoryReader
    from tui.render.canvas import Canvas
    from tui.render.experiment import closing_table, gradient_chart

    if all(run.never_began() for run in runs):
        cause = runs[0].status().message
        for run in runs:
            delete(run)
        raise UserError(cause)
    outcomes = warmup_outcomes([HistoryReader(run).read() for run in runs])
    say("Each layer's gradient norm at the first step")
    draw(lambda width: gradient_chart(outcomes, Canvas(width, ascii_only=ascii_only)).text)
    say()
    draw(lambda width: closing_table(outcomes, Canvas(width)).text)
    if corpus := runs[0].corpus():
        say(f"Corpus: {corpus.name}. Losses are in nats per target token.")
    cut_short = [(run.name, s) for run in runs if (s := run.status()).state != "finished"]
    if cut_short:
        name, status = cut_short[0]
        raise UserError(f"{name} is {status.state} at step {status.step}. {status.message}".strip())
