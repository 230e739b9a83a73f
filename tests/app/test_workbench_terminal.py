"""The real program on a real pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from workbench_scripts import scripted_run

from engine.runs import list_runs

LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"
F2, F3, F5 = b"\x1bOQ", b"\x1bOR", b"\x1b[15~"
DOWN, RIGHT, LEFT = b"\x1b[B", b"\x1b[C", b"\x1b[D"


def saved(stem, terminal=None):
    path = Path(f"{stem}.txt")
    if terminal:
        terminal.until(lambda: path.exists() and path.stat().st_size)
    return path.read_text()


class Terminal:
    def __init__(self, run, **environment):
        self.master, slave = os.openpty()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tui", "attach", str(run.path)],
            env=os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"} | environment,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,  # so a hang-up sends no SIGHUP, which is the harder case
        )
        os.close(slave)
        self.output = b""

    def read(self, seconds):
        ready = select.select([self.master], [], [], seconds)[0]
        self.output += (data := os.read(self.master, 1 << 16) if ready else b"")
        return data

    def until(self, text):
        """Wait for bytes to have been drawn, or for a function to be true."""
        deadline = time.monotonic() + 60
        while not (text() if callable(text) else text in self.output):
            assert time.monotonic() < deadline, self.output[-2000:]
            self.read(0.1)


@pytest.fixture
def terminal(runs_dir):
    opened = []

    def open_on(name="a", **environment):
        opened.append(Terminal(scripted_run(runs_dir, name, state="paused"), **environment))
        opened[-1].until(b"paused")
        return opened[-1]

    yield open_on
    for each in opened:
        each.process.kill()
        each.process.wait()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_restores_the_terminal_and_says_how_to_reattach(terminal, number):
    opened = terminal("my run; ls")
    opened.process.send_signal(number)
    opened.until(b"attentui attach 'my run; ls'")
    assert LEAVE_ALTERNATE_SCREEN in opened.output
    assert opened.process.wait(60) == 0


def test_the_app_ends_with_its_terminal(terminal):
    opened = terminal()
    os.close(opened.master)
    assert opened.process.wait(60) == 0


def test_bytes_that_are_not_utf8_and_pasted_escapes_become_text(terminal):
    opened = terminal()
    os.write(opened.master, b"caf\xe9 \x1b[200~\x1b]0;title\x07\x1b[201~")
    opened.until("caf\ufffd \\x1b]0;title\\x07".encode())
    assert b"\x1b]0;title" not in opened.output


def test_keys_that_arrive_together_act_in_their_order(terminal):
    opened = terminal()
    os.write(opened.master, b"/first\r/sex\x7fcond\r")
    opened.until(b"There is no command /second.")


def test_a_burst_in_the_runs_list_acts_on_the_rows_it_moved_to(terminal, runs_dir):
    runs = {name: scripted_run(runs_dir, name) for name in ("one", "two", "three")}
    opened = terminal("four")  # the list is newest first
    os.write(opened.master, F3 + DOWN + b"dy")
    opened.until(lambda: len(list_runs()) < 4)
    assert [run.name for run in list_runs()] == ["one", "two", "four"]

    os.write(opened.master, F3 + b" " + DOWN + b" " + DOWN + b"\r/pin Hi.\r/screenshot txt\r")
    opened.until(b"Saved")
    assert re.findall(r"^ . (\w+) +(?:paused|finished)", saved("attentui"), re.M) == [
        "four",
        "two",
        "one",
    ]
    assert [name for name in ("one", "two") if "Hi." in runs[name].pins()] == ["one"]


def test_escape_and_alt_keys_keep_their_meaning_in_a_burst(terminal):
    opened, escape, log, axis = terminal(), b"\x1b", b"\x1bg", b"\x1ba"
    burst = F3 + log + DOWN + escape + F2 + axis + b"\t" + escape
    os.write(opened.master, burst + b"/screenshot txt\r")
    screen = saved("attentui", opened)
    assert "Loss, log" in screen and "train by time" in screen and "New run ─" not in screen


@pytest.mark.slow
def test_a_burst_fills_in_the_form_and_picks_from_the_palette(terminal):
    opened = terminal()
    os.write(opened.master, F2 + b"\t" * 8 + b"d_modle=8\r")
    opened.until(b"Did you mean d_model?")
    os.write(opened.master, F3 + b"\x10timeline\r" + LEFT + LEFT + b"s")
    assert "step 300" in saved("a-step-300", opened)


def test_a_burst_waits_for_the_model_in_the_prompt_the_explorer_and_the_lessons(terminal):
    opened, save = terminal(), b"\x13Text\r"
    burst = b"/model pretrained\rA cat.\r/save\r/layer 1\r/attention\rThe 2 dogs run.\r"
    burst += RIGHT + RIGHT + b"\r" + save + b"]3" + save
    burst += F5 + b"2We sing.\r" + RIGHT + save
    os.write(opened.master, burst)
    assert "Nearest to _sing" in saved("pretrained-2-embeddings", opened)
    assert "gato" in saved("map-A-cat")
    (chosen,) = Path().glob("pretrained-Cross-layer-*-head-2.txt")
    assert chosen.read_text().startswith("The 2 dogs run. =>")
    assert "head 3" in saved("pretrained-cell")


def test_a_paused_run_on_a_plain_terminal_gets_ascii_no_colour_and_then_silence(terminal):
    opened = terminal(LC_ALL="C", TERM="linux", NO_COLOR="1")
    opened.until(b"****")
    for _ in range(200):
        if not opened.read(2.5):  # longer than two polls, and than a cursor's blink
            break
    else:
        pytest.fail("The app never fell silent.")
    assert opened.output.isascii()
    codes = {c for sgr in re.findall(rb"\x1b\[([\d;]*)m", opened.output) for c in sgr.split(b";")}
    assert codes <= {b"0", b"1", b"2", b"4", b"7", b"39", b"49"}
