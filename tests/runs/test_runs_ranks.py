"""Two real processes, talking over gloo on loopback."""

import ipaddress
import os
import pty
import signal
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
import torch
from run_helpers import (
    ATTENTUI,
    ENDLESS,
    EVERY_STEP,
    assert_identical,
    assert_whole,
    checkpoint,
    exit_code,
    free_port,
    has_ended,
    metrics,
    new_run,
    signal_at,
    spawn,
    train,
    twin,
    wait_for,
    wait_for_progress,
    wait_for_state,
)

from engine import runs
from engine.config.schema import HardwareConfig
from engine.errors import UserError
from engine.training import distributed
from engine.training.distributed import DistributedContext
from engine.training.ranks import RENDEZVOUS, RankInfo, own_rank_info
from engine.training.worker import work_as_other_rank

NO_DROPOUT = {"dropout": 0, "inner_dropout": 0}  # each rank draws its own
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


@pytest.fixture
def two_ranks(tmp_path_factory):
    """Train on ranks started as a launcher would, less its cost, and give their exit codes."""

    def train_on_both(run, on_status=None):
        shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", **LOOPBACK}
        shared[RENDEZVOUS] = (tmp_path_factory.mktemp("ranks") / "meeting").as_uri()
        leader = spawn(train, run, on_status, RANK="0", **shared)
        follower = spawn(work_as_other_rank, RankInfo(1, 2), RANK="1", **shared)
        return [exit_code(leader), exit_code(follower)]

    return train_on_both


def assert_same_training(run, other):
    for name in ("tokens", "loss", "grad_norm"):
        ours, theirs = ([record[name] for record in metrics(r)] for r in (run, other))
        assert ours == pytest.approx(theirs, rel=1e-4)
    theirs = checkpoint(other).tensors
    for name, ours in checkpoint(run).tensors.items():
        assert (ours - theirs[name]).norm() <= 1e-3 * ours.norm(), name


@pytest.mark.parametrize(
    "settings",
    [{}, {"accumulate": 3, "optimizer": "adam", "clip": 0.5}, {"batch_sentences": 1}],
    ids=["plain", "accumulating", "with nothing for one rank"],
)
def test_two_ranks_make_the_update_that_one_process_makes(two_ranks, settings):
    run = new_run(steps=4, **NO_DROPOUT, **settings)
    assert two_ranks(run) == [0, 0]
    assert run.status().device.endswith("2 ranks")
    alone = train(twin(run, accumulate=1))
    assert_same_training(run, alone)


def test_a_killed_leader_ends_the_other_rank_and_two_ranks_resume_exactly(two_ranks):
    straight, run = new_run(steps=6), new_run(steps=6, checkpoint_seconds=EVERY_STEP)
    assert two_ranks(straight) == [0, 0]
    assert two_ranks(run, partial(signal_at, 3, signal.SIGKILL)) == [-9, 1]
    assert run.status().state == "dead"
    assert two_ranks(run) == [0, 0]
    assert_identical(run, straight)


def stop_at(run, message, status):
    if status.message == message:
        run.leave_request("stop")


@pytest.mark.parametrize("task", ["Learning the vocabulary", "Building the model"])
def test_a_stop_while_preparing_ends_both_ranks(two_ranks, tmp_path, monkeypatch, task):
    monkeypatch.setenv("ATTENTUI_CACHE", str(tmp_path))
    run = new_run(steps=ENDLESS)
    assert two_ranks(run, partial(stop_at, run, task)) == [0, 0]
    assert (run.status().state, run.status().step) == ("stopped", 0)


