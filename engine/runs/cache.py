"""Which runs use each cached corpus, so that it goes with the last of them.

An entry holds a link to each of its runs. Whatever is removed is made again when it is needed.
"""

import hashlib
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engine.corpus.files import hashes_folder
from engine.errors import UserError
from engine.importers.cache import remove_copies
from engine.runs.folder import Run
from engine.system.cache import entries, remove_if, remove_leftovers, size_of, using

CACHE_LIMIT = 20 * 10**9  # bytes; 5 million pairs of 25 words take about 0.8 GB


class CacheEntry(NamedTuple):
    path: Path
    size: int  # in bytes
    runs: list[Run]


def keep_cached(entry: Path, run: Run) -> None:
    """Make this the run's one entry, and the most recently used."""
    name = _link_name(run)
    with using(entry):
        for other in entries():
            with suppress(OSError):
                (other / name).unlink()
        (entry / name).symlink_to(run.path.resolve())


def cache_entries() -> list[CacheEntry]:
    """The most recently used first."""

    def last_used(entry: Path) -> float:
        with suppress(OSError):
            return max((link.lstat().st_mtime for link in entry.glob("run-*")), default=0.0)
        return 0.0

    newest_first = sorted(entries(), key=last_used, reverse=True)
    return [CacheEntry(entry, size_of(entry), _runs_of(entry)) for entry in newest_first]


def prune_cache(limit: int = CACHE_LIMIT) -> None:
    """Remove the entries that have no run, then the least recently used until the rest fit.

    The entries of live runs always stay.
    """
    remove_copies()
    if limit == 0:
        shutil.rmtree(hashes_folder(), ignore_errors=True)
    for path in entries():
        remove_leftovers(path)
    found = cache_entries()
    total = sum(entry.size for entry in found)
    found.sort(key=lambda entry: not entry.runs)
    for entry in reversed(found):
        over_limit = total > limit or limit == 0
        if remove_if(entry.path, partial(_is_unwanted, entry.path, over_limit)):
            total -= entry.size


def _is_unwanted(entry: Path, over_limit: bool) -> bool:
    runs = _runs_of(entry)
    return not runs or (over_limit and all(run.pid() is None for run in runs))


def _runs_of(entry: Path) -> list[Run]:
    runs = []
    for link in entry.glob("run-*"):
        with suppress(OSError, UserError):
            run = Run(link.readlink())
            if link.name == _link_name(run):
                runs.append(run)
    return runs


def _link_name(run: Run) -> str:
    """Includes when the run was made, since a later run may take the same path."""
    identity = bytes(run.path.resolve()) + str(run.manifest().created).encode()
    return f"run-{hashlib.sha256(identity).hexdigest()[:16]}"
