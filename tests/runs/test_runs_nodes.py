"""Two torchrun nodes, each with a network namespace and a host name, joined by one veth pair."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from run_helpers import (
    ENDLESS,
    RECIPE,
    assert_whole,
    corpus_path,
    wait_for,
    wait_for_progress,
    wait_for_state,
)

from engine.runs import Run

pytestmark = pytest.mark.slow

ADDRESSES = "192.0.2.1", "192.0.2.2"  # the namespaces have no route to anywhere else

# The command, on a file system whose locks no other node sees, and quick to give up on a node.
ATTENTUI = """
import datetime, fcntl, sys
fcntl.flock = lambda *_: None
if sys.argv[1] in ("train", "resume"):
    from engine.training import distributed
    distributed.MAIN_RANK_TIMEOUT = datetime.timedelta(seconds=15)
from tui.cli import main
main()
"""


class Node:
    def __init__(self, number, enter_user_namespace):
        self.number, self.started = number, []
        self.keeper = subprocess.Popen(
            [*enter_user_namespace, "--net", "--uts", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self.keeper.stdout.readline():
            pytest.skip("this user may not make network namespaces")
        self.in_user_namespace = ["nsenter", f"-t{self.keeper.pid}", "-U", "--preserve-credentials"]
        self.inside = [*self.in_user_namespace, "--net", "--uts"]

    def run(self, *command):
        return subprocess.run([*self.inside, *command], capture_output=True, text=True)

    def attentui(self, *arguments):
        return self.run(sys.executable, "-c", ATTENTUI, *arguments)

    def torchrun(self, *arguments):
        command = [*self.inside, sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
        command += [f"--node-rank={self.number}", f"--master-addr={ADDRESSES[0]}", "--no-python"]
        command += [sys.executable, "-c", ATTENTUI, *arguments, "--plain"]
        self.started.append(psutil.Popen(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "veth"}))
        return self.started[-1]

    def kill(self):
        for torchrun in self.started:
            with suppress(psutil.NoSuchProcess):
                for process in (*torchrun.children(recursive=True), torchrun):
                    process.kill()
            torchrun.wait()


@pytest.fixture
def nodes():
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs Linux's unshare, nsenter and ip")
    first = Node(0, ["unshare", "--map-root-user"])
    both = first, Node(1, [*first.in_user_namespace, "unshare"])
    try:
        pair = f"ip link add veth type veth peer name veth netns {both[1].keeper.pid}"
        if (made := first.run(*pair.split())).returncode:
            pytest.skip(f"cannot make a veth pair: {made.stderr}")
        for node, address in zip(both, ADDRESSES, strict=True):
            script = f"hostname node{node.number}; ip address add {address}/30 dev veth; "
            script += "ip link set veth up; ip link set lo up"
            node.run("sh", "-ec", script).check_returncode()
        yield both
    finally:
        for node in both:
            node.kill()
            node.keeper.communicate()


def test_two_nodes_train_are_watched_lose_a_node_and_resume(nodes, runs_dir):
    first, second = nodes
    settings = RECIPE | {"data": corpus_path(), "steps": ENDLESS}
    options = [f"--set={name}={value}" for name, value in settings.items()]
    run = Run(runs_dir / "big")

    def start(*arguments):
        launched = [node.torchrun(*arguments) for node in nodes]
        wait_for(lambda: run.status().state == "training", patience=300)
        wait_for_progress(run)
        assert run.status().device.endswith("2 ranks")
        return launched

    def seen_from_second():
        return json.loads(second.attentui("runs", "--json").stdout)[0]["state"]

    # The second node watches and pauses the run, and cannot start a worker of its own.
    start("train", "--name=big", *options)
    assert seen_from_second() == "training"
    assert "already has a worker" in second.attentui("resume", "big").stderr
    assert "big paused" in second.attentui("pause", "big").stdout
    assert_whole(run)
    assert second.attentui("translate", "--model=big", "one two").returncode == 0
    assert second.attentui("resume", "big").returncode == 0
    wait_for_progress(run)

    # Its network goes, so nothing tells the first node. That saves, and the run fails.
    second.run("ip", "link", "set", "veth", "down").check_returncode()
    second.kill()
    wait_for_state(run, "failed")
    assert "stopped answering" in run.status().message
    assert_whole(run)
    assert first.started[-1].wait(120)
    second.run("ip", "link", "set", "veth", "up").check_returncode()

    # The first node goes, with the run's worker.
    _, other = start("resume", "big")
    first.kill()
    assert other.wait(120)
    wait_for(lambda: run.status().state == "dead")
    assert seen_from_second() == "dead"

    launched = start("resume", "big")
    assert "big stopped" in second.attentui("stop", "big").stdout
    assert [torchrun.wait(120) for torchrun in launched] == [0, 0]
    assert_whole(run)
