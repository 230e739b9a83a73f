"""One training step: a batch's gradient, however it has to be shared out, and the update."""

import copy
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from engine.batching.batches import COARSE, EXACT, FINE, Batch, BatchOrder, make_batch
from engine.batching.dataset import Dataset, Ints
from engine.config.schema import Config
from engine.errors import UserError
from engine.fast.cuda_graphs import Graphed
from engine.fast.flat_parameters import FlatParameters
from engine.model import Transformer
from engine.system.hardware import DTYPES
from engine.training.distributed import DistributedContext
from engine.training.fast_modules import Dice, fuse_attention, pool_dropout
from engine.training.loss import Objective, Shortlist, Shortlister
from engine.training.optimizer import Optimizer

T = TypeVar("T")


class StepResult(NamedTuple):
    """Left on the device: reading a number from a GPU would make the host wait for it."""

    loss: Tensor
    grad_norm: Tensor  # not finite if the batch was skipped
    layer_norms: dict[str, Tensor] | None
    tokens: int


class Lane(NamedTuple):
    """A view of the one set of weights, with gradients of its own, for a thread to work in."""

    objective: nn.Module
    parameters: list[nn.Parameter]
    dice: Dice


def lane_count(config: Config, team: DistributedContext) -> int:
    """Two halves of a batch, side by side, keep two cores busier than one batch on two threads."""
    threads = config.hardware.threads or 1
    small_cpu = config.hardware.device == "cpu" and team.place.size == 1 and threads == 2
    return 2 if small_cpu and not config.model.slots else 1


