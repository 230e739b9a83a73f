"""The real program on a real pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import sys
import time

import pytest
from workbench_scripts import scripted_run

LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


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
        deadline = time.monotonic() + 60
        while text not in self.output:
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
