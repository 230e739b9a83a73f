"""The detached worker: `python -m engine.training RUN_FOLDER [INHERITED_LOCK]`."""

import sys
from pathlib import Path

from engine.errors import UserError
from engine.runs import Run, locks
from engine.system.garbage import collect_less
from engine.training.ranks import own_rank_info
from engine.training.worker import work, work_as_other_rank


def main(folder: str, inherited_lock: str | None = None) -> None:
    run, ranks = Run(Path(folder)), own_rank_info()
    try:
        if ranks.rank:
            work_as_other_rank(ranks)
            return
        lock = int(inherited_lock) if inherited_lock else locks.acquire(run.worker_lock)
        if lock is None:
            sys.exit(f"{run.name} already has a worker.")
        work(run, lock)
    except UserError as error:
        sys.exit(str(error) if ranks.rank else 1)  # rank 0's cause is in the log already


if __name__ == "__main__":
    collect_less()
    main(*sys.argv[1:])