@pytest.mark.slow
def test_a_run_moves_from_one_process_to_two_under_torchrun_and_back():
    run = train(new_run(steps=2, schedule="constant", **NO_DROPOUT))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    torchrun += [
        "--master-addr=127.0.0.1",
        "--local-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    done = subprocess.run(
        [*torchrun, ATTENTUI, "resume", run.name, "--steps=2", "--plain"],
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("finished at step 4") == 1
    assert run.status().device.endswith("2 ranks")
    assert_same_training(train(run, steps=2), train(twin(run, steps=6)))


@pytest.fixture
def on_two_devices():
    """The run, and its launcher, torchrun and ranks."""
    run = new_run(steps=ENDLESS, devices="cpu,cpu")
    runs.launch(run)
    launcher = psutil.Process(run.pid())
    wait_for_progress(run)
    return run, [launcher, *launcher.children(recursive=True)]


@pytest.mark.slow
def test_devices_stay_on_loopback_pause_and_end_resumably_when_a_rank_is_killed(on_two_devices):
    run, family = on_two_devices
    addresses = [each.laddr.ip for process in family for each in process.net_connections()]
    assert addresses and all(ipaddress.ip_address(ip).is_loopback for ip in addresses)
    runs.pause(run)
    wait_for_state(run, "paused")
    assert_whole(run)
    runs.resume(run)
    wait_for_progress(run)

    next(process for process in family if process.environ().get("RANK") == "1").kill()
    wait_for_state(run, "failed")
    wait_for(lambda: all(map(has_ended, family)))
    assert "processes died" in run.status().message
    assert_whole(run)
    assert_whole(train(run, steps=2, device="cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1], ids=["the launcher", "torchrun"])
def test_ranks_that_lose_their_parents_train_on_and_can_be_stopped(on_two_devices, victim):
    run, family = on_two_devices
    family[victim].kill()
    wait_for_progress(run)
    wait_for_progress(run)
    runs.stop(run)
    wait_for_state(run, "stopped")
    wait_for(lambda: all(map(has_ended, family)))
    assert_whole(run)


def test_slurm_tasks_know_their_places_and_need_an_address(monkeypatch):
    for name, value in {"PROCID": "5", "STEP_NUM_TASKS": "8", "LOCALID": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with pytest.raises(UserError, match="Set MASTER_ADDR"):
        own_rank_info()
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", "29500")
    assert own_rank_info() == RankInfo(rank=5, world_size=8, local_rank=1, local_world_size=1)


@pytest.mark.parametrize("typed", [True, False], ids=["typed", "by an srun that was typed"])
def test_a_command_in_an_interactive_slurm_shell_trains_alone(monkeypatch, typed):
    window, terminal = pty.openpty()
    take_terminal = partial(os.open, os.ttyname(terminal), os.O_RDWR) if typed else None
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, start_new_session=True, preexec_fn=take_terminal
    ) as task:
        step = {"PROCID": 0, "STEP_NUM_TASKS": 4, "PTY_PORT": 40000, "TASK_PID": task.pid}
        for name, value in step.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
        monkeypatch.setenv("MASTER_PORT", "29500")
        assert own_rank_info().world_size == (1 if typed else 4)
    os.close(terminal)
    os.close(window)
    if typed:  # a detached worker may outlive the shell
        monkeypatch.delenv("MASTER_ADDR")
        assert train(new_run(steps=1)).status().state == "finished"


NCCL = "NCCL error in: NCCLUtils.cpp:77, {}, NCCL version 2.28.9\nLast error:\n{}"
SMALL_SHM = "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)"


def fail_at_step_3(monkeypatch, error):
    broadcast = DistributedContext.broadcast

    def failing(world, value=None):
        if getattr(value, "step", None) == 3:
            raise error
        return broadcast(world, value)

    monkeypatch.setattr(DistributedContext, "broadcast", failing)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (NCCL.format("unhandled system error", SMALL_SHM), r"9637888\)\n.*--shm-size"),
        (NCCL.format("invalid usage", "Duplicate GPU detected"), "no more ranks"),
        (NCCL.format("internal error", "Bootstrap : no socket"), "no socket\nNCCL_DEBUG"),
        (NCCL.format("remote process exited or there was a network error", ""), "processes died"),
        ("Gloo connectFullMesh failed with Connection refused", "GLOO_SOCKET_IFNAME"),
    ],
    ids=["small shm", "shared card", "any other", "lost rank", "wrong network"],
)
def test_only_a_lost_rank_is_called_a_dead_process(monkeypatch, said, expected):
    fail_at_step_3(monkeypatch, torch.distributed.DistBackendError(said))
    with pytest.raises(UserError, match=expected):
        train(new_run(steps=5))


@pytest.mark.parametrize("stuck", [False, True], ids=["drained", "stuck"])
def test_a_card_stuck_in_an_all_reduce_is_released_and_never_saved_from(monkeypatch, stuck):
    aborts, completed = [], DistributedContext.last_step_completed
    monkeypatch.setattr(distributed, "_DRAIN_SECONDS", 0.1)
    monkeypatch.setattr(
        distributed, "_group", lambda: SimpleNamespace(abort=lambda: aborts.append(1))
    )
    monkeypatch.setattr(
        "torch.cuda.current_stream", lambda _: SimpleNamespace(query=lambda: not stuck)
    )
    on_a_card = lambda world, _: completed(world, torch.device("cuda:0"))  # noqa: E731
    monkeypatch.setattr(DistributedContext, "last_step_completed", on_a_card)
    run = train(new_run(steps=1))
    fail_at_step_3(monkeypatch, RuntimeError("[gloo/tcp/pair.cc:547] Connection closed by peer"))
    with pytest.raises(UserError, match="processes died"):
        train(run, steps=100)
    assert (checkpoint(run).metadata.step, aborts) == ((1, [1]) if stuck else (2, []))


def test_each_rank_takes_its_own_listed_card():
    hardware = HardwareConfig(device="cuda:3", devices="3,1")
    assert str(DistributedContext(RankInfo(1, 2, 1, 2)).device(hardware)) == "cuda:1"
    with pytest.raises(UserError, match="more ranks here than"):
        DistributedContext(RankInfo(2, 3, 2, 3)).device(hardware)
