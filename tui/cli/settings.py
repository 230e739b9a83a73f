"""The options that say what to train, which `train` and `sweep` both take."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tui.cli.common import (
    Assignments,
    Columns,
    Device,
    Encoding,
    Epochs,
    Langs,
    Minutes,
    Seed,
    Steps,
    Threads,
    given,
)

_DATA = "demo, tatoeba, multi30k, a file or a folder; may be repeated."
_PRESETS = "auto, tiny, quick, small, base, notebook, dlstudio or dlstudio-laptop."

Devices = Annotated[str | None, Option(metavar="0,1", help="Train on several GPUs at once.")]
Precision = Annotated[str | None, Option(metavar="P", help="auto, fp32, bf16 or fp16.")]


def _settings(
    data: Annotated[list[str] | None, Option("--data", metavar="DATA", help=_DATA)] = None,
    weights: Annotated[
        str | None, Option(metavar="3,1", help="Each corpus's share of the batches.")
    ] = None,
    dev: Annotated[
        list[str] | None, Option(metavar="FILE", help="Your own dev pairs; may be repeated.")
    ] = None,
    langs: Langs = None,
    arch: Annotated[str | None, Option(metavar="fg|preln", help="Where the norms go.")] = None,
    preset: Annotated[str | None, Option(metavar="P", help=_PRESETS)] = None,
    minutes: Minutes = None,
    epochs: Epochs = None,
    steps: Steps = None,
    seed: Seed = None,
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
) -> dict[str, Any]:
    """Flags override the file, and --set overrides both."""
    from engine.config.parsing import from_assignments, from_toml, merged

    flags = given(data=data or None, weights=weights, dev=dev or None, langs=langs)
    flags |= given(encoding=encoding, columns=columns, init=init, tensorboard=tensorboard or None)
    flags |= given(arch=arch, preset=preset, minutes=minutes, epochs=epochs, steps=steps, seed=seed)
    flags |= given(device=device, devices=devices, threads=threads, precision=precision)
    return merged(from_toml(config) if config else {}, flags, from_assignments(assignments or []))


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those options. Its first parameter receives them, as one dictionary."""
    shared, (_, *own) = signature(_settings).parameters, signature(command).parameters.values()

    @wraps(command)
    def call(**options: Any) -> None:
        command(_settings(**{name: options.pop(name) for name in shared}), **options)

    call.__signature__ = signature(command).replace(parameters=[*own, *shared.values()])  # type: ignore[attr-defined]
    return call
