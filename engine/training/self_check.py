"""Before a run on an accelerator, tries each fast path against the plain way of doing the same.

The trials train throwaway copies of the model, so they leave no trace on the run.
"""

import copy
import gc
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from engine.batching.dataset import Dataset, Side
from engine.batching.order import BatchOrder
from engine.config.schema import Config, HardwareConfig
from engine.errors import UserError
from engine.fast.cuda_graphs import summary
from engine.model import Transformer
from engine.training.distributed import DistributedContext
from engine.training.ranks import RankInfo
from engine.training.step import TrainStep


class FastPath(NamedTuple):
    name: str
    setting: str
    off: str | bool
    same_dropout: bool  # whether it draws the very masks that the plain way does


class Trial(NamedTuple):
    loss: Tensor  # of each step
    gradient: Tensor
    update: Tensor  # of all steps together


# Each is tried on top of those before it that have passed.
_PATHS = (
    FastPath("half precision", "precision", "fp32", same_dropout=False),
    FastPath("fused attention", "fused_attention", False, same_dropout=False),
    FastPath("CUDA graphs", "cuda_graphs", False, same_dropout=True),
)
_TOLERANCES = {"loss": 0.05, "gradient": 0.25, "update": 0.5}  # relative; bf16 stays well within
_LR_FACTORS = 0.001, 0.003, 0.009, 0.027  # unlike each other, to expose a graph that has fixed one
_MOST_TOKENS = 2048  # the plain way takes several times the memory
_MOST_COMPARED = 1 << 20  # parameters


def check_fast_paths(
    model: Transformer, dataset: Dataset, config: Config, world: DistributedContext
) -> tuple[Config, list[str]]:
    """The config without the paths that fail on any rank, and a notice for each of those."""
    device = world.device(config.hardware)
    if device.type == "cpu":
        return config, []
    asked = (
        config.hardware if device.type == "cuda" else replace(config.hardware, cuda_graphs=False)
    )
    pairs = _first_pairs(dataset, config)

    @cache
    def trial(hardware: HardwareConfig, dropout: bool) -> Trial | str:
        """Its results, or what went wrong."""
        alone = replace(hardware, device=str(device), devices=None, threads=1)
        try:
            return _trial(model, pairs, replace(config, hardware=alone), dropout)
        except Exception as error:
            return summary(error)

    kept, notices = replace(asked, **{path.setting: path.off for path in _PATHS}), []
    for path in _PATHS:
        tried = replace(kept, **{path.setting: getattr(asked, path.setting)})
        if tried == kept:
            continue
        plain, fault = trial(kept, path.same_dropout), ""
        if isinstance(plain, str):
            notices.append(f"Could not check {path.name}: {plain}.")
        elif fault := _fault(trial(tried, path.same_dropout), plain):
            _refuse_dead_device(device, path, fault)
        if world.sum(torch.tensor(float(bool(fault)), device="cpu")):
            notices.append(f"Switched off {path.name}: {fault or 'another rank had to'}.")
        else:
            kept = tried
    gc.collect()  # a graph that was freed later, during a capture, would spoil that
    return replace(config, hardware=kept), notices


def _first_pairs(dataset: Dataset, config: Config) -> Dataset:
    pairs = BatchOrder(dataset, config.training).pairs(1)
    pairs = pairs[: 1 + np.searchsorted(dataset.target.lengths[pairs].cumsum(), _MOST_TOKENS)]
    source, target = (
        Side(side.gather(pairs)[0].astype(np.int32), side.lengths[pairs])
        for side in (dataset.source, dataset.target)
    )
    return Dataset(source, target)


def _trial(model: Transformer, pairs: Dataset, config: Config, dropout: bool) -> Trial:
    """Every step takes all the pairs, so has one shape. Word dropout makes their inputs differ."""
    model = copy.deepcopy(model)
    for module in model.modules():
        if isinstance(module, nn.Dropout) and not dropout:
            module.p = min(module.p, 1e-9)  # drops nothing, but through the same kernels
    training = replace(config.training, batch_sentences=len(pairs), word_dropout=0.2, accumulate=1)
    config = replace(config, training=training)
    train_step = TrainStep(model, pairs, config, DistributedContext(RankInfo()))
    parameters = train_step.parameters
    compared = slice(None, None, len(parameters.master) // _MOST_COMPARED | 1)
    before, losses, gradients = parameters.master[compared].clone(), [], []
    for step, lr_factor in enumerate(_LR_FACTORS, 1):
        losses.append(train_step(step, lr_factor).loss)
        gradients.append(parameters.grad[compared].clone())
    if train_step.graphs and train_step.graphs.failure:
        raise RuntimeError(train_step.graphs.failure)
    results = torch.stack(losses), torch.stack(gradients), parameters.master[compared] - before
    trial = Trial(*(result.cpu() for result in results))
    if not all(result.isfinite().all() for result in trial):
        raise FloatingPointError("the loss or its gradient was not finite")
    return trial


def _fault(fast: Trial | str, plain: Trial) -> str:
    if isinstance(fast, str):
        return fast
    for name, ours, theirs in zip(Trial._fields, fast, plain, strict=True):
        if (error := (ours - theirs).norm() / theirs.norm()) > _TOLERANCES[name]:
            return f"the {name} was off by {error:.0%}"
    return ""


def _refuse_dead_device(device: torch.device, path: FastPath, fault: str) -> None:
    """After an illegal memory access, nothing runs on a card for the rest of the process's life."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        raise UserError(
            f"Trying {path.name} left {device} unusable: {fault}.\n"
            f"Start again with --set {path.setting}={str(path.off).lower()}."
        ) from error
