"""The processes that prepare a corpus work wherever their parent does, and end with it."""

import os
import subprocess
import sys

import psutil
import pytest

from engine.errors import UserError
from engine.progress import with_time_left
from engine.system import parallel
from engine.system.parallel import parallel_map

SCRIPT = """
import itertools, multiprocessing, sys
from engine.system import parallel
parallel.usable_cores = lambda: 3
"""


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 3)


def test_a_daemon_of_a_script_with_no_main_guard_gets_its_results_in_order(tmp_path):
    (tmp_path / "script.py").write_text(
        f"{SCRIPT}print('began', flush=True)\n"
        "def work(): print(*parallel.parallel_map(abs, range(-7, 0)))\n"
        "daemon = multiprocessing.get_context('fork').Process(target=work, daemon=True)\n"
        "daemon.start(); daemon.join()"
    )
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert printed == "began\n7 6 5 4 3 2 1\n"


def test_workers_end_when_their_parent_is_killed():
    script = f"{SCRIPT}for _ in parallel.parallel_map(abs, itertools.count()): print(flush=True)"
    with psutil.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        workers = parent.children()
        parent.kill()
    _, left = psutil.wait_procs(workers, timeout=20)
    assert len(workers) == 3
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


def test_an_error_or_a_death_reaches_the_parent_and_leaves_no_worker():
    before = psutil.Process().children()
    with pytest.raises(ValueError, match="'four'"):
        list(parallel_map(int, ["1", "2", "3", "four", "5"]))
    with pytest.raises(UserError, match="died"):
        list(parallel_map(os._exit, [1]))
    assert psutil.Process().children() == before


def test_a_long_task_says_how_long_is_left():
    said, now = [], 0
    progress = with_time_left(lambda task, *_: said.append(task), lambda: now)
    for now, done in [(0, 0), (1, 1), (10, 4), (11, 50), (60, 75)]:  # noqa: B007
        progress("A", done, 100)
    progress("B", 80, 100)
    assert said == ["A", "A", *["A, about 4 min left"] * 2, "A, about 20 s left", "B"]
