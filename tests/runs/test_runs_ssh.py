"""A real sshd on loopback, with throwaway keys, and a connection that drops."""

import getpass
import os
import pty
import shlex
import shutil
import subprocess
import termios
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from run_helpers import (
    ATTENTUI,
    ENDLESS,
    RECIPE,
    assert_whole,
    corpus_path,
    free_port,
    has_ended,
    wait_for,
    wait_for_progress,
    wait_for_state,
)

from engine import runs

SSHD = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")
pytestmark = pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs OpenSSH's sshd")


class Connection:
    """An ssh client in a terminal of its own, and all that it has shown."""

    def __init__(self, command):
        window, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (30, 100))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        self.client = subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams)
        os.close(terminal)
        self._shown = b""
        threading.Thread(target=self._watch, args=[window], daemon=True).start()

    def _watch(self, window):
        with suppress(OSError), os.fdopen(window, "rb", buffering=0) as output:
            while chunk := output.read(1 << 16):
                self._shown += chunk

    def wait_to_show(self, text):
        wait_for(lambda: text.encode() in self._shown or self.client.poll() is not None)
        assert text.encode() in self._shown, self._shown[-2000:]

    def drop(self):
        self.client.kill()
        self.client.wait()


@pytest.fixture
def server(tmp_path):
    """Its process, and the command that connects to it."""
    port, log = free_port(), tmp_path / "sshd.log"
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", tmp_path / key], check=True)
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    options = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={tmp_path}/host", "PidFile=none"]
    options += [f"AuthorizedKeysFile={tmp_path}/user.pub", "AuthenticationMethods=publickey"]
    options += ["StrictModes=no", "PermitUserRC=no", "DisableForwarding=yes"]
    log.touch()
    if os.geteuid() == 0:  # root's sshd needs the empty folder that its service would have made
        with suppress(OSError):
            Path("/run/sshd").mkdir(mode=0o755)
    sshd = psutil.Popen([SSHD, "-D", "-f", os.devnull, "-E", log, *(f"-o{o}" for o in options)])
    wait_for(lambda: "listening" in log.read_text() or sshd.poll() is not None)
    if sshd.poll() is not None:
        pytest.skip(f"sshd does not start here: {log.read_text()}")
    options = [f"UserKnownHostsFile={tmp_path}/known", "IdentityAgent=none", "BatchMode=yes"]
    ssh = ["ssh", "-tt", "-F", os.devnull, "-i", tmp_path / "user", "-p", str(port)]
    yield sshd, [*ssh, *(f"-o{o}" for o in options), f"{getpass.getuser()}@127.0.0.1"]
    for process in [*sshd.children(recursive=True), sshd]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    sshd.wait()


def attentui_over(ssh, folder, *arguments):
    variables = [f"{name}={os.environ[name]}" for name in ("ATTENTUI_CACHE", "OMP_NUM_THREADS")]
    command = shlex.join(["env", "LANG=C.UTF-8", *variables, ATTENTUI, *map(str, arguments)])
    return Connection([*ssh, f"cd {shlex.quote(str(folder))} && exec {command}"])


def start_training(ssh, folder, runs_dir, *options):
    settings = RECIPE | {"data": corpus_path(), "steps": ENDLESS}
    options += tuple(f"--set={name}={value}" for name, value in settings.items())
    connection = attentui_over(ssh, folder, "train", "--name=far", "--runs-dir", runs_dir, *options)
    connection.wait_to_show("far")
    run = runs.open_run("far")
    wait_for_progress(run)
    return run, connection


def drop_and_see_training_go_on(sshd, connection, run):
    """Everything else that the connection started must end."""
    others = [process for process in sshd.children(recursive=True) if process.pid != run.pid()]
    assert others
    connection.drop()
    wait_for(lambda: all(map(has_ended, others)))
    wait_for_progress(run)
    wait_for_progress(run)


def test_plain_training_outlives_a_dropped_connection(server, tmp_path, runs_dir):
    sshd, ssh = server
    run, connection = start_training(ssh, tmp_path, runs_dir, "--plain")
    drop_and_see_training_go_on(sshd, connection, run)
    runs.stop(run)
    wait_for_state(run, "stopped")
    assert_whole(run)


@pytest.mark.slow
def test_a_dropped_connection_ends_the_app_and_attach_finds_the_run(server, tmp_path, runs_dir):
    sshd, ssh = server
    run, connection = start_training(ssh, tmp_path, runs_dir)
    connection.wait_to_show("tok/s")
    drop_and_see_training_go_on(sshd, connection, run)

    (tmp_path / "elsewhere").mkdir()
    viewers = [attentui_over(ssh, tmp_path / "elsewhere", "attach") for _ in range(2)]
    for viewer in viewers:
        viewer.wait_to_show("far")
        viewer.wait_to_show("tok/s")
    runs.pause(run)
    for viewer in viewers:
        viewer.wait_to_show("paused")
    runs.resume(run)
    viewers[0].drop()
    drop_and_see_training_go_on(sshd, viewers[1], run)
