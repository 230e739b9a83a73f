"""Start several runs side by side."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from engine.config.schema import Settings
from engine.runs.control import delete, launch
from engine.runs.folder import Run
from engine.runs.registry import create_run
from engine.system.machine import usable_cores
from engine.system.paths import runs_folder

Member = tuple[str | None, Settings]  # a name, or None for the next free one; its own settings


def start_group(
    members: Sequence[Member], shared: Settings, runs_dir: str | Path | None = None
) -> list[Run]:
    """Launch all of the runs or, if one is refused, none. By default they share the cores."""
    if len(members) > 1:
        shared = {"threads": max(1, usable_cores() // len(members))} | shared
    runs = []
    with ExitStack() as undo:
        for name, own in members:
            runs.append(create_run(shared | own, name, runs_dir))
            undo.callback(delete, runs[-1])
        for run in runs:
            launch(run)
        undo.pop_all()
    return runs


def numbered(members: Mapping[str, Settings], runs_dir: str | Path | None = None) -> list[Member]:
    """Each name with the lowest number that is free for all of them: demo-fg-2, demo-preln-2."""
    folder = runs_folder(runs_dir)
    number = next(
        number
        for number in itertools.count(1)
        if not any((folder / f"{stem}-{number}").exists() for stem in members)
    )
    return [(f"{stem}-{number}", own) for stem, own in members.items()]
