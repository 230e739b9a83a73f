"""Train in this process, and print how it goes."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import typer

from engine.runs import Run, Status
from engine.runs.control import claim
from engine.training.ranks import own_rank_info
from engine.training.worker import work, work_as_other_rank
from tui.cli.common import address, is_time_for_a_line, show_progress, warn, write_or_drop
from tui.render.numbers import clock
from tui.safe_text import printable


def ran_as_other_rank() -> bool:
    """Under torchrun or Slurm, a rank other than 0 does all its work here, and answers True."""
    ranks = own_rank_info()
    if ranks.rank:
        work_as_other_rank(ranks)
    return bool(ranks.rank)


def train_here(run: Run, changes: Mapping[str, Any] | None = None) -> None:
    printer = ProgressPrinter(run)
    # A thread prints, so that a stalled connection or a full pipe never holds training up.
    with ThreadPoolExecutor(1) as thread, _signal_received() as received:

        def report(status: Status) -> None:
            thread.submit(printer.follow, status)

        ending = work(run, claim(run, changes), report)
        number = received()
    printer.conclude(ending)
    if number and ending.state == "stopped":
        raise typer.Exit(128 + number)


class ProgressPrinter:
    """Turns a run's statuses, several a second, into a few lines worth reading."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._previous = Status()
        self._told = ""  # the last of the worker's messages that was passed on
        self._began = self._last_printed = time.monotonic()

    def follow(self, status: Status) -> None:
        previous, self._previous = self._previous, status
        if status.device_notice and status.device_notice != previous.device_notice:
            show_progress("", None)
            warn(status.device_notice)
        if status.state == "preparing":
            if sys.stderr.isatty():
                show_progress(status.message, status.progress)
            elif status.message != previous.message:
                warn(status.message)
            return
        if previous.state == "preparing":
            show_progress("", None)
            previous = status if status.step else previous
            if status.state != "failed" and status.plan:
                self._print_plan(status)
        elif status.live:
            self._tell(status.message)
        if status.state == "paused" and previous.state != "paused":
            self._say(f"Paused at step {status.step}. Go on: attentui resume {address(self._run)}")
        elif status.dev_step not in (None, previous.dev_step):
            self._say(progress_line(status, evaluated=True))
        elif status.step > previous.step and is_time_for_a_line(self._began, self._last_printed):
            self._last_printed = time.monotonic()
            self._say(progress_line(status, evaluated=False))

    def conclude(self, status: Status) -> None:
        show_progress("", None)  # wipes an echoed ^C
        ending = f"{self._run.name} {status.state} at step {status.step}"
        ending += f" after {clock(status.seconds)}."
        if status.best_dev_bleu is not None:
            corpus = self._run.corpus()
            synthetic = " (synthetic corpus)" if corpus and corpus.synthetic else ""
            ending += f" Best dev BLEU {status.best_dev_bleu:.1f}{synthetic}."
        self._say(ending)
        if status.message not in ("", self._told):  # such as why it stopped early
            self._say(status.message)
        if status.state == "finished":
            self._say(f"Try it: attentui translate --model {address(self._run)}")
        else:
            self._say(f"Go on: attentui resume {address(self._run)}")

    def _print_plan(self, status: Status) -> None:
        if corpus := self._run.corpus():
            direction = f"{corpus.source_language}-{corpus.target_language}"
            self._say(f"{self._run.name}: {corpus.name}, {direction}, {corpus.train_pairs:,} pairs")
            for note in corpus.notes:
                warn(note)
        arch = "FG" if self._run.settings()["arch"] == "fg" else "PreLN"
        self._say(f"{arch}, {status.parameters:,} parameters, on {status.device}")
        self._say(status.plan)
        self._tell(status.message)

    def _tell(self, message: str) -> None:
        if message and message != self._told:
            warn(message)
        self._told = message

    def _say(self, line: str) -> None:
        write_or_drop(sys.stdout, printable(line) + "\n")


def progress_line(status: Status, evaluated: bool) -> str:
    total = f"/{status.total_steps}" if status.total_steps else ""
    parts = [f"step {status.step}{total}", f"epoch {status.epoch:.1f}"]
    if status.step:  # a fine-tune is scored before it has a loss
        parts.append("loss " + ("not finite" if status.loss is None else f"{status.loss:.3f}"))
    if evaluated and status.dev_loss is not None:
        parts.append(f"dev loss {status.dev_loss:.3f}  dev BLEU {status.dev_bleu:.1f}")
        parts += [f"{name} {score.bleu:.1f}" for name, score in (status.dev_sets or {}).items()]
    elif status.tokens_per_second and status.seconds_left is not None:
        speed = status.tokens_per_second / 1000
        parts.append(f"{speed:.1f}k tok/s  ETA {clock(status.seconds_left)}")
    return "  ".join(parts)


@contextmanager
def _signal_received() -> Iterator[Callable[[], int | None]]:
    """The worker handles signals itself. This only notes the first, for the exit status."""
    read_end, write_end = os.pipe()
    for end in (read_end, write_end):
        os.set_blocking(end, False)
    previous = signal.set_wakeup_fd(write_end)
    with os.fdopen(read_end, "rb", buffering=0) as numbers:
        try:
            yield lambda: next(iter(numbers.read(1) or b""), None)
        finally:
            signal.set_wakeup_fd(previous)
            os.close(write_end)