class TrainStep:
    def __init__(
        self, model: Transformer, dataset: Dataset, config: Config, team: DistributedContext
    ) -> None:
        self.dataset, self._config, self._team = dataset, config, team
        self.device = team.device(config.hardware)
        lanes = lane_count(config, team)
        torch.set_num_threads((config.hardware.threads or 1) // lanes)
        self._threads = ThreadPoolExecutor(lanes) if lanes > 1 else None

        self.model = model.to(self.device).train()
        self.order = BatchOrder(dataset, config.training)
        self.weights = FlatParameters(model, DTYPES[config.hardware.precision])
        team.copy_from_leader(self.weights.master)  # other hardware may have rounded differently
        self.weights.refresh_working()
        self.optimizer = Optimizer(self.weights, config.training, lanes)
        self.parts = config.training.accumulate  # of each lane's share; grows if memory runs out
        copies = [copy.deepcopy(model) for _ in range(lanes - 1)]
        self.lanes = [self._new_lane(each) for each in (model, *copies)]

        negatives = config.training.sampled_negatives
        self._shortlister = (
            Shortlister(dataset.target, model.sizes.target, negatives) if negatives else None
        )
        # fp16 flushes small gradients to zero unless the loss is scaled up first.
        self._scales_loss = config.hardware.precision == "fp16"
        self._loss_scale = torch.tensor(1024.0 if self._scales_loss else 1.0, device=self.device)
        self._token_weight = torch.ones_like(self._loss_scale)
        self._graphed = Graphed(self._whole_gradient) if self._can_graph() else None

    def step(self, step: int, rate_factor: float, by_layer: bool = False) -> StepResult:
        pairs = self.order.pairs(step)
        tokens = int(self.dataset.target.lengths[pairs].sum())
        # Each token of the whole batch counts the same. DDP averages over ranks; this undoes that.
        torch.mul(self._loss_scale, self._team.place.size / tokens, out=self._token_weight)
        loss = self._team.total(self._gradient_within_memory(pairs, step)) / tokens

        gradient, clip = self.weights.gradient, self._config.training.clip
        if self._scales_loss:
            gradient.div_(self._loss_scale)
        norm = gradient.dot(gradient).sqrt() + 0 * loss  # not finite if either is not
        layer_norms = self.weights.layer_norms() if by_layer else None
        if self.device.type != "cpu" or not norm.isfinite() or 0 < clip < norm:
            factor = (clip / norm).clamp(max=1) if clip else torch.ones_like(norm)
            gradient.mul_(factor * norm.isfinite()).nan_to_num_(0, 0, 0)  # a bad batch adds nothing
        if self._scales_loss:
            self._loss_scale *= torch.where(norm.isfinite(), 2 ** (1 / 1000), 0.5)

        self._side_by_side(self.optimizer.updates(rate_factor))
        self.weights.refresh_working()
        return StepResult(loss, norm, layer_norms, tokens)

    def state(self) -> dict[str, Tensor]:
        """Besides the weights. Random state is not among it: it is derived from seed and step."""
        return self.optimizer.state | {"loss_scale": self._loss_scale}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.optimizer.state.items():
            tensor.copy_(state[name])
        if self._scales_loss:
            self._loss_scale.copy_(state["loss_scale"])

    def _gradient_within_memory(self, pairs: Ints, step: int) -> Tensor:
        while True:
            try:
                return self._gradient(pairs, step)
            except (RuntimeError, MemoryError) as error:
                if not _out_of_memory(error):
                    raise
                # Ranks cannot retry alone, in the middle of their exchange of gradients.
                if self.parts >= len(pairs) or self._team.place.size > 1:
                    raise UserError(
                        "Out of memory. Use a smaller preset, or resume with a higher --accumulate."
                    ) from error
                self.parts, self._graphed = self.parts * 2, None

    def _gradient(self, pairs: Ints, step: int) -> Tensor:
        """Leaves the gradient in `weights.gradient`, and returns this rank's summed loss."""
        seed, place = self._config.training.seed, self._team.place
        if self.device.type != "cpu":
            torch.manual_seed(hash((seed, step, place.rank)))
        random = np.random.default_rng([seed, step, 0, 1])
        if self._graphed:
            return self._graphed(self._batch(pairs, random))
        shortlist = self._shortlister.draw(pairs, random) if self._shortlister else None
        shares = place.size * len(self.lanes)
        jobs = []
        for index, lane in enumerate(self.lanes, start=place.rank * len(self.lanes)):
            lane.dice.random = np.random.default_rng([seed, step, index, 2])
            jobs.append(partial(self._work, lane, pairs[index::shares], shortlist))
        losses = self._side_by_side(jobs)
        self.weights.collect_gradients(lane.parameters for lane in self.lanes)
        return torch.stack(losses).sum()

    def _work(self, lane: Lane, pairs: Ints, shortlist: Shortlist | None) -> Tensor:
        _forget_gradients(lane)
        random = lane.dice.random
        if not len(pairs):  # the other ranks still wait for this one's gradients
            nothing: Tensor = lane.objective(self._batch(np.zeros(1, np.int64), random)) * 0
            nothing.backward()
            return nothing.detach()
        total = torch.zeros_like(self._token_weight)
        parts = min(self.parts, len(pairs))
        for part in range(parts):
            shared = lane.objective if isinstance(lane.objective, DistributedDataParallel) else None
            with shared.no_sync() if shared and part < parts - 1 else nullcontext():
                loss = lane.objective(self._batch(pairs[part::parts], random), shortlist)
                loss.backward(self._token_weight)
            total += loss.detach()
        return total

    def _whole_gradient(self, batch: Batch) -> Tensor:
        lane = self.lanes[0]
        _forget_gradients(lane)
        loss: Tensor = lane.objective(batch)
        loss.backward(self._token_weight)
        self.weights.collect_gradients([lane.parameters])
        return loss.detach()

    def _batch(self, pairs: Ints, random: np.random.Generator) -> Batch:
        packed, compiled = not self._config.model.slots, self._config.hardware.precision == "bf16"
        grain = COARSE if self.device.type != "cpu" else FINE if compiled else EXACT
        batch = make_batch(self.dataset, pairs, packed, grain if packed else EXACT)
        return batch.with_words_hidden(self._config.training.word_dropout, random).to(self.device)

    def _side_by_side(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        if self._threads is None:
            return [job() for job in jobs]
        futures = [self._threads.submit(job) for job in jobs]
        for future in futures:
            future.exception()  # all have ended before any failure is raised
        return [future.result() for future in futures]

    def _new_lane(self, model: Transformer) -> Lane:
        dice = Dice()
        if self.device.type == "cpu":
            pool_dropout(model, dice)
        elif self.device.type == "cuda":
            fuse_attention(model)
        parameters = self.weights.bind(model)
        objective: nn.Module = Objective(model, self._config.training.label_smoothing)
        if self._team.place.size > 1:
            objective = DistributedDataParallel(objective, init_sync=False)
        return Lane(objective, parameters, dice)

    def _can_graph(self) -> bool:
        plain = self._team.place.size == self.parts == 1 and not self._shortlister
        asked = self._config.hardware.cuda_graphs and self.device.type == "cuda"
        return asked and plain and not self._config.model.slots


def _forget_gradients(lane: Lane) -> None:
    for parameter in lane.parameters:
        parameter.grad = None


def _out_of_memory(error: BaseException) -> bool:
    said = "out of memory" in str(error) or "can't allocate memory" in str(error)
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)
