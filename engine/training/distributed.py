"""The processes that train one run together. Usually there is just one."""

import os
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from engine.config.schema import HardwareConfig
from engine.errors import UserError
from engine.training.ranks import RENDEZVOUS, RankInfo

T = TypeVar("T")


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
        return cls(ranks)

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
        return torch.device("cuda", local % torch.cuda.device_count())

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
