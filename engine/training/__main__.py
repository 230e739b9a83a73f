"""The detached worker: `python -m engine.training RUN_FOLDER [INHERITED_LOCK]`."""

import sys
from pathlib import Path

from engine.errors import UserError
from engine.runs import Run, locks
from engine.training.ranks import own_place
from engine.training.worker import assist, work


def main(folder: str, inherited_lock: str | None = None) -> None:
    run, place = Run(Path(folder)), own_place()
    try:
        if place.rank:
            assist(place)
            return
        lock = int(inherited_lock) if inherited_lock else locks.acquire(run.worker_lock)
        if lock is None:
            sys.exit(f"{run.name} already has a worker.")
        work(run, lock)
    except UserError as error:
        sys.exit(str(error) if place.rank else 1)  # rank 0's cause is in the log already


if __name__ == "__main__":
    main(*sys.argv[1:])
