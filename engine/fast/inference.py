"""Trim a model that will only translate. Its results stay the same."""

from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from engine.model import Transformer

_LARGE_PRODUCT = 1 << 21  # multiplications


def for_inference(model: Transformer) -> Transformer:
    """One sentence is a thousand small operations, so what counts is the cost of each call."""
    for module in list(model.modules()):
        if isinstance(module, nn.Linear):  # few rows multiply faster with the transpose laid flat
            module.weight.data = module.weight.data.T.contiguous().T
        for name, child in module.named_children():
            # As plain attributes they are found at once, without nn.Module's slow fallback.
            vars(module)[name] = child if module is model else _as_function(child)
        vars(module).update(module.named_parameters(recurse=False))
    vars(model)["logits"] = _linear(*model.output_map())
    return model


def _as_function(module: nn.Module) -> Callable[[Tensor], Tensor]:
    match module:
        case nn.Dropout():
            return _unchanged
        case nn.Linear(weight=weight, bias=bias):
            return _linear(weight, bias)
        case nn.LayerNorm(normalized_shape=shape, weight=weight, bias=bias, eps=eps):
            return partial(
                torch.layer_norm, normalized_shape=shape, weight=weight, bias=bias, eps=eps
            )
    return module


def _unchanged(x: Tensor) -> Tensor:
    return x


def _linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if weight.is_cpu and wide and torch.backends.mkldnn.is_available():
        return _WideLinear(weight, bias)
    return partial(nn.functional.linear, weight=weight, bias=bias)


class _WideLinear:
    """Hands large products to oneDNN. MKL, torch's choice, leaves an AMD CPU's AVX-512 idle."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self._bias = weight, bias
        self._large = _LARGE_PRODUCT // len(weight)

    def __call__(self, x: Tensor) -> Tensor:
        if x.numel() < self._large:
            return nn.functional.linear(x, self._weight, self._bias)
        rows = x.flatten(0, -2)
        count = len(rows)
        # oneDNN compiles a kernel for each shape, so only eight sizes are used in each doubling.
        if spare := -count % max(4, 1 << count.bit_length() >> 4):
            rows = torch.cat([rows, rows.new_zeros(spare, rows.shape[1])])
        y = torch.ops.mkldnn._linear_pointwise(rows, self._packed, self._bias, "none", [], "")
        return y[:count].view(*x.shape[:-1], -1)

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight.detach().contiguous(), 64)
