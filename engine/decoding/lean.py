"""Trim a model that will only translate. Its results stay the same."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from engine.model import Transformer


def lean(model: Transformer) -> Transformer:
    """One sentence is a thousand small operations, so what counts is the cost of each call."""
    for module in list(model.modules()):
        if isinstance(module, nn.Linear):  # few rows multiply faster with the transpose laid flat
            module.weight.data = module.weight.data.T.contiguous().T
        for name, child in module.named_children():
            # As plain attributes they are found at once, without nn.Module's slow fallback.
            vars(module)[name] = child if module is model else _as_function(child)
        vars(module).update(module.named_parameters(recurse=False))
    return model


def _as_function(module: nn.Module) -> Callable[[Tensor], Tensor]:
    match module:
        case nn.Dropout():
            return _unchanged
        case nn.Linear(weight=weight, bias=bias):
            return partial(nn.functional.linear, weight=weight, bias=bias)
        case nn.LayerNorm(normalized_shape=shape, weight=weight, bias=bias, eps=eps):
            return partial(
                torch.layer_norm, normalized_shape=shape, weight=weight, bias=bias, eps=eps
            )
    return module


def _unchanged(x: Tensor) -> Tensor:
    return x
