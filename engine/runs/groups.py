"""Free names for runs."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from engine.config.schema import Settings
from engine.system.paths import runs_folder

Member = tuple[str | None, Settings]  # a name, or None for the next free one; its own settings


def numbered(members: Mapping[str, Settings], runs_dir: str | Path | None = None) -> list[Member]:
    """Each name with the lowest number that is free for all of them: demo-fg-2, demo-preln-2."""
    folder = runs_folder(runs_dir)
    number = next(
        number
        for number in itertools.count(1)
        if not any((folder / f"{stem}-{number}").exists() for stem in members)
    )
    return [(f"{stem}-{number}", own) for stem, own in members.items()]
