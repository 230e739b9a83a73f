"""A folder that several machines share, whose locks are each machine's own or do not work."""

import errno
import fcntl
import os
import signal
import time

import pytest
from run_helpers import (
    ENDLESS,
    assert_whole,
    exit_code,
    new_run,
    spawn,
    train,
    wait_for,
    wait_for_progress,
    wait_for_state,
)

from engine import runs
from engine.errors import UserError
from engine.runs import locks
from engine.system import cache
from engine.training.placement import runs_sharing_cores

LOCKS = {"node-local": None, "ENOLCK": errno.ENOLCK, "ENOSYS": errno.ENOSYS}
HOUR = 3600


def flock_that(code):
    def flock(*_):
        if code:
            raise OSError(code, os.strerror(code))

    return flock


def on_another_machine(name, code, stamp_error, function, *arguments):
    """`stamp_error` is for a file system that stamps files by their writer's clock."""
    utime, locks.HEARTBEAT_SECONDS = os.utime, 0.05
    fcntl.flock, locks._this_machine = flock_that(code), lambda: name or THIS_MACHINE
    if stamp_error:
        os.utime = lambda file, _=None: utime(file, (time.time() + stamp_error,) * 2)
    function(*arguments)


THIS_MACHINE = locks._this_machine()


@pytest.fixture
def elsewhere(monkeypatch):
    """Starts an endless run on another machine. The heartbeat is quick, and so is its timeout."""
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.5)
    started = []

    def start(code=None, stamp_error=0, machine="node7"):
        run = new_run(steps=ENDLESS)
        started.append((run, spawn(on_another_machine, machine, code, stamp_error, train, run)))
        wait_for(lambda: run.status().step or started[-1][1].exitcode)
        if code:
            monkeypatch.setattr(fcntl, "flock", flock_that(code))
        return started[-1]

    yield start
    for run, worker in started:
        worker.kill()
        run.worker_lock.unlink(missing_ok=True)


@pytest.mark.parametrize("code", LOCKS.values(), ids=LOCKS)
def test_another_machines_run_is_live_has_one_worker_and_takes_requests(elsewhere, code):
    run, worker = elsewhere(code)
    assert (run.status().state, run.pid()) == ("training", worker.pid) and run in runs.live_runs()
    assert runs_sharing_cores(new_run()) == 1
    with pytest.raises(UserError, match="already has a worker"):
        runs.resume(run)
    runs.pause(run)
    wait_for_state(run, "paused")
    runs.resume(run)
    wait_for_progress(run)
    runs.stop(run)
    assert exit_code(worker) == 0
    assert (run.status().state, run.pid()) == ("stopped", None)  # with no timeout to wait for
    assert_whole(train(run, steps=1))
    runs.delete(run)


@pytest.mark.parametrize(
    ("clock_error", "stamp_error"), [(HOUR, 0), (-HOUR, 0), (0, HOUR), (0, -HOUR)]
)
def test_a_wrong_clock_neither_kills_nor_revives_a_run(
    elsewhere, monkeypatch, clock_error, stamp_error
):
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + clock_error)
    run, worker = elsewhere(stamp_error=stamp_error)
    assert run.status().state == "training" and locks.acquire(run.worker_lock) is None
    worker.kill()
    monkeypatch.setattr(locks, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.05)
    wait_for(lambda: run.status().state == "dead")
    assert_whole(train(run, steps=1))


def test_a_suspended_worker_that_was_replaced_ends_and_leaves_the_run_alone(elsewhere, monkeypatch):
    run, worker = elsewhere()
    runs.pause(run)
    wait_for_state(run, "paused")
    os.kill(worker.pid, signal.SIGSTOP)
    monkeypatch.setattr(locks, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.05)
    wait_for(lambda: run.status().state == "dead")
    ending = train(run, steps=2).status()
    os.kill(worker.pid, signal.SIGCONT)
    assert exit_code(worker) == 1 and run.status() == ending
    assert_whole(run)


def test_without_locks_a_worker_on_this_machine_is_dead_as_soon_as_it_dies(elsewhere):
    run, worker = elsewhere(errno.ENOLCK, machine=None)
    assert run.status().state == "training"
    worker.kill()
    worker.join()
    assert run.status().state == "dead"


def race_for(path, winners):
    wait_for(path.with_name("go").exists)
    if locks.acquire(path) is not None:
        (winners / str(os.getpid())).touch()


def test_of_machines_that_start_at_once_one_gets_the_lock(tmp_path):
    (winners := tmp_path / "winners").mkdir()
    arguments = errno.ENOSYS, 0, race_for, tmp_path / "lock", winners
    racers = [spawn(on_another_machine, f"node{n}", *arguments) for n in range(6)]
    (tmp_path / "go").touch()
    assert list(map(exit_code, racers)) == [0] * 6 and len(list(winners.iterdir())) == 1


def test_a_process_killed_while_taking_a_lock_does_not_block_it(tmp_path):
    (guard := tmp_path / ".lock.guard").touch()
    os.utime(guard, (0, 0))
    lock = locks.acquire(tmp_path / "lock")
    assert locks.holder(tmp_path / "lock") == os.getpid() and not guard.exists()
    locks.release(lock)


def test_a_detached_worker_keeps_the_heartbeat_going():
    run = new_run(steps=ENDLESS)
    runs.launch(run)
    for _ in range(2):
        before = run.worker_lock.stat().st_mtime
        wait_for(lambda before=before: run.worker_lock.stat().st_mtime > before)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS], ids=["ENOLCK", "ENOSYS"])
def test_the_cache_is_filled_and_emptied_without_locks(monkeypatch, tmp_path, code):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    monkeypatch.setattr(fcntl, "flock", flock_that(code))
    run = train(new_run(steps=1))
    assert run.status().state == "finished" and cache.entries()
    runs.delete(run)
    assert not cache.entries()
