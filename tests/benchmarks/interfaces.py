"""Every command and screen as a user meets it: whole processes, on small and large inputs."""

import dataclasses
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
MANY_RUNS, MANY_STEPS = 1_000, 1_000_000


def commands(bench):
    """The seconds of each command, on a small input and on a large one."""
    bench = dataclasses.replace(bench, scratch=bench.scratch / "commands")  # for runs of its own
    bench.scratch.mkdir()
    files = _inputs(bench)

    def show(what, *arguments, stdin=None):
        before = sum(os.times()[2:4])
        seconds = bench.attentui(*arguments, stdin=stdin and files[stdin]).seconds
        report(what, f"{seconds:5.2f} s, {sum(os.times()[2:4]) - before:5.2f} s of CPU")

    for command in ("--help", "doctor", "cache"):
        show(command, command)
    for name in ("small", "large"):
        data = "--data", files[name], "--langs", "en-es"
        size = f"{len(lines(files[name])):,} pairs"
        show(f"inspect, {size}", "inspect", *data[1:])
        for run, cache in ((f"{name}-cold", "nothing cached"), (name, "cached")):
            command = "train", "--plain", "--name", run, "--steps", 1, *data
            show(f"train one step, {size}, {cache}", *command)
        show(f"resume for 20 steps, {size}", "resume", name, "--plain", "--steps", 20)

    for precision in ("fp32", "int8"):
        command = "translate", "--precision", precision
        bench.attentui(*command, "Hello.")  # the first use of int8 converts the model
        for text in ("one line", "2,000 short lines", "200 verses on one line"):
            show(f"translate in {precision}, {text}", *command, stdin=text)
    show("evaluate a model, 1,000 pairs", "evaluate", "--model", "pretrained", "--data",
         bench.tatoeba, "--split", "dev")  # fmt: skip
    for size in ("1,000", "50,000"):
        ref, first, second = (files[f"{size} {name}"] for name in ("ref", "first", "second"))
        command = "evaluate", "--ref", ref, "--hyp", first, "--hyp", second
        show(f"evaluate two files of {size} lines", *command)

    def export(model, kind, size=""):
        out = bench.scratch / f"{model}.{kind}"
        show(f"export {kind}{size}", "export", model, "--format", kind, "--out", out)

    for kind in ("model", "huggingface", "ctranslate2"):
        export("pretrained", kind)
    show("runs, 4", "runs")
    _lengthen(bench, "small", "long", MANY_STEPS)
    for run, size in (("small", "21 steps"), ("long", f"{MANY_STEPS:,} steps")):
        export(run, "csv", f", {size}")
        export(run, "png", f", {size}")
        show(f"report, {size}", "report", run, "--out", bench.scratch / f"report-{run}")
    _multiply(bench, "small", MANY_RUNS)
    show(f"runs, {MANY_RUNS:,}", "runs")


def _inputs(bench):
    """Files by name. The large corpus has short pairs, the same two by two, and verses."""
    bible = bench.unpacked("bible-split")
    english, spanish = (
        [*short, *map(" ".join, pairwise(short)), *lines(bible / f"train.{language}")]
        for language in ("en", "es")
        for short in [lines(bench.tatoeba / f"train.{language}")]
    )
    pairs = list(map("\t".join, zip(english, spanish, strict=True)))
    texts = {
        "small": pairs[::130],
        "large": pairs,
        "one line": [SHORT],
        "2,000 short lines": lines(bench.tatoeba / "test.en"),
        "200 verses on one line": [" ".join(lines(bible / "test.en")[:200])],
    }
    for size in (1_000, 50_000):
        for name, lost in (("ref", " "), ("first", " de "), ("second", " la ")):
            texts[f"{size:,} {name}"] = [line.replace(lost, " ") for line in spanish[:size]]
    files = {name: bench.scratch / f"input-{index}.txt" for index, name in enumerate(texts)}
    for name, file in files.items():
        file.write_text("\n".join(texts[name]) + "\n", encoding="utf-8")
    return files


def workbench(bench):
    """The app at 80x24, in a pseudo-terminal, on a run with default settings, then on many."""
    options = "--data", bench.tatoeba, "--langs", "en-es", "--minutes", 3, "--detach"
    bench.attentui("train", "--name", "watched", *options)
    try:
        while not (bench.scratch / "runs/watched/best.safetensors").exists():
            time.sleep(0.5)
        _watch(bench)
        bench.attentui("resume", "watched", "--detach")
        print("Beside training, with one run and a short sentence:")
        _open_screens(bench, "watched", SHORT)
        _stop_runs(bench)
        _multiply(bench, "watched", MANY_RUNS)
        _lengthen(bench, "watched", "long", MANY_STEPS)
        print(f"With {MANY_RUNS:,} stopped runs, {MANY_STEPS:,} steps and a long sentence:")
        with opened(bench, "attach", "long") as app:
            report("Attach, until plotted", f"{app.until('[⠁-⣿]'):.2f} s", "2 s")
        _open_screens(bench, "long", LONG)
    finally:
        _stop_runs(bench)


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


def _open_screens(bench, run, sentence):
    """In an app of its own, so that the first time is the first."""
    with opened(bench, "attach", run) as app:
        app.until("Translate")
        app.until(rf"{run}, step \d", f"{sentence}\r", patience=30)
        app.listen(3)  # a look at the map, in which the app loads its other screens
        for screen, (key, content) in SCREENS.items():
            waits = []
            for _ in range(2):
                waits.append(app.until(content, key) * 1e3)
                app.listen(2 if screen == "new run" else 0.4)  # it goes on to read a corpus
                app.listen(0.4, "\x1b")
            report(f"Open {screen}", "{:.0f} ms, again {:.0f} ms".format(*waits), "100 ms")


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


def _stop_runs(bench):
    for run in list_runs(bench.scratch / "runs"):
        if run.status().live:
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
