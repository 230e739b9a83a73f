"""One process for each device: starting them with torchrun, and knowing which of them this is."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from engine.errors import UserError
from engine.runs.folder import Run

RENDEZVOUS = "ATTENTUI_RENDEZVOUS"

# What gloo and NCCL say when the other end has gone, in lower case.
_SIGNS_OF_LOSS = (
    *("closed by peer", "closed by remote peer", "reset by peer", "broken pipe", "read error"),
    *("timed out waiting", "connection timed out", "remote process exited"),
)
_REMEDIES = {
    "shared memory": "/dev/shm is too small. Enlarge it (in Docker, --shm-size=1g), "
    "or set NCCL_SHM_DISABLE=1.",
    "duplicate gpu": "Start no more ranks on a machine than it has cards.",
    "nccl": "NCCL_DEBUG=INFO says more, and NCCL_SOCKET_IFNAME chooses the network.",
    "gloo": "Set GLOO_SOCKET_IFNAME to the network that the machines share.",
    "socket": "Check that every rank starts, and can reach MASTER_ADDR and MASTER_PORT.",
}


class RankInfo(NamedTuple):
    rank: int = 0  # rank 0 leads: it alone owns the run folder
    world_size: int = 1
    local_rank: int = 0  # on this machine
    local_world_size: int = 1


def own_rank_info() -> RankInfo:
    """As torchrun or Slurm's srun has set it; otherwise this process is alone."""
    given = os.environ
    if "RANK" in given and "WORLD_SIZE" in given:
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
    elif int(given.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and not _is_in_slurm_shell():
        # Slurm gives each task cores of its own, so there are none to share out.
        names = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""
    else:
        return RankInfo()
    ranks = RankInfo(
        *(int(given.get(name, alone)) for name, alone in zip(names, RankInfo(), strict=True))
    )
    if ranks.world_size > 1 and not ("MASTER_ADDR" in given and "MASTER_PORT" in given):
        raise UserError(
            f"This command was started as {ranks.world_size} ranks. Set MASTER_ADDR and "
            "MASTER_PORT so that they can find rank 0, or start only one."
        )
    return ranks


def _is_in_slurm_shell() -> bool:
    """In `srun -n 4 --pty bash`, a command that is typed runs once, though the step has 4 tasks.

    An srun that is typed there passes SLURM_PTY_PORT on, but its tasks have no terminal.
    """
    given = os.environ
    task = int(given.get("SLURM_TASK_PID", 0))
    if "SLURM_PTY_PORT" not in given or given.get("SLURM_PROCID", "0") != "0":
        return False
    with suppress(psutil.Error):
        return task != os.getpid() and psutil.Process(task).terminal() is not None
    return True  # the shell has ended since it started this worker


def is_lost_rank(error: BaseException) -> bool:
    """Every step begins with a message over gloo, so that is where a death is usually noticed."""
    said = str(error).lower() if isinstance(error, RuntimeError) else ""
    return ("gloo" in said or "nccl" in said) and any(sign in said for sign in _SIGNS_OF_LOSS)


def communication_error(error: BaseException) -> UserError | None:
    """The cause and the remedy, if ranks that are alive could not talk to each other."""
    said = str(error).strip()
    from_torch = type(error).__name__ in ("DistBackendError", "DistNetworkError", "DistStoreError")
    names_backend = "gloo" in said.lower() or "NCCL" in said
    if not (from_torch or (isinstance(error, RuntimeError) and names_backend)):
        return None
    remedies = (remedy for sign, remedy in _REMEDIES.items() if sign in said.lower())
    # NCCL ends with the cause, under a heading. The others begin with it.
    cause = (said.partition("Last error:")[2].strip() or said).partition("\n")[0]
    return UserError(
        f"The ranks cannot communicate: {cause[:300]}\n{next(remedies, _REMEDIES['socket'])}"
    )


def start_ranks(run: Run, count: int, scratch: Path) -> subprocess.Popen[bytes]:
    """The ranks meet through files and talk over loopback, so no port faces the network."""
    python = [sys.executable, "-P", "-m"]
    command = [
        *(*python, "torch.distributed.run", f"--nproc-per-node={count}", "--local-addr=127.0.0.1"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={scratch}/agent"),
        *("--no-python", *python, "engine.training", str(run.path)),
    ]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {
        RENDEZVOUS: f"file://{scratch}/ranks",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }
    with run.log_file.open("ab") as log:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )
