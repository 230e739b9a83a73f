"""`attentui sweep`, and following a sweep in plain lines."""

import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from engine.errors import UserError
from tui.cli.common import (
    Ascii,
    Detach,
    DryRun,
    Json,
    Plain,
    RunsDir,
    address,
    is_time_for_a_line,
    progress_bar,
    say,
    say_json,
    say_settings,
    say_table,
    show_progress,
    warn,
)
from tui.cli.settings import with_settings
from tui.cli.terminal import is_interactive
from tui.cli.workbench import open_sweep

if TYPE_CHECKING:
    from engine.runs import Run, Status
    from engine.runs.grid import Arm
    from engine.runs.sweeps import Sweep


@with_settings
def sweep(
    settings: dict[str, Any],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The sweep's name.")] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="A setting's values; may be repeated.")
    ] = None,
    seeds: Annotated[
        int | None, Option(metavar="N", min=1, help="Run each arm with N seeds.")
    ] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, help="Runs at once. Else what the machine bears.")
    ] = None,
    plain: Plain = False,
    detach: Detach = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Queue a run for every combination of the varied settings.

    The arms differ only in what is varied: every automatic choice is made once for all of them.
    """
    from engine.runs.grid import grid, parse_varied
    from engine.runs.sweep_control import delete, start

    if not (vary or seeds):
        raise UserError("Say what to vary, as in --vary lr=1e-3,3e-3, or give --seeds.")
    if as_json and not dry_run:
        raise UserError("--json goes with --dry-run. `attentui runs --json` reports on runs.")
    arms, listed = grid(parse_varied(vary or []), settings, seeds)
    if dry_run:
        _print_arms(arms, settings, listed, jobs, runs_dir, as_json)
        return
    started = start(arms, settings, listed, name, runs_dir, jobs=jobs)
    try:
        watch(started, plain, detach, runs_dir, ascii_only)
    except UserError:
        if started.never_began():  # free its name for the corrected command
            delete(started)
        raise


def watch(
    sweep: "Sweep", plain: bool, detach: bool, runs_dir: Path | None, ascii_only: bool
) -> None:
    """Once its arms have been checked: leave it, open the workbench on it, or follow it."""
    if not detach and (plain or not is_interactive()):
        follow(sweep, lambda: _print_results(sweep))
        return
    with _stopping_on_signals(sweep):
        _wait_until_checked(sweep)
    if detach:
        say(sweep.name)
        warn(f"Training in the background. Watch it with: attentui attach {address(sweep)}")
    else:
        open_sweep(sweep, runs_dir, ascii_only)


def follow(sweep: "Sweep", conclude: Callable[[], None]) -> None:
    """Print how the runs go until all have ended. Ctrl+C stops them."""
    with _stopping_on_signals(sweep):
        _wait_until_checked(sweep)
        try:
            _print_progress(sweep)
        except UserError:
            if sweep.path.exists():
                raise
    if not sweep.path.exists():
        raise UserError(f"{sweep.name} has been deleted.")
    status = sweep.status()
    if status.state == "failed":
        raise UserError(f"Every run of {sweep.name} failed.")
    conclude()
    if status.state != "finished":
        remedy = f"Go on: attentui resume {address(sweep)}"
        raise UserError(f"{sweep.name} is {status.state} with runs left to train. {remedy}")


def _print_progress(sweep: "Sweep") -> None:
    """A line when a run starts or ends, and now and then for each that is training."""
    states = {run: run.status().state for run in sweep.runs()}
    left = sum(state != "finished" for state in states.values())
    warn(f"{sweep.name}: {left} run{'s' * (left != 1)} to train.")
    began = spoke = time.monotonic()
    going, noted = True, {""}
    while going:
        time.sleep(0.5)
        going = sweep.supervisor.pid() is not None
        if due := is_time_for_a_line(began, spoke):
            spoke = time.monotonic()
        for run in sweep.runs():
            status = run.status()
            going |= status.pid is not None
            changed, states[run] = states.get(run) != status.state, status.state
            if status.state in ("queued", "preparing"):
                continue
            if changed or (due and status.state == "training"):
                corpus = run.corpus()
                for note in (status.device_notice, *(corpus.notes if corpus else ())):
                    if note not in noted:
                        noted.add(note)
                        warn(note)
                warn(_line(run, status))


@contextmanager
def _stopping_on_signals(sweep: "Sweep") -> Iterator[None]:
    """After Ctrl+C or SIGTERM, nothing is left training unwatched."""
    from engine.runs.sweep_control import stop

    received: list[int] = []

    def ask(number: int, _: object) -> None:
        received.append(number)
        with suppress(UserError):
            stop(sweep)

    previous = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        warn(f"{sweep.name} stopped. Go on: attentui resume {address(sweep)}")
        raise typer.Exit(128 + received[0])


def _wait_until_checked(sweep: "Sweep") -> None:
    while (status := sweep.supervisor.status()).state == "preparing":
        show_progress(status.message, status.progress)
        time.sleep(0.05)
    show_progress("", None)
    if status.state == "failed" and status.message:
        raise UserError(status.message)


def _line(run: "Run", status: "Status") -> str:
    total = f"/{status.total_steps}" if status.total_steps and status.live else ""
    parts = [f"{run.name} {status.state} at step {status.step}{total}"]
    if status.loss is not None:
        parts.append(f"loss {status.loss:.3f}")
    if status.dev_bleu is not None:
        parts.append(f"dev BLEU {status.dev_bleu:.1f}")
    return "  ".join([*parts, status.message * (status.state == "failed")]).rstrip()


def _print_results(sweep: "Sweep") -> None:
    from engine.runs.sweeps import written
    from tui.render.status import decimals

    rows = [["run", *sweep.varied, "seed", "state", "steps", "dev loss", "dev BLEU"]]
    for run, member in sweep.members().items():
        status, values = run.status(), map(written, member.values.values())
        scores = decimals(status.best_dev_loss, 2), decimals(status.best_dev_bleu, 1)
        rows.append([run.name, *values, str(member.seed), status.state, str(status.step), *scores])
    say_table(rows)
    out = shlex.quote(f"{sweep.name}-report")
    warn(f"For test scores and a figure: attentui report {address(sweep)} --out {out}")


def _print_arms(
    arms: list["Arm"],
    settings: dict[str, Any],
    seeds: list[int],
    jobs: int | None,
    runs_dir: Path | None,
    as_json: bool,
) -> None:
    """Every setting that the arms share, then a table of those in which they differ."""
    from engine.config.parsing import merged
    from engine.runs.cache import prune_cache
    from engine.runs.registry import located
    from engine.runs.sweeps import written
    from engine.training.sweep_plan import capacity, choose_once

    asked = [located(merged(settings, arm.settings), runs_dir) for arm in arms]
    jobs = capacity(asked, len(arms) * len(seeds), jobs).jobs
    try:
        with progress_bar() as progress:
            chosen = choose_once(asked, jobs, progress)
    finally:
        prune_cache()  # no run has claimed what was just cached
    runs = [each | {"seed": seed} for each in chosen for seed in seeds]
    if as_json:
        say_json(runs, indent=2)
        return
    differing = [name for name in runs[0] if any(run[name] != runs[0][name] for run in runs)]
    say_settings({name: value for name, value in runs[0].items() if name not in differing})
    say()
    say_table([differing, *([written(run[name]) for name in differing] for run in runs)], "# ")
    warn(f"{len(runs)} runs, {jobs} at once.")
