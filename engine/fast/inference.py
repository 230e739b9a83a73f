"""Speed tricks for search. None changes a result, or keeps a second copy of a weight."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from engine.model import Tokens, Transformer

_ENCODED_AT_ONCE = 48  # sentences, on a CPU
_LARGE_PRODUCT = 1 << 20  # multiplications
_FEW_ROWS = 8
_WIDE_MODEL = 512  # from this width on, a model's weights outgrow the CPU's cache
_HAS_WIDE_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def store_output_by_columns(model: Transformer) -> None:
    """For a model that will only translate. Its values and shapes stay as they are.

    One sentence spends much of its time on the output map, the largest matrix. For a few rows, MKL
    reads it up to three times as fast when it lies in memory column by column.
    """
    weight, _ = model.output_map()
    if weight.is_cpu and torch.backends.mkl.is_available() and not _HAS_WIDE_ONEDNN:
        weight.data = weight.data.T.contiguous().T


def encode_in_groups(model: Transformer, source: Tokens) -> Tensor:
    """`model.encode`. Rows come sorted by length, so a few at a time need little padding."""
    count, width = source.ids.shape
    with fast_linear(source.ids, model.config.d_model**2):
        if count <= _ENCODED_AT_ONCE or not (source.ids.is_cpu and model.can_pack):
            return model.encode(source)
        groups = []
        for start in range(0, count, _ENCODED_AT_ONCE):
            rows = source.rows(slice(start, start + _ENCODED_AT_ONCE))
            longest = int(rows.segment_ids.any(dim=0).sum())
            memory = model.encode(Tokens(*(each[:, :longest] for each in rows)))
            groups.append(nn.functional.pad(memory, (0, 0, 0, width - longest)))
        return torch.cat(groups)


def fast_linear(x: Tensor, cost: int) -> AbstractContextManager[object]:
    """Speeds up this thread's linear maps, which take `cost` multiplications per element of `x`.

    Every torch call inside pays a little for it, so for small products it does nothing.
    """
    waits_on_memory = cost >= _WIDE_MODEL**2 and x.numel() > 1
    pays = waits_on_memory or x.numel() * cost >= _LARGE_PRODUCT
    return _FastLinear() if pays and _HAS_WIDE_ONEDNN and x.is_cpu else nullcontext()


class _FastLinear(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is nn.functional.linear and not kwargs:
            return _linear(*args)
        return func(*args, **kwargs or {})


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Hands large products to oneDNN. MKL, torch's choice, leaves an AMD CPU's AVX-512 idle."""
    plain = type(weight) in (Tensor, nn.Parameter) and x.dtype == weight.dtype == torch.float32
    if not plain or weight.ndim != 2:
        return nn.functional.linear(x, weight, bias)
    width = x.shape[-1]
    count = x.numel() // width
    if count <= _FEW_ROWS and width >= _WIDE_MODEL:
        # One sentence waits on memory. MKL reads the weights fastest as the left factor, and
        # with two rows or more on the right.
        rows = x.reshape(count, width)
        y = (weight @ (torch.cat([rows, rows]) if count == 1 else rows).T).T[:count].contiguous()
        return (y if bias is None else y.add_(bias)).view(*x.shape[:-1], -1)
    if count * weight.numel() < _LARGE_PRODUCT:
        return nn.functional.linear(x, weight, bias)
    rows = x.reshape(count, width)
    # oneDNN compiles a kernel for each shape, so only eight sizes are used in each doubling.
    if spare := -count % max(1, 1 << count.bit_length() >> 4):
        rows = torch.cat([rows, rows[:spare]])
    y = nn.functional.linear(rows.to_mkldnn(), weight, bias).to_dense()
    return y[:count].view(*x.shape[:-1], -1)
