"""Adam, alone or with Muon on the layers' matrices."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from engine.config.schema import TrainingConfig
from engine.fast.flat_parameters import FlatParameters

# Three odd polynomials a s + b s^3 + c s^5, each the minimax fit to 1 on the range that the one
# before leaves. In turn they carry every s from 0.02 to 1 to within 13% of 1.
_POLYNOMIALS = [(7.508, -20.316, 14.074), (3.192, -2.308, 0.46), (2.224, -1.558, 0.384)]


class Optimizer:
    def __init__(self, weights: FlatParameters, config: TrainingConfig, pieces: int = 1) -> None:
        """Each of Muon's stacks is cut into `pieces`, so that threads can share it evenly."""
        self._weights, self._config = weights, config
        master, uses_muon = weights.master, config.optimizer == "muon"
        self._muon_stacks = list(weights.stacks(pieces)) if uses_muon else []
        self._adam_spans = [weights.others] if uses_muon else [weights.others, weights.matrices]
        self.state = {"muon.momentum": master.new_zeros(weights.matrices.stop if uses_muon else 0)}
        for index, span in enumerate(self._adam_spans):
            self.state[f"adam.{index}.step"] = master.new_zeros(())
            self.state[f"adam.{index}.exp_avg"] = torch.zeros_like(master[span])
            self.state[f"adam.{index}.exp_avg_sq"] = torch.zeros_like(master[span])

    def updates(self, factor: float) -> list[Callable[[], None]]:
        """One step at `factor` times the peak rates, as jobs that can run side by side."""
        muon_rate, adam_rate = self._config.muon_lr * factor, self._config.lr * factor
        return [
            *(partial(self._muon, span, shape, muon_rate) for span, shape in self._muon_stacks),
            *(partial(self._adam, index, adam_rate) for index in range(len(self._adam_spans))),
        ]

    def _adam(self, index: int, rate: float) -> None:
        """Through torch's function: its optimizer classes take a second to load their compiler."""
        weights, config, span = self._weights, self._config, self._adam_spans[index]
        adamw(
            params=[weights.master[span]],
            grads=[weights.gradient[span]],
            exp_avgs=[self.state[f"adam.{index}.exp_avg"]],
            exp_avg_sqs=[self.state[f"adam.{index}.exp_avg_sq"]],
            max_exp_avg_sqs=[],
            state_steps=[self.state[f"adam.{index}.step"]],
            lr=rate,
            beta1=config.beta1,
            beta2=config.beta2,
            eps=config.epsilon,
            weight_decay=config.weight_decay if span == weights.matrices else 0.0,
            amsgrad=False,
            maximize=False,
            fused=True,
        )

    def _muon(self, span: slice, shape: tuple[int, ...], rate: float) -> None:
        """Nesterov momentum, then a step that is equally long in every direction (Jordan 2024)."""
        weights, config = self._weights, self._config
        gradient, momentum = weights.gradient[span], self.state["muon.momentum"][span]
        momentum.lerp_(gradient, 1 - config.muon_momentum)
        direction = gradient.lerp(momentum, config.muon_momentum).view(-1, *shape)
        if weights.working.dtype == torch.bfloat16:  # only where it is fast
            direction = direction.bfloat16()
        matrices = weights.master[span].view(-1, *shape)
        if config.weight_decay:
            matrices.mul_(1 - rate * config.weight_decay)
        matrices.add_(orthogonalized(direction), alpha=-rate * max(1, shape[0] / shape[1]) ** 0.5)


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
