"""Trim a model that will only translate. Its results stay the same."""

from torch import nn

from engine.model import Transformer


def lean(model: Transformer) -> Transformer:
    """One sentence is a thousand small operations, so what counts is the cost of each call."""
    for module in list(model.modules()):
        if isinstance(module, nn.Linear):  # few rows multiply faster with the transpose laid flat
            module.weight.data = module.weight.data.T.contiguous().T
        for name, child in module.named_children():
            # As plain attributes they are found at once, without nn.Module's slow fallback.
            vars(module)[name] = _unchanged if isinstance(child, nn.Dropout) else child
        vars(module).update(module.named_parameters(recurse=False))
    return model


def _unchanged(x: object) -> object:
    return x
