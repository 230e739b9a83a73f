"""Put off a quarter of the time that `import torch` takes.

It goes on kernels, written in Python, that work out an operation's shapes without its values. Only
the `meta` device and torch's compiler need them.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_KERNELS = "torch._meta_registrations"
_USERS = ("torch.utils._device", "torch._dynamo")  # of `with torch.device(...)`, `torch.compile`


def defer_meta_kernels() -> None:
    """For entry points only. Once torch is imported, it does nothing."""
    if "torch" not in sys.modules and _KERNELS not in sys.modules:
        sys.modules[_KERNELS] = _Placeholder(_KERNELS)
        sys.meta_path.insert(0, _BeforeUse())


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as when `inspect` looks through every module
            raise AttributeError(name)
        return getattr(_real_kernels(), name)


class _BeforeUse:
    """Finds no module, but is asked about each, so it can load the kernels just in time."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in _USERS:
            _real_kernels()


def _real_kernels() -> ModuleType:
    if isinstance(sys.modules.get(_KERNELS), _Placeholder):
        del sys.modules[_KERNELS]
    return import_module(_KERNELS)
