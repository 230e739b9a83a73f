"""`attentui train` and `attentui resume`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from engine.errors import UserError
from tui.cli.common import (
    Ascii,
    Assignments,
    Columns,
    Data,
    Device,
    Encoding,
    Epochs,
    Json,
    Langs,
    Minutes,
    Plain,
    RunName,
    RunsDir,
    Seed,
    Steps,
    Threads,
    address,
    given,
    say,
    say_json,
    warn,
)
from tui.cli.control import wait_while
from tui.cli.terminal import is_interactive
from tui.cli.workbench import open_on

if TYPE_CHECKING:
    from engine.runs import Run

_PRESETS = "auto, tiny, quick, small, base, notebook, dlstudio or dlstudio-laptop."
_NOT_SETTINGS = ("parameters", "source_vocabulary", "target_vocabulary")

Devices = Annotated[str | None, Option(metavar="0,1", help="Train on several GPUs at once.")]
Precision = Annotated[str | None, Option(metavar="P", help="auto, fp32, bf16 or fp16.")]
Detach = Annotated[bool, Option("--detach", help="Train in the background.")]


def train(
    data: Data = None,
    langs: Langs = None,
    arch: Annotated[str | None, Option(metavar="fg|preln", help="Where the norms go.")] = None,
    preset: Annotated[str | None, Option(metavar="P", help=_PRESETS)] = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    steps: Steps = None,
    seed: Seed = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The run's name.")] = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Start from its weights.")] = None,
    encoding: Encoding = None,
    columns: Columns = None,
    device: Device = None,
    devices: Devices = None,
    threads: Threads = None,
    precision: Precision = None,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Write event files too.")] = False,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Read settings.")] = None,
    assignments: Assignments = None,
    plain: Plain = False,
    detach: Detach = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print every setting.")] = False,
    as_json: Json = False,
    runs_dir: RunsDir = None,
    ascii_only: Ascii = False,
) -> None:
    """Start a run. With no budget, it trains for 5 minutes."""
    from engine import resolve
    from engine.config.parsing import from_assignments, from_toml, merged
    from engine.runs import create_run, delete, launch
    from tui.cli.foreground import ran_as_other_rank, train_here

    flags = given(data=data, langs=langs, encoding=encoding, columns=columns, init=init)
    flags |= given(arch=arch, preset=preset, minutes=minutes, epochs=epochs, steps=steps, seed=seed)
    flags |= given(device=device, devices=devices, threads=threads, precision=precision)
    flags |= given(tensorboard=tensorboard or None)
    settings = merged(
        from_toml(config) if config else {}, flags, from_assignments(assignments or [])
    )
    if dry_run:
        _print_settings(resolve(settings, runs_dir, on_note=warn), as_json)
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
    name: RunName,
    minutes: Minutes = None,
    epochs: Epochs = None,
    steps: Steps = None,
    data: Annotated[str | None, Option(metavar="PATH", help="Where the corpus is now.")] = None,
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
    """Go on with a paused, stopped or killed run.

    A budget is spent on top of what the run has done, so a finished run can go on too.
    """
    from engine.runs import launch, open_run
    from engine.runs.control import wake
    from tui.cli.foreground import ran_as_other_rank, train_here

    foreground = _in_foreground(plain, detach)
    if ran_as_other_rank():
        return
    run = open_run(name, runs_dir)
    changes = given(minutes=minutes, epochs=epochs, steps=steps, data=data, accumulate=accumulate)
    changes |= given(device=device, devices=devices, threads=threads, precision=precision)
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
    if detach:
        say(run.name)
        warn(f"Training in the background. Watch it with: attentui attach {address(run)}")
        warn("Any warnings about its corpus will be there, and `attentui runs` will say so.")
    else:
        open_on([run], runs_dir, ascii_only)


def _print_settings(settings: dict[str, Any], as_json: bool) -> None:
    """As text, they are TOML that --config reads back."""
    if as_json:
        say_json(settings, indent=2)
        return
    for name, value in settings.items():
        comment = "# " if value is None or name in _NOT_SETTINGS else ""
        written = "none" if value is None else json.dumps(value, ensure_ascii=False)
        say(f"{comment}{name} = {written}")
