"""Real worker processes, and what signals, terminals and other processes do to them."""

import os
import pty
import signal
from functools import partial

import pytest
from run_helpers import (
    ENDLESS,
    assert_whole,
    checkpoint,
    exit_code,
    new_run,
    signal_at,
    spawn,
    train,
    wait_for,
    wait_for_progress,
    wait_for_state,
)

import engine
from engine import runs
from engine.errors import UserError
from engine.runs.history import HistoryReader


@pytest.fixture
def training():
    """An endless run that has taken a step, and its worker."""
    run = new_run(steps=ENDLESS)
    worker = spawn(train, run)
    wait_for(lambda: run.status().step)
    return run, worker


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl+C"])
def test_a_signal_to_end_saves_first(training, number):
    run, worker = training
    os.kill(worker.pid, number)
    assert exit_code(worker) == 0
    assert run.status().state == "stopped"
    assert_whole(run)


def test_a_signal_while_preparing_stops_the_run_resumably():
    run = new_run(steps=2)
    train(run, lambda status: status.state == "preparing" and signal.raise_signal(signal.SIGTERM))
    assert (run.status().state, run.status().step) == ("stopped", 0)
    assert train(run).status().state == "finished"


def test_sighup_changes_nothing():
    run = new_run(steps=5)
    assert exit_code(spawn(train, run, partial(signal_at, 1, signal.SIGHUP))) == 0
    assert run.status().state == "finished"


def train_printing_to(terminal, run):
    os.setsid()
    descriptor = os.open(terminal, os.O_RDWR)  # it becomes the controlling terminal
    train(run, lambda status: os.write(descriptor, b"%d\n" % status.step))


def test_training_in_the_foreground_outlives_its_terminal():
    run, (window, terminal) = new_run(steps=ENDLESS), pty.openpty()
    worker = spawn(train_printing_to, os.ttyname(terminal), run)
    wait_for(lambda: run.status().step)
    os.close(terminal)
    os.close(window)
    wait_for_progress(run)
    wait_for_progress(run)
    runs.stop(run)
    assert exit_code(worker) == 0


def test_a_killed_worker_shows_as_dead_and_takes_no_requests(training):
    run, worker = training
    assert (run.status().state, run.status().pid) == ("training", worker.pid)
    worker.kill()
    worker.join()
    assert (run.status().state, run.status().pid) == ("dead", None)
    assert run not in runs.live_runs()
    with pytest.raises(UserError, match="its state is dead"):
        runs.pause(run)


def test_a_second_worker_is_refused_and_changes_nothing(training):
    run, worker = training
    settings = run.settings()
    with pytest.raises(UserError, match=f"already has a worker .pid {worker.pid}"):
        runs.resume(run, {"steps": 5})
    assert run.settings() == settings
    wait_for_progress(run)


def test_deleting_a_live_run_stops_its_worker_first(training):
    run, worker = training
    runs.delete(run)
    assert exit_code(worker) == 0 and not run.path.exists()


def test_a_detached_worker_is_found_watched_paused_and_stopped_from_anywhere(monkeypatch, tmp_path):
    run = new_run("far", steps=ENDLESS)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "engine.py").write_text("raise SystemExit('the wrong engine')")
    runs.launch(run)
    assert run.status().state == "preparing"
    assert os.getsid(run.pid()) == run.pid()  # so no terminal can hang up on it
    monkeypatch.setenv("ATTENTUI_RUNS", str(tmp_path))
    assert runs.list_runs() == [] and runs.open_run("far") == run

    viewers = [HistoryReader(run), HistoryReader(run)]
    wait_for(lambda: len(viewers[0].read().step))
    runs.pause(run)
    wait_for_state(run, "paused")
    step = run.status().step
    assert checkpoint(run).metadata.step == engine.load("far").step == step
    assert all(viewer.read().step.tolist() == list(range(1, step + 1)) for viewer in viewers)
    with pytest.raises(UserError, match="is paused"):
        runs.resume(run, {"steps": 5})

    pid = run.pid()
    runs.resume(run)
    wait_for_progress(run)
    assert run.pid() == pid
    runs.stop(run)
    wait_for_state(run, "stopped")
    assert_whole(run)
