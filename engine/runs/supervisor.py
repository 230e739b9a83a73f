"""The detached process that starts a sweep's runs in turn. It loads no torch.

`python -m engine.runs.supervisor SWEEP_FOLDER INHERITED_LOCK [JOBS [CARD]...]`
"""

import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.errors import UserError
from engine.runs import locks, sweep_control
from engine.runs.control import launch
from engine.runs.folder import Run
from engine.runs.records import State
from engine.runs.sweep_control import mark
from engine.runs.sweeps import Sweep
from engine.runs.writer import RunWriter

_MOST_RESTARTS = 2  # a run that is killed again and again is probably too large for the memory


class Supervisor:
    def __init__(self, sweep: Sweep, jobs: int, cards: Sequence[str] = ()) -> None:
        self._sweep, self._jobs, self._cards = sweep, jobs, cards
        self._restarts: Counter[Run] = Counter()

    def step(self) -> State:
        """Fill the free places from the queue, and say where the sweep stands."""
        members, request = self._sweep.members(), self._sweep.supervisor.request()
        # Every arm gets its first seed before any gets a second, so the table fills in evenly.
        runs = sorted(members, key=lambda run: self._sweep.seeds.index(members[run].seed))
        working = [run for run in runs if run.pid() is not None]
        for run in runs:
            with suppress(UserError, FileNotFoundError):  # it has just been deleted
                if self._is_ready(run) and len(working) < self._jobs:
                    self._launch(run, working)
                    working.append(run)
        states = {run.status().state for run in runs}
        if states & {"queued", "preparing", "training", "paused", "dead"}:
            resting = request == "pause" and not states & {"preparing", "training"}
            return "paused" if resting else "training"
        if "stopped" in states:
            return "stopped"
        return "finished" if "finished" in states else "failed"

    def _is_ready(self, run: Run) -> bool:
        """Whether it is in the queue and may start. One whose worker was killed goes back in."""
        if run.status().state == "dead":
            self._restarts[run] += 1
            if self._restarts[run] > _MOST_RESTARTS:
                cause = "Its worker was killed several times, perhaps for lack of memory."
                mark(run, "failed", cause)
            else:
                mark(run, "queued")
        if run.status().state != "queued":
            return False
        if run.request() == "stop":
            mark(run, "stopped")
        return run.request() is None

    def _launch(self, run: Run, working: Sequence[Run]) -> None:
        changes: dict[str, Any] = {}
        if self._cards:
            busy = [other.settings().get("device") for other in working]
            # Naming a device would have these two chosen afresh.
            changes = {name: run.settings().get(name) for name in ("threads", "precision")}
            changes["device"] = min(self._cards, key=busy.count)
        try:
            launch(run, changes)
        except UserError as error:
            if run.pid() is None:
                mark(run, "failed", str(error))
        if request := self._sweep.supervisor.request():  # it came as `launch` cleared the run's
            run.leave_request(request)


def stop_on_signals(sweep: Sweep) -> None:
    def stop(*_: object) -> None:
        with suppress(UserError):
            sweep_control.stop(sweep)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def main(folder: str, inherited_lock: str, jobs: str = "", *cards: str) -> None:
    sweep, lock = Sweep(Path(folder)), int(inherited_lock)
    stop_on_signals(sweep)
    locks.keep(lock, sweep.supervisor.worker_lock)
    writer = RunWriter(sweep.supervisor, lock)
    with suppress(UserError):  # its folder has been removed
        supervisor = Supervisor(sweep, int(jobs or sweep.manifest().jobs or 1), cards)
        while writer.status.live:
            began = time.process_time()
            if (state := supervisor.step()) != writer.status.state or not writer.owns_folder():
                writer.update(state=state, message="", progress=None)
            else:  # however many runs it watches, it leaves the cores to them
                time.sleep(max(0.2, 30 * (time.process_time() - began)))
    locks.release(lock)


if __name__ == "__main__":
    main(*sys.argv[1:])
