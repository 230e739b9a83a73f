"""`attentui train` and `attentui resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from engine.errors import UserError
from tui.cli.common import (
    Ascii,
    Detach,
    Device,
    DryRun,
    Epochs,
    Json,
    Minutes,
    Plain,
    RunOrSweep,
    RunsDir,
    Steps,
    Threads,
    address,
    given,
    say,
    say_json,
    say_settings,
    warn,
)
from tui.cli.control import wait_while
from tui.cli.settings import Devices, Precision, with_settings
from tui.cli.sweep import watch
from tui.cli.terminal import is_interactive
from tui.cli.workbench import open_on

if TYPE_CHECKING:
    from engine.runs import Run


@with_settings
def train(
    settings: dict[str, Any],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The run's name.")] = None,
    plain: Plain = False,
    detach: Detach = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Start a run. With no budget, it trains for 5 minutes."""
    from engine import resolve
    from engine.runs import create_run, delete, launch
    from tui.cli.foreground import ran_as_other_rank, train_here

    if dry_run:
        resolved = resolve(settings, runs_dir, on_note=warn)
        if as_json:
            say_json(resolved, indent=2)
        else:
            say_settings(resolved)
        return
    if as_json:
        raise UserError("--json goes with --dry-run. `attentui runs --json` reports on runs.")
    foreground = _in_foreground(plain, detach)
    if ran_as_other_rank():
        return
    run = create_run(settings, name, runs_dir)
    try:
        if foreground:
            train_here(run)
            return
        launch(run)
        _watch(run, detach, runs_dir, ascii_only)
        if not detach and run.never_began():
            raise UserError(run.status().message)
    except UserError:
        if run.never_began():  # free its name for the corrected command
            delete(run)
        raise


def resume(
    name: RunOrSweep,
    minutes: Minutes = None,
    epochs: Epochs = None,
    steps: Steps = None,
    data: Annotated[
        list[str] | None, Option(metavar="PATH", help="Where each corpus is now.")
    ] = None,
    dev: Annotated[
        list[str] | None, Option(metavar="FILE", help="Where each dev file is now.")
    ] = None,
    accumulate: Annotated[
        int | None, Option(metavar="N", min=1, help="Compute each batch in N parts.")
    ] = None,
    device: Device = None,
    devices: Devices = None,
    threads: Threads = None,
    precision: Precision = None,
    plain: Plain = False,
    detach: Detach = False,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Go on with a paused, stopped or killed run or sweep.

    A budget is spent on top of what the run has done, so a finished run can go on too.
    """
    from engine.runs import launch, open_run, sweep_control
    from engine.runs.control import wake
    from engine.runs.sweeps import find_sweep
    from tui.cli.foreground import ran_as_other_rank, train_here

    foreground = _in_foreground(plain, detach)
    if ran_as_other_rank():
        return
    changes = given(minutes=minutes, epochs=epochs, steps=steps, accumulate=accumulate)
    changes |= given(data=data or None, dev=dev or None)
    changes |= given(device=device, devices=devices, threads=threads, precision=precision)
    if sweep := find_sweep(name, runs_dir):
        sweep_control.resume(sweep, changes)
        watch(sweep, plain, detach, runs_dir, ascii_only)
        return
    run = open_run(name, runs_dir)
    if wake(run, changes):
        wait_while(run, "paused")
        _watch(run, detach or foreground, runs_dir, ascii_only)
    elif foreground:
        train_here(run, changes)
    else:
        launch(run, changes)
        status = run.status() if detach else wait_while(run, "preparing", patience=600)
        if status.state == "failed":
            raise UserError(status.message)
        _watch(run, detach, runs_dir, ascii_only)


def _in_foreground(plain: bool, detach: bool) -> bool:
    from engine.training.ranks import own_rank_info

    launched_as_rank = own_rank_info().world_size > 1
    if detach and launched_as_rank:
        raise UserError("Ranks started by torchrun or Slurm cannot detach. Use --plain.")
    return not detach and (plain or launched_as_rank or not is_interactive())


def _watch(run: "Run", detach: bool, runs_dir: Path | None, ascii_only: bool) -> None:
    from engine.system.machine import has_nvidia_card

    if detach:
        say(run.name)
        if has_nvidia_card():  # only then is it worth waiting for torch
            from engine.system.cards import device_notice

            if notice := device_notice(run.manifest().settings):
                warn(notice)
        warn(f"Training in the background. Watch it with: attentui attach {address(run)}")
        warn("Any warnings about its corpus will be there, and `attentui runs` will say so.")
    else:
        open_on([run], runs_dir, ascii_only)
