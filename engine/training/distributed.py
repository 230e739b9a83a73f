"""The processes that train one run together. Usually there is just one."""

import os
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from engine.config.schema import HardwareConfig
from engine.errors import UserError
from engine.training.ranks import RENDEZVOUS, RankInfo

T = TypeVar("T")

# How long a rank waits for the others. A process that dies is noticed at once, but a machine that
# loses its power or its network only falls silent.
PREPARING_TIMEOUT = timedelta(days=1)
MAIN_RANK_TIMEOUT = timedelta(minutes=2)  # the others only take steps, as it does
OTHER_RANK_TIMEOUT = timedelta(minutes=30)  # rank 0 also evaluates and saves
_DRAIN_SECONDS = 5.0


@dataclass(frozen=True)
class DistributedContext:
    ranks: RankInfo

    @property
    def rank(self) -> int:
        return self.ranks.rank

    @property
    def world_size(self) -> int:
        return self.ranks.world_size

    @classmethod
    def join(cls, ranks: RankInfo) -> "DistributedContext":
        if ranks.world_size > 1 and not distributed.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
            meeting = os.environ.get(RENDEZVOUS, "env://")
            distributed.init_process_group(
                backend, meeting, rank=ranks.rank, world_size=ranks.world_size
            )
            _group().set_timeout(PREPARING_TIMEOUT)
        return cls(ranks)

    def wait_until_all_are_ready(self) -> None:
        """Call once, between preparing and the first step."""
        if self.world_size > 1:
            self.sum(torch.zeros(()))
            _group().set_timeout(OTHER_RANK_TIMEOUT if self.rank else MAIN_RANK_TIMEOUT)

    def last_step_completed(self, device: torch.device) -> bool:
        """After a rank is lost: whether the weights are whole, and can be read.

        On a CPU, ranks talk before a step's update. A card works through a queue, and may be stuck
        in an all-reduce. Aborting that lets the update behind it run on half a gradient.
        """
        deadline = time.monotonic() + _DRAIN_SECONDS
        while device.type == "cuda" and not torch.cuda.current_stream(device).query():
            if time.monotonic() > deadline:
                _group().abort()  # or the process could not exit
                return False
            time.sleep(0.05)
        return True

    def device(self, hardware: HardwareConfig) -> torch.device:
        device = torch.device(hardware.device)
        if device.type != "cuda" or self.ranks.world_size == 1:
            return device
        local = self.ranks.local_rank
        if hardware.devices:
            listed = hardware.devices.split(",")
            if local >= len(listed):
                raise UserError(
                    f"There are more ranks here than --devices {hardware.devices} names. "
                    "Use --device cuda to give each its own card."
                )
            return torch.device("cuda", int(listed[local]))
        return torch.device("cuda", local % max(1, torch.cuda.device_count()))

    def broadcast(self, value: T | None = None) -> T:
        """Rank 0 gives a value, and every rank gets it."""
        box: list[Any] = [value]
        if self.ranks.world_size > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        shared: T = box[0]
        return shared

    def copy_from_main(self, tensor: Tensor) -> None:
        if self.ranks.world_size > 1:
            distributed.broadcast(tensor, src=0)

    def sum(self, tensor: Tensor) -> Tensor:
        if self.ranks.world_size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def leave(self) -> None:
        if self.ranks.world_size > 1:
            distributed.destroy_process_group()


def _group() -> distributed.ProcessGroup:
    assert distributed.group.WORLD is not None
    return distributed.group.WORLD
