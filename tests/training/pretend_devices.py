"""A CUDA card or an MPS device that is only pretended, on tensors that are really the CPU's.

This finds a tensor left on the wrong device, a step that waits for the device, and a graph that has
fixed what should vary. It says nothing of real kernels or speed.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import Mock, patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

SYNCS = {"item", "tolist", "nonzero", "__bool__", "__float__", "__int__"}
MAY_MIX = {"to", "copy_", "__getitem__", "__setitem__", "__set__"}
MAY_MIX |= {"_has_compatible_shallow_copy_type"}


def is_marked(value):
    return isinstance(value, torch.Tensor) and hasattr(value.untyped_storage(), "on_device")


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def names(value, kind):
    return isinstance(value, str | torch.device) and str(value).startswith(kind)


class PretendDevice(TorchFunctionMode):
    """A tensor that is on the device has a mark on its storage."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.syncs = kind, 0
        self.answers = {"device": torch.device(kind, 0), f"is_{kind}": True, "is_cpu": False}

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name in ("pin_memory", "device", "_parse_to"):
            return args[0] if name == "pin_memory" else func(*args, **kwargs)
        leaves = tree_leaves((args, kwargs))
        marked, asked = any(map(is_marked, leaves)), any(names(x, self.kind) for x in leaves)
        if name == "__get__" and marked and func.__self__.__name__ in self.answers:
            return self.answers[func.__self__.__name__]
        if marked and name not in MAY_MIX:
            placed = all(is_marked(tensor) for tensor in tensors_in(leaves) if tensor.ndim)
            assert placed and name != "numpy", f"{name} mixes devices"
        leaving = marked and (name == "cpu" or any(names(x, "cpu") for x in leaves))
        self.syncs += leaving or (marked and name in SYNCS)
        if asked:
            args, kwargs = tree_map(lambda x: "cpu" if names(x, self.kind) else x, (args, kwargs))
        result = func(*args, **kwargs)
        if leaving:
            return result.clone()
        if name == "to" and (asked or marked) and not is_marked(args[0]):
            result = result.clone()
        if asked or (marked and name not in ("copy_", "__get__")):
            for tensor in tensors_in(result):
                tensor.untyped_storage().on_device = True
        return result


def is_launch(operator):
    return not (
        operator.is_view
        or torch.Tag.inplace_view in operator.tags
        or operator.__name__.startswith(("_unsafe_view", "empty", "new_empty"))
    )


class PretendGraph(TorchDispatchMode):
    """Like a real one, a capture changes nothing, and a replay repeats its operations on the same
    memory with the same Python numbers.
    """

    def capture_begin(self, _pool, capture_error_mode):
        self.calls, self.overwritten, self.random = [], [], torch.get_rng_state()
        self.__enter__()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nmore")
        if not is_launch(operator):
            return operator(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            given = tree_map_only(torch.Tensor, torch.detach, (args, kwargs))
            if operator._schema.is_mutable:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tensors_in(given)]
            result = operator(*args, **kwargs)
            self.calls.append((operator, *given, list(map(torch.detach, tensors_in(result)))))
        return result

    def capture_end(self):
        self.__exit__(None, None, None)
        torch.set_rng_state(self.random)
        with torch._C.DisableTorchFunction():
            for tensor, before in reversed(self.overwritten):
                if 0 not in tensor.stride():
                    tensor.data.copy_(before)

    def replay(self):
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
            for operator, args, kwargs, results in self.calls:
                for old, new in zip(results, tensors_in(operator(*args, **kwargs)), strict=True):
                    old.data.copy_(new)


@contextmanager
def pretending(kind="cuda"):
    """Within it there is one H100, or Apple's GPU."""
    mode = PretendDevice(kind)
    group = torch.optim.Optimizer._group_tensors_by_device_and_dtype

    def grouped(lists, *others):  # torch looks at the real device
        device = lists[0][0].device
        return {(device, dtype): each for (_, dtype), each in group(lists, *others).items()}

    card = {
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_capability": lambda *_: (9, 0),
        "get_device_properties": lambda *_: SimpleNamespace(uuid="pretend"),
        "default_generators": [Mock()],
        "CUDAGraph": PretendGraph,
        "stream": nullcontext,
        **{name: Mock() for name in ("Stream", "current_stream", "graph_pool_handle")},
        **{name: Mock() for name in ("set_device", "manual_seed")},
    }
    with ExitStack() as patches:
        if kind == "cuda":
            patches.enter_context(patch.multiple(torch.cuda, **card))
            patches.enter_context(patch.object(torch._C, "_cuda_endAllocateToPool", create=True))
            patches.callback(torch.backends.cuda.enable_cudnn_sdp, True)
        else:
            patches.enter_context(patch.object(torch.mps, "is_available", lambda: True))
        patches.enter_context(
            patch.object(torch.optim.Optimizer, "_group_tensors_by_device_and_dtype", grouped)
        )
        yield patches.enter_context(mode)
