"""All of a model's parameters in one long vector, so that an update is a few large operations."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn


class FlatParameters:
    """The model computes with `working`. The optimizer updates `master`, which is always fp32:
    in bf16 most updates would be too small to register. For an fp32 model the two are one.
    """

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        # The layers' matrices come first, with those of one shape side by side.
        named = sorted(
            model.named_parameters(), key=lambda item: _matrix_shape(*item), reverse=True
        )
        self.names = [name for name, _ in named]
        self._shapes = [parameter.shape for _, parameter in named]
        self.master = torch.cat([parameter.detach().flatten() for _, parameter in named])
        self.working = self.master.to(dtype)
        self.gradient = torch.zeros_like(self.master)
        self.gradients = self.views(self.gradient)

        self._matrix_counts = Counter(filter(None, itertools.starmap(_matrix_shape, named)))
        end = sum(count * math.prod(shape) for shape, count in self._matrix_counts.items())
        self.matrices, self.others = slice(0, end), slice(end, None)

    def stacks(self, pieces: int) -> Iterator[tuple[slice, tuple[int, ...]]]:
        """Where the matrices of each shape lie, in up to `pieces` equal parts, and that shape."""
        start = 0
        for shape, count in self._matrix_counts.items():
            for part in torch.arange(count).chunk(pieces):
                yield slice(start, start := start + len(part) * math.prod(shape)), shape

    def bind(self, model: nn.Module) -> list[nn.Parameter]:
        """Make a model compute with these weights. Returns its parameters, in this order."""
        model.to(self.working.dtype)
        parameters = [model.get_parameter(name) for name in self.names]
        for parameter, view in zip(parameters, self.views(self.working), strict=True):
            parameter.data = view
        return parameters

    def views(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([shape.numel() for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def named(self) -> dict[str, Tensor]:
        return dict(zip(self.names, self.views(self.master), strict=True))

    def collect_gradients(self, copies: Iterable[Sequence[nn.Parameter]]) -> None:
        """Move the gradients of one or more bound models into `gradient`, summing them."""
        for index, parameters in enumerate(copies):
            gradients = [p.grad for p in parameters if p.grad is not None]
            (torch._foreach_add_ if index else torch._foreach_copy_)(self.gradients, gradients)

    def layer_norms(self) -> dict[str, Tensor]:
        """The gradient's norm in each layer: "encoder.1" and so on, from the bottom up."""
        norms: dict[tuple[bool, int], list[Tensor]] = {}
        for name, norm in zip(self.names, torch._foreach_norm(self.gradients), strict=True):
            stack, index, *_ = name.split(".")
            if stack in ("encoder", "decoder"):
                norms.setdefault((stack == "decoder", int(index) + 1), []).append(norm)
        return {
            f"{'decoder' if decoder else 'encoder'}.{number}": torch.stack(parts).norm()
            for (decoder, number), parts in sorted(norms.items())
        }

    def refresh_working(self) -> None:
        if self.working is not self.master:
            self.working.copy_(self.master)


def _matrix_shape(name: str, parameter: Tensor) -> tuple[int, ...]:
    """Empty for embeddings, the output map, norms and biases."""
    in_a_layer = name.startswith(("encoder.", "decoder."))
    return tuple(parameter.shape) if in_a_layer and parameter.ndim == 2 else ()
