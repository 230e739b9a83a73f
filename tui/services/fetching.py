"""Downloads and converts a published model, in a process of its own.

Unlike a thread, a process can be stopped on a stalled connection, and never holds the screen's GIL.
It prints a line of JSON for each event, and reads a line as consent to a download.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from engine.errors import UserError
from engine.importers.cache import HUB, converted, copies
from engine.progress import Progress
from tui.services.models import describe

Consent = Callable[[str, int | None, str | None], Awaitable[bool]]  # given name, bytes and licence


def fetched() -> list[str]:
    """The published models that have been opened before, and whose files are still here."""
    names = []
    for origin in filter(lambda folder: folder.is_dir(), copies().values()):
        # The Hub's cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
        kind, *repository = origin.parent.parent.name.split("--")
        names.append(HUB + "/".join(repository) if kind == "models" and repository else str(origin))
    return sorted(names)


async def fetch(names: Sequence[str], consent: Consent, progress: Progress) -> str | None:
    """The first of these models that exists, ready to open. None if the user declines it."""
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, *names, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        async for line in child.stdout:
            match json.loads(line):
                case "offer", name, size, licence:
                    if not await consent(name, size, licence):
                        return None
                    child.stdin.write(b"\n")
                case "progress", task, done, total:
                    progress(task, done, total)
                case "ready", name:
                    return str(name)
                case "failed", message:
                    raise UserError(message)
        raise UserError(f"Preparing {names[0]} was cut short. The machine may be out of memory.")
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.communicate()


def _report(*event: object) -> None:
    print(json.dumps(event), file=sys.__stdout__, flush=True)


def _offer(names: Sequence[str]) -> str:
    """If none can be had, the error is that of the first."""
    from engine.importers.hub import listing

    errors = []
    for name in names:
        try:
            found = listing(name.removeprefix(HUB))
        except UserError as error:
            errors.append(error)
        else:
            _report("offer", name, found.size, found.licence)
            input()
            return name
    raise errors[0]


def _main(names: Sequence[str]) -> None:
    sys.stdout = sys.stderr  # what a library prints must not be taken for an event
    try:
        new = names[0].startswith(HUB) and names[0] not in fetched()
        name = _offer(names) if new else names[0]
        converted(name, lambda *state: _report("progress", *state))
        _report("ready", name)
    except Exception as error:
        _report("failed", str(error) if isinstance(error, UserError) else describe(error))


if __name__ == "__main__":
    _main(sys.argv[1:])
