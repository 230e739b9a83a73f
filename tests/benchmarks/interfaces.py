"""Every command and screen as a user meets it: whole processes, on small and large inputs."""

import fcntl
import json
import os
import pty
import re
import select
import shutil
import statistics
import struct
import subprocess
import termios
import time
from contextlib import contextmanager
from itertools import pairwise

import psutil
from harness import ATTENTUI, lines, report
from msgspec.structs import replace

from engine.runs import Run, list_runs

# Each screen's key, and text that is drawn with its content and not with its empty frame.
SCREENS = {
    "help": ("\x1bOP", "At the prompt"),
    "palette": ("\x10", "/attention"),
    "new run": ("\x1bOQ", "Architecture"),
    "runs": ("\x1bOR", "langs"),
    "timeline": ("\x1b[17~", "Pinned sentence 1"),
    "explorer": ("\x1bOS", "head 1"),
    "lessons": ("\x1b[15~", "It reads"),
    "experiment": ("\x1b[19~", "FG with warm-up"),  # last, since it starts three more runs
}
SHORT = "I want to buy a red car."
LONG = (
    "When my brother came home from the city last night, he told us that he wanted to sell the "
    "old house by the river, buy a small red car and travel with his friends through the "
    "mountains until the end of the summer."
)
MANY_RUNS = 200


def commands(bench):
    """The seconds of each command. Multi30k is the large input."""
    large, few = bench.corpora / "multi30k", bench.scratch / "few.txt"
    few.write_text("A dog runs.\n")
    model = "--model", "plain"

    def show(what, finished):
        report(what, f"{finished.seconds:.2f} s")

    show("--help", bench.attentui("--help"))
    show("doctor", bench.attentui("doctor"))
    show("inspect, 30,000 pairs", bench.attentui("inspect", large))
    show(
        "inspect, 119,000 pairs in a zip", bench.attentui("inspect", bench.corpora / "spa-eng.zip")
    )
    for name, cache in (("cold", "nothing cached"), ("plain", "cached")):
        show(
            f"train, one step, {cache}", bench.train(name, "--steps", 1, data=large, langs="en-de")
        )
    show("resume, 100 steps", bench.attentui("resume", "plain", "--plain", "--steps", 100))
    show("runs", bench.attentui("runs"))
    show("translate, one line", bench.attentui("translate", stdin=few))
    show("translate, 2,000 lines", bench.attentui("translate", stdin=bench.tatoeba / "test.en"))
    show("evaluate, 1,000 pairs", bench.attentui("evaluate", *model))
    for kind in ("model", "ctranslate2", "csv", "png"):
        out = bench.scratch / f"exported.{kind}"
        show(f"export {kind}", bench.attentui("export", "plain", "--format", kind, "--out", out))


def workbench(bench):
    """The app at 80x24, in a pseudo-terminal, on a run that is training with default settings."""
    options = "--data", bench.tatoeba, "--langs", "en-es", "--minutes", 3, "--detach"
    bench.attentui("train", "--name", "watched", *options)
    try:
        while not (bench.scratch / "runs/watched/best.safetensors").exists():
            time.sleep(0.5)
        _watch(bench)
        bench.attentui("resume", "watched", "--detach")
        _open_screens(bench, "1 run, short sentence", SHORT)
        _multiply(bench, "watched", MANY_RUNS)
        _open_screens(bench, f"{MANY_RUNS} runs, long sentence", LONG)
    finally:
        _stop_runs(bench)
    _lengthen(bench, "watched", "long", 1_000_000)
    with opened(bench, "attach", "long") as app:
        report("Attach to a million steps, until plotted", f"{app.until('[⠁-⣿]'):.2f} s", "2 s")


