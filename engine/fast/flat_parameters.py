"""All of a model's parameters in one long vector, so that an update is a few large operations."""

import copy
import itertools
import math
from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor

from engine.model import Transformer


class FlatParameters:
    """The optimizer updates `master`, which is fp32: in bf16 most updates would round to nothing.

    `model`'s parameters become views of it. Steps are computed by `working_model`, a copy in
    `dtype`. In fp32 the two models are one.
    """

    def __init__(self, model: Transformer, dtype: torch.dtype) -> None:
        # The layers' matrices come first, with those of one shape side by side.
        named = sorted(model.named_parameters(), key=lambda p: _matrix_shape(*p), reverse=True)
        self._names = [name for name, _ in named]
        self._shapes = [parameter.shape for _, parameter in named]
        self.master = torch.cat([parameter.detach().flatten() for _, parameter in named])
        self.working = self.master.to(dtype)
        self.grad = torch.zeros_like(self.master)

        self._matrix_counts = Counter(filter(None, itertools.starmap(_matrix_shape, named)))
        end = sum(count * math.prod(shape) for shape, count in self._matrix_counts.items())
        self.matrices, self.others = slice(0, end), slice(end, None)

        self._bind(model, self.master)
        self.working_model = model if dtype == torch.float32 else copy.deepcopy(model).to(dtype)
        self._parameters = self._bind(self.working_model, self.working)
        saved = model.state_dict().keys() - self._names  # such as a BatchNorm's running mean
        self._buffers = [
            (buffer, self.working_model.get_buffer(name))
            for name, buffer in model.named_buffers()
            if name in saved
        ]

    def gradient(self, loss: Tensor, weight: Tensor) -> list[Tensor]:
        """Of `loss * weight`, in flat pieces. It leaves `.grad` alone, so threads can share it."""
        trained = [parameter for parameter in self._parameters if parameter.requires_grad]
        # Given as `grad_outputs`, the weight would have torch import SymPy, for half a second.
        found = iter(torch.autograd.grad(loss * weight, trained, materialize_grads=True))
        each = [next(found) if p.requires_grad else torch.zeros_like(p) for p in self._parameters]
        pieces = [gradient.flatten() for gradient in each]
        # A GPU pays for every launch, and a CPU for every large temporary.
        return pieces if loss.is_cpu else [torch.cat(pieces)]

    def add_to_grad(self, pieces: list[Tensor], first: bool) -> None:
        places = self.grad.split([len(piece) for piece in pieces])
        (torch._foreach_copy_ if first else torch._foreach_add_)(places, pieces)

    def sync_models(self) -> None:
        if self.working is not self.master:
            self.working.copy_(self.master)
            for buffer, working in self._buffers:
                buffer.copy_(working)

    def stacks(self, pieces: int) -> Iterator[tuple[slice, tuple[int, ...]]]:
        """Where the matrices of each shape lie, in up to `pieces` equal parts, and that shape."""
        start = 0
        for shape, count in self._matrix_counts.items():
            for part in torch.arange(count).chunk(pieces):
                yield slice(start, start := start + len(part) * math.prod(shape)), shape

    def layer_grad_norms(self) -> dict[str, Tensor]:
        """The gradient's norm in each layer: "encoder.1" and so on, from the bottom up."""
        layers: dict[tuple[bool, int], list[Tensor]] = {}
        for name, gradient in zip(self._names, self._views(self.grad), strict=True):
            stack, index, *_ = name.split(".")
            if stack in ("encoder", "decoder"):
                layers.setdefault((stack == "decoder", int(index) + 1), []).append(gradient)
        return {
            f"{'decoder' if decoder else 'encoder'}.{number}": torch.nn.utils.get_total_norm(each)
            for (decoder, number), each in sorted(layers.items())
        }

    def _bind(self, model: Transformer, vector: Tensor) -> list[Tensor]:
        parameters: list[Tensor] = [model.get_parameter(name) for name in self._names]
        for parameter, view in zip(parameters, self._views(vector), strict=True):
            parameter.data = view
        return parameters

    def _views(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([shape.numel() for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]


def _matrix_shape(name: str, parameter: Tensor) -> tuple[int, ...]:
    """Empty for embeddings, the output map, norms, biases and whatever is frozen."""
    in_a_layer = name.startswith(("encoder.", "decoder.")) and parameter.requires_grad
    return tuple(parameter.shape) if in_a_layer and parameter.ndim == 2 else ()
