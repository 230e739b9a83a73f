"""Adam, alone or with Muon on the layers' matrices."""

from functools import partial

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from engine.config.schema import TrainingConfig
from engine.fast.flat_parameters import FlatParameters
from engine.fast.thread_replicas import ThreadReplicas

# Three odd polynomials a s + b s^3 + c s^5, each the minimax fit to 1 on the range that the one
# before leaves. In turn they carry every s from 0.02 to 1 to within 13% of 1.
_POLYNOMIALS = [(7.508, -20.316, 14.074), (3.192, -2.308, 0.46), (2.224, -1.558, 0.384)]


class Optimizer:
    def __init__(
        self, parameters: FlatParameters, config: TrainingConfig, replicas: ThreadReplicas
    ) -> None:
        self._parameters, self._config, self._replicas = parameters, config, replicas
        master, matrices, muon = parameters.master, parameters.matrices, config.optimizer == "muon"
        self._muon_stacks = list(parameters.stacks(replicas.count)) if muon else []
        self._adam_spans = [parameters.others] if muon else [parameters.others, matrices]
        self.state = {"muon.momentum": master.new_zeros(matrices.stop if muon else 0)}
        for index, span in enumerate(self._adam_spans):
            self.state[f"adam.{index}.step"] = master.new_zeros(())
            self.state[f"adam.{index}.exp_avg"] = torch.zeros_like(master[span])
            self.state[f"adam.{index}.exp_avg_sq"] = torch.zeros_like(master[span])

    def step(self, lr_factor: Tensor, finite: Tensor) -> None:
        """At `lr_factor` times the peak rates. Unless `finite`, nothing changes.

        Both are tensors: a CUDA graph would fix a float, and an `if` would make the host wait.
        """
        if finite.device.type == "mps" and not finite:  # older torch ignores `found_inf` there
            return
        muon_lr, lr = self._config.muon_lr * lr_factor, self._config.lr * lr_factor
        go = finite.float()
        self._replicas.run_all(
            [partial(self._muon, *stack, muon_lr, go) for stack in self._muon_stacks]
            + [partial(self._adam, index, lr, go) for index in range(len(self._adam_spans))]
        )
        self._parameters.sync_models()

    def _adam(self, index: int, lr: Tensor, go: Tensor) -> None:
        """Through torch's function: its optimizer classes take a second to load their compiler."""
        parameters, config, span = self._parameters, self._config, self._adam_spans[index]
        adamw(
            params=[parameters.master[span]],
            grads=[parameters.grad[span]],
            exp_avgs=[self.state[f"adam.{index}.exp_avg"]],
            exp_avg_sqs=[self.state[f"adam.{index}.exp_avg_sq"]],
            max_exp_avg_sqs=[],
            state_steps=[self.state[f"adam.{index}.step"]],
            lr=lr,
            beta1=config.beta1,
            beta2=config.beta2,
            eps=config.epsilon,
            weight_decay=config.weight_decay if span == parameters.matrices else 0.0,
            amsgrad=False,
            maximize=False,
            fused=True,
            found_inf=1 - go,
        )

    def _muon(self, span: slice, shape: tuple[int, ...], lr: Tensor, go: Tensor) -> None:
        """Nesterov momentum, then a step that is equally long in every direction (Jordan 2024)."""
        parameters, config = self._parameters, self._config
        grad = (parameters.grad[span] * go).nan_to_num_(0, 0, 0)
        momentum = self.state["muon.momentum"][span].lerp_(grad, (1 - config.muon_momentum) * go)
        direction = grad.lerp_(momentum, config.muon_momentum).view(-1, *shape)
        if parameters.working.dtype == torch.bfloat16:  # only where it is fast
            direction = direction.bfloat16()
        matrices = parameters.master[span].view(-1, *shape)
        if config.weight_decay:
            matrices *= 1 - lr * go * config.weight_decay
        scale = max(1, shape[0] / shape[1]) ** 0.5
        matrices.addcmul_(orthogonalized(direction), lr * go, value=-scale)


def orthogonalized(matrices: Tensor) -> Tensor:
    """Each of a stack of matrices, with its singular values pushed to 1 (Newton-Schulz)."""
    tall = matrices.shape[1] > matrices.shape[2]

    def gram(x: Tensor) -> Tensor:  # the smaller of the two
        return x.mT @ x if tall else x @ x.mT

    x, square = matrices, gram(matrices)
    # The polynomials need singular values under 1, and this bounds the largest one's square.
    bound = square.norm(dim=(1, 2), keepdim=True) + 1e-20
    x, square = x * bound.rsqrt(), square / bound
    for index, (a, b, c) in enumerate(_POLYNOMIALS):
        square = gram(x) if index else square
        factor = torch.baddbmm(square, square, square, beta=b, alpha=c)
        x = torch.baddbmm(x, x, factor, beta=a) if tall else torch.baddbmm(x, factor, x, beta=a)
    return x


class GradScaler:
    """fp16 flushes small gradients to zero unless the loss is scaled up first."""

    def __init__(self, device: torch.device, enabled: bool) -> None:
        self.enabled = enabled
        self.scale = torch.tensor(1024.0 if enabled else 1.0, device=device)

    def unscale(self, grad: Tensor) -> Tensor:
        return grad.div_(self.scale) if self.enabled else grad

    def update(self, finite: Tensor) -> None:
        """Creeps up, and halves at an overflow."""
        if self.enabled:
            self.scale *= torch.where(finite, 2 ** (1 / 1000), 0.5)
