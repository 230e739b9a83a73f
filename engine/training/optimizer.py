"""Adam, alone or with Muon on the layers' matrices."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from engine.config import TrainingConfig
from engine.training.flat_weights import FlatWeights

# Three odd polynomials a s + b s^3 + c s^5, each the minimax fit to 1 on the range that the one
# before leaves. In turn they carry every s from 0.02 to 1 to within 13% of 1.
_POLYNOMIALS = [(7.508, -20.316, 14.074), (3.192, -2.308, 0.46), (2.224, -1.558, 0.384)]


class Optimizer:
    def __init__(self, weights: FlatWeights, config: TrainingConfig) -> None:
        self._weights, self._config = weights, config
        self._uses_muon = config.optimizer == "muon"
        spans = [(weights.others, 0.0)]
        if not self._uses_muon:
            spans.append((weights.matrices, config.weight_decay))
        groups = []
        for span, decay in spans:
            part = weights.master[span]
            part.grad = weights.gradient[span]
            groups.append({"params": [part], "weight_decay": decay})
        betas = config.beta1, config.beta2
        self._adam = torch.optim.AdamW(groups, config.lr, betas, config.epsilon, fused=True)
        self._momentum = weights.master.new_zeros(weights.matrices.stop if self._uses_muon else 0)

    def updates(self, factor: float) -> list[Callable[[], object]]:
        """One step at `factor` times the peak rates, as jobs that can run side by side."""
        for group in self._adam.param_groups:
            group["lr"] = self._config.lr * factor
        rate = self._config.muon_lr * factor
        stacks = self._weights.stacks if self._uses_muon else []
        return [
            *(partial(self._muon, span, shape, rate) for span, shape in stacks),
            self._adam.step,
        ]

    def _muon(self, span: slice, shape: tuple[int, ...], rate: float) -> None:
        """Nesterov momentum, then a step that is equally long in every direction (Jordan 2024)."""
        weights, config = self._weights, self._config
        gradient, momentum = weights.gradient[span], self._momentum[span]
        momentum.lerp_(gradient, 1 - config.muon_momentum)
        direction = gradient.lerp(momentum, config.muon_momentum).view(-1, *shape)
        if weights.working.dtype == torch.bfloat16:  # only where it is fast
            direction = direction.bfloat16()
        matrices = weights.master[span].view(-1, *shape)
        if config.weight_decay:
            matrices.mul_(1 - rate * config.weight_decay)
        matrices.add_(orthogonalized(direction), alpha=-rate * max(1, shape[0] / shape[1]) ** 0.5)

    def state(self) -> dict[str, Tensor]:
        state = {"muon.momentum": self._momentum}
        for index, entries in self._adam.state_dict()["state"].items():
            state |= {f"adam.{index}.{name}": tensor for name, tensor in entries.items()}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._momentum.copy_(state["muon.momentum"])
        adam: dict[int, dict[str, Tensor]] = {}
        for key, tensor in state.items():
            if key.startswith("adam."):
                _, index, name = key.split(".")
                adam.setdefault(int(index), {})[name] = tensor.clone()
        self._adam.load_state_dict({**self._adam.state_dict(), "state": adam})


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
