"""Small runs, and real worker processes that share one import of torch."""

import json
import multiprocessing
import os
import random
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from engine.config.parsing import merged
from engine.errors import UserError
from engine.model.file import ModelFile
from engine.runs import create_run
from engine.runs.control import claim
from engine.system.paths import runs_folder
from engine.training.worker import work

ATTENTUI = str(Path(sys.executable).with_name("attentui"))
ENDLESS = 10**6  # steps
EVERY_STEP = 1e-9  # as checkpoint_seconds
RECIPE = {
    **{"preset": "tiny", "device": "cpu", "precision": "fp32", "threads": 1, "langs": "en-es"},
    **{"encoder_layers": 1, "decoder_layers": 1, "vocab_size": 330, "max_length": 24},
    **{"batch_sentences": 24, "dev_pairs": 4, "warmup": 6, "dropout": 0.1, "inner_dropout": 0.1},
}

_NUMBERS = {"one": "uno", "two": "dos", "three": "tres", "four": "cuatro", "five": "cinco"}
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["pytest", "engine.training.startup"])


def write_corpus(path, seed=0, pairs=200):
    dice, lines = random.Random(seed), {}
    while len(lines) < pairs:
        words = dice.choices(list(_NUMBERS), k=dice.randint(2, 6))
        lines[f"{' '.join(words)}\t{' '.join(map(_NUMBERS.get, words))}\n"] = None
    path.write_text("".join(lines))
    return path


def corpus_path():
    path = runs_folder() / "numbers.tsv"
    return path if path.exists() else write_corpus(path)


def new_run(name=None, **settings):
    return create_run({**RECIPE, "data": corpus_path(), **settings}, name)


def twin(run, **changes):
    """A new run with the same recipe, which another budget would otherwise have refitted."""
    return create_run(merged(run.settings(), changes))


def train(run, on_status=None, **changes):
    """In this process."""
    work(run, claim(run, changes), on_status)
    return run


def spawn(function, *arguments, **environment):
    """Call a module's function in a process of its own."""
    environment = {**os.environ, **environment}
    process = _FORKS.Process(target=_call, args=(environment, function, arguments), daemon=True)
    process.start()
    return process


def _call(environment, function, arguments):
    os.environ.update(environment)
    try:
        function(*arguments)
    except UserError:
        sys.exit(1)


def exit_code(process):
    process.join(120)
    return process.exitcode


def signal_at(step, number, status):
    """As `on_status`, once `step` and the signal's `number` are given."""
    if status.step == step and status.state == "training":
        os.kill(os.getpid(), number)


def wait_for(condition, patience=120):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return result


def wait_for_state(run, state):
    def arrived():
        status = run.status()
        assert status.state in (state, "preparing", "training", "paused"), status.message
        return status.state == state and (status.live or status.pid is None)

    wait_for(arrived)


def wait_for_progress(run):
    """Until the run has taken another step."""
    step = run.status().step

    def moved():
        status = run.status()
        assert status.live, status.message
        return status.step > step

    wait_for(moved)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def metrics(run):
    """Without the clock, which never repeats."""
    return [
        json.loads(line) | {"seconds": None} for line in run.metrics_file.read_text().splitlines()
    ]


def checkpoint(run):
    return ModelFile.load(run.weights_file("last"), with_trainer=True)


def assert_whole(run):
    """The checkpoint is of the last step, and every step is logged once."""
    step = run.status().step
    assert checkpoint(run).metadata.step == step
    assert [record["step"] for record in metrics(run)] == list(range(1, step + 1))


def assert_identical(run, other):
    assert metrics(run) == metrics(other)
    assert run.pinned_file.read_bytes() == other.pinned_file.read_bytes()
    for which in ("last", "best"):
        ours, theirs = (ModelFile.load(r.weights_file(which), True).tensors for r in (run, other))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
