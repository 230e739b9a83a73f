"""`attentui experiment`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter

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
)
from tui.cli.sweep import follow
from tui.cli.terminal import is_interactive
from tui.cli.workbench import open_sweep

if TYPE_CHECKING:
    from engine.experiments import Experiment
    from engine.runs import Run


def experiment(
    name: Annotated[str, Argument(metavar="warmup", help="Which experiment.")],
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
    from engine.experiments import EXPERIMENTS
    from engine.runs.sweep_control import delete

    if name not in EXPERIMENTS:
        raise BadParameter(f"there is no experiment {name!r}. Choose {' or '.join(EXPERIMENTS)}.")
    settings = merged(given(data=data, langs=langs, seed=seed), from_assignments(assignments or []))
    sweep = EXPERIMENTS[name].start(settings, runs_dir)
    if is_interactive() and not plain:
        open_sweep(sweep, runs_dir, ascii_only)
        return
    try:
        follow(sweep, lambda: _conclude(EXPERIMENTS[name], sweep.runs(), ascii_only))
    except UserError:
        if sweep.never_began():
            delete(sweep)
        raise


def _conclude(experiment: "Experiment", runs: list["Run"], ascii_only: bool) -> None:
    from engine.runs.history import HistoryReader
    from tui.render.canvas import Canvas
    from tui.render.experiment import closing_table, gradient_chart

    if len(runs) < len(experiment.arms):
        raise UserError("A run of this experiment has been deleted.")
    outcomes = experiment.outcomes([HistoryReader(run).read() for run in runs])
    say("Each layer's gradient norm at the first step")
    draw(lambda width: gradient_chart(outcomes, Canvas(width, ascii_only=ascii_only)).text)
    say()
    draw(lambda width: closing_table(outcomes, Canvas(width)).text)
    if corpus := runs[0].corpus():
        say(f"Corpus: {corpus.name}. Losses are in nats per target token.")
    for run in runs:
        if (status := run.status()).state != "finished":
            cause = f"{run.name} is {status.state} at step {status.step}. {status.message}"
            raise UserError(cause.strip())
    say(experiment.conclusion(outcomes))
