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
    name: Annotated[str, Argument(metavar="warmup|ablation", help="Which experiment.")],
    data: Data = None,
    langs: Langs = None,
    seed: Seed = None,
    assignments: Assignments = None,
    plain: Plain = False,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Test a claim about the Transformer, with runs that are otherwise equal.

    `warmup` trains FG without warm-up, FG with it and PreLN without it. `ablation` trains the full
    model against no positions, no scaling, no residuals and no causal mask.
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
    from tui.render.experiment import closing_table, gradient_chart, score_table, translation_table

    if len(runs) < len(experiment.arms):
        raise UserError("A run of this experiment has been deleted.")
    outcomes = experiment.outcomes([HistoryReader(run).read() for run in runs])
    if experiment.sentences:
        first, second = translation_table, score_table
    else:
        say("Each layer's gradient norm at the first step")
        first, second = gradient_chart, closing_table
    draw(lambda width: first(outcomes, Canvas(width, ascii_only=ascii_only)).text)
    say()
    draw(lambda width: second(outcomes, Canvas(width)).text)
    if corpus := runs[0].corpus():
        say(f"Corpus: {corpus.name}. Losses are in nats per target token.")
    for run in runs:
        if (status := run.status()).state != "finished":
            cause = f"{run.name} is {status.state} at step {status.step}. {status.message}"
            raise UserError(cause.strip())
    say(experiment.conclusion(outcomes))
