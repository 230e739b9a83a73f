"""One process for each device: starting them with torchrun, and knowing which of them this is."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from engine.errors import UserError
from engine.runs.folder import Run

RENDEZVOUS = "ATTENTUI_RENDEZVOUS"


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
    elif int(given.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        # Slurm gives each task cores of its own, so there are none to share out.
        names = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""
    else:
        return RankInfo()
    ranks = RankInfo(
        *(int(given.get(name, alone)) for name, alone in zip(names, RankInfo(), strict=True))
    )
    if ranks.world_size > 1 and not ("MASTER_ADDR" in given and "MASTER_PORT" in given):
        raise UserError("Set MASTER_ADDR and MASTER_PORT, so that the ranks can find rank 0.")
    return ranks


def is_lost_rank(error: BaseException) -> bool:
    """Every step begins with a message over gloo, so that is where a death is usually noticed."""
    return isinstance(error, RuntimeError) and ("gloo" in str(error) or "NCCL" in str(error))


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
