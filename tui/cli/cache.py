"""`attentui cache`: the corpora that are kept as tokens, and the runs that they are kept for."""

from typing import Annotated

from typer import Option

from tui.cli.common import say, warn


def cache(
    clear: Annotated[bool, Option("--clear", help="Remove all that no live run uses.")] = False,
) -> None:
    """Show or empty the cache of tokenized corpora and converted models."""
    from engine.importers.cache import copies, remove_copies
    from engine.runs.cache import CACHE_LIMIT, cache_entries, prune_cache
    from engine.system.cache import entries_folder, size_of

    prune_cache(0 if clear else CACHE_LIMIT)
    entries = cache_entries()
    total = sum(entry.size for entry in entries)
    say(f"{entries_folder()}: {_megabytes(total)} of at most {_megabytes(CACHE_LIMIT)}")
    for entry in entries:
        users = ", ".join(run.name for run in entry.runs) or "being prepared"
        say(f"{_megabytes(entry.size):>12}  {users}")
    remove_copies(every=clear)
    for copy, origin in copies().items():
        say(f"{_megabytes(size_of(copy)):>12}  converted from {origin}")
    if clear and entries:
        warn("What is left is in use. Stop those runs to clear it too.")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