def _watch(bench):
    detached = _speed(bench, lambda: time.sleep(12))
    with opened(bench, "attach", "watched") as app:
        report("First paint, beside training", f"{app.until('Translate'):.2f} s", "1 s")
        app.until("watched, step", "Hello.\r")
        app.listen(0.5, "\x0c")
        before = app.received
        attached = _speed(bench, lambda: app.listen(12))
        report("Training attached, against detached", f"{attached / detached:.0%}", "95%")
        report("Output while plotting", f"{(app.received - before) / 12e3:.1f} kB/s", "20 kB/s")

        waits = []
        for sentence in lines(bench.tatoeba / "test.en")[:30]:
            app.listen(0.3, sentence)
            waits.append(app.until("watched, step", "\r"))
            app.listen(0.3, "\x0c")
        slow = statistics.quantiles(waits, n=20, method="inclusive")[-1]
        figure = f"median {statistics.median(waits) * 1e3:.0f} ms, 95th {slow * 1e3:.0f} ms"
        report("Enter to map", figure, "150 ms")

        bench.attentui("pause", "watched")
        app.listen(2)
        received, busy = app.received, sum(app.process.cpu_times()[:2])
        app.listen(5)
        share = (sum(app.process.cpu_times()[:2]) - busy) / 5
        report("Paused", f"{share:.1%} of a core, {app.received - received} bytes", "2%, none")


def _open_screens(bench, size, sentence):
    """In an app of its own, so that the first time is the first."""
    with opened(bench, "attach", "watched") as app:
        app.until("Translate")
        app.until(r"watched, step \d", f"{sentence}\r", patience=30)
        app.listen(3)  # a look at the map, in which the app loads its other screens
        for screen, (key, content) in SCREENS.items():
            waits = []
            for _ in range(2):
                waits.append(app.until(content, key) * 1e3)
                app.listen(2 if screen == "new run" else 0.4)  # it goes on to read a corpus
                app.listen(0.4, "\x1b")
            report(f"Open {screen}, {size}", "{:.0f} ms, again {:.0f} ms".format(*waits), "100 ms")
    _stop_runs(bench, but="watched")


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.received = descriptor, psutil.Process(process.pid), 0

    def until(self, pattern, keys="", patience=10):
        """Seconds from the keys until the pattern is drawn."""
        started, seen = time.perf_counter(), b""
        os.write(self.descriptor, keys.encode())
        while time.perf_counter() - started < patience:
            if select.select([self.descriptor], [], [], 0.05)[0]:
                chunk = os.read(self.descriptor, 1 << 16)
                seen, self.received = seen[-100:] + chunk, self.received + len(chunk)
                if pattern and re.search(pattern, seen.decode(errors="ignore")):
                    return time.perf_counter() - started
        if pattern:
            raise TimeoutError(f"the app never drew {pattern!r}")
        return patience

    def listen(self, seconds, keys=""):
        self.until(None, keys, seconds)


@contextmanager
def opened(bench, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment = bench.environment() | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([ATTENTUI, *arguments], env=environment, **streams)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def _speed(bench, wait):
    """Tokens a second during `wait`, leaving out the steps that follow an evaluation."""
    start = len(bench.metrics("watched"))
    wait()
    pairs = [(a, b) for a, b in pairwise(bench.metrics("watched")[start:]) if "dev_bleu" not in a]
    return sum(b["tokens"] for _, b in pairs) / sum(b["seconds"] - a["seconds"] for a, b in pairs)


def _stop_runs(bench, but=None):
    for run in list_runs(bench.scratch / "runs"):
        if run.status().live and run.name != but:
            bench.attentui("stop", run.name)


def _multiply(bench, name, total):
    """Fill the runs folder with copies of a run, without their weights."""
    run = Run(bench.scratch / "runs" / name)
    stopped = replace(run.status(), state="stopped")
    for number in range(len(list_runs(run.path.parent)), total):
        (copy := run.path.with_name(f"copy-{number}")).mkdir()
        for file in ("run.json", "config.json", "corpus.json", "pins.json", "metrics.jsonl"):
            shutil.copy(run.path / file, copy)
        Run(copy).write_status(stopped)


def _lengthen(bench, name, new_name, steps):
    copy = shutil.copytree(bench.scratch / "runs" / name, bench.scratch / "runs" / new_name)
    real = bench.metrics(name)[1]
    with (copy / "metrics.jsonl").open("w") as file:
        for step in range(1, steps + 1):
            print(json.dumps(real | {"step": step, "loss": 2 + 9 / step**0.3}), file=file)
