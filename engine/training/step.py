"""One training step: a batch, its loss and gradient, and the update."""

from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from engine.batching.batches import Batch
from engine.batching.dataset import Dataset
from engine.config.schema import Config
from engine.fast.cuda_graphs import Graphs
from engine.fast.flat_parameters import FlatParameters
from engine.fast.fused_attention import fuse_attention
from engine.fast.pooled_dropout import pool_dropout
from engine.fast.prefetch import Prefetcher
from engine.fast.sampled_softmax import VocabularySample
from engine.fast.thread_replicas import ThreadReplicas
from engine.model import Transformer
from engine.system.hardware import DTYPES, is_out_of_memory
from engine.training.distributed import DistributedContext
from engine.training.loader import Loader, StepData
from engine.training.loss import batch_loss
from engine.training.optimizer import GradScaler, Optimizer

_MOST_HELPERS = 4
_MOST_STEPS_QUEUED = 2


class StepResult(NamedTuple):
    """Left on the device: reading a number from a GPU would make the host wait for it."""

    loss: Tensor
    grad_norm: Tensor  # not finite if the batch was skipped
    layer_grad_norms: dict[str, Tensor] | None
    tokens: int


class TrainStep:
    def __init__(
        self, model: Transformer, dataset: Dataset, config: Config, world: DistributedContext
    ) -> None:
        self.dataset, self.world, self._config = dataset, world, config.training
        self.device, dtype = world.device(config.hardware), DTYPES[config.hardware.precision]
        self.model = model.to(self.device).train()
        self.hardware, self.notices = config.hardware, list[str]()  # for whoever tells the user
        self.accumulate = config.training.accumulate  # grows if memory runs out

        loader = Loader(model, dataset, config, world)
        spare_cores = 0 if self.device.type == "cpu" else (config.hardware.threads or 1) - 1
        self.order = loader.order
        self._load = Prefetcher(loader.load, helpers=min(spare_cores, _MOST_HELPERS))

        self.parameters = FlatParameters(model, dtype)
        world.copy_from_main(self.parameters.master)  # other hardware may have rounded differently
        self.parameters.sync_models()
        self.replicas = ThreadReplicas(config, len(self.parameters.master))
        self.optimizer = Optimizer(self.parameters, config.training, self.replicas)
        self._scaler = GradScaler(self.device, enabled=dtype == torch.float16)
        self._token_weight = torch.ones((), device=self.device)

        if config.hardware.fused_attention:
            fuse_attention(self.parameters.working_model)
        self._dropout_rng = pool_dropout(self.parameters.working_model)
        graphed = config.hardware.cuda_graphs and self.device.type == "cuda"
        self.graphs = Graphs() if graphed else None
        self._queued: deque[torch.cuda.Event] = deque()

    def __call__(self, step: int, lr_factor: float, by_layer: bool = False) -> StepResult:
        # 1. The batch's loss and its gradient, summed over all processes.
        loss, tokens = self._gradient_within_memory(step)
        loss = self.world.sum(loss) / tokens
        self._scaler.unscale(self.world.sum(self.parameters.grad))
        layer_grad_norms = self.parameters.layer_grad_norms() if by_layer else None

        # 2. The update.
        inputs = loss, torch.full_like(loss, lr_factor)
        (norm,) = self.graphs.run(self._update, *inputs) if self.graphs else self._update(*inputs)

        if self.graphs and self.graphs.failure and self.hardware.cuda_graphs:
            self.hardware = replace(self.hardware, cuda_graphs=False)
            self.notices.append(f"Switched off CUDA graphs: {self.graphs.failure}.")
        self._keep_pace()
        return StepResult(loss, norm.clone(), layer_grad_norms, tokens)  # a graph overwrites it

    def _update(self, loss: Tensor, lr_factor: Tensor) -> list[Tensor]:
        """Gives the gradient's norm. A batch whose loss or gradient is not finite is skipped."""
        grad = self.parameters.grad
        norm = grad.dot(grad).sqrt() + 0 * loss
        if self._config.clip:
            grad *= (self._config.clip / norm).clamp(max=1)
        finite = norm.isfinite()
        self.optimizer.step(lr_factor, finite)
        self._scaler.update(finite)
        return [norm]

    def _gradient(self, data: StepData, step: int) -> Tensor:
        """Leaves this process's gradient in `parameters.grad`, and returns its summed loss."""
        seed, rank = self._config.seed, self.world.rank
        _seed_torch(self.device, hash((seed, step, rank)))
        self._token_weight.copy_(self._scaler.scale / data.tokens)  # each token counts the same

        def micro_batch(index: int, batch: Batch) -> list[Tensor]:
            self._dropout_rng.generator = np.random.default_rng([seed, step, rank, 2, index])
            tensors = batch.to(self.device).tensors()
            # A graph fixes every shape and branch, which a sample or someone's own code may vary.
            if self.graphs and self.model.can_pack and not data.sample:
                return self.graphs.run(self._forward_backward, *tensors)
            return self._forward_backward(*tensors, sample=data.sample)

        total = torch.zeros_like(self._token_weight)
        jobs = [partial(micro_batch, *each) for each in enumerate(data.micro_batches)]
        for done, (loss, *gradient) in enumerate(self.replicas.run(jobs)):
            total += loss
            self.parameters.add_to_grad(gradient, first=not done)
        if not jobs:  # a batch can have fewer pairs than there are processes
            self.parameters.grad.zero_()
        return total

    def _forward_backward(
        self, *batch: Tensor, sample: VocabularySample | None = None
    ) -> list[Tensor]:
        model = self.parameters.working_model
        loss = batch_loss(model, Batch.of(*batch), self._config.label_smoothing, sample)
        return [loss.detach(), *self.parameters.gradient(loss, self._token_weight)]

    def _gradient_within_memory(self, step: int) -> tuple[Tensor, int]:
        accumulate = self.accumulate
        while True:
            parts = self.replicas.count * accumulate
            data = self._load(step, parts)
            try:
                loss = self._gradient(data, step)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or len(data.micro_batches) < parts:
                    raise  # in the second case, each part has just one pair already
            accumulate *= 2
            if self.graphs:
                self.graphs.clear()
        if accumulate != self.accumulate:
            self.accumulate = accumulate
            self.notices.append(
                f"Memory ran out, so each batch is now computed in {accumulate} parts."
            )
        return loss, data.tokens

    def _keep_pace(self) -> None:
        """Left alone, the host would queue seconds of work, and the clock would run ahead of it."""
        if self.device.type == "cuda":
            self._queued.append(torch.cuda.current_stream().record_event())
            if len(self._queued) > _MOST_STEPS_QUEUED:
                self._queued.popleft().synchronize()

    def state_dict(self) -> dict[str, Tensor]:
        """Besides the weights. Random state is not among it: it is derived from seed and step."""
        return self.optimizer.state | {"loss_scale": self._scaler.scale}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.optimizer.state.items():
            tensor.copy_(state[name])
        if self._scaler.enabled:
            self._scaler.scale.copy_(state["loss_scale"])


def _seed_torch(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` visits every kind of device, which a small model's step would feel."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device.type).manual_seed(seed)
