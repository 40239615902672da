"""The names of `numba.cuda`. Numba is imported only when something compiles, or its host API is used."""

import importlib as _importlib
import sys as _sys
import types as _types
from typing import Any as _Any

# A built program that keeps to these needs no Numba.
_OURS = ("jit", "to_device", "device_array", "device_array_like", "synchronize")


def __getattr__(name: str) -> _Any:
    if name.startswith("_"):
        raise AttributeError(f"module 'kernelfold.cuda' has no attribute {name!r}")
    if name in _OURS:
        return getattr(_importlib.import_module("kernelfold"), name)
    return _host_api().numbas(name)


def _host_api() -> _Any:
    """The runtime's arrays and kernels turn to it too, for what only Numba's have."""
    return _importlib.import_module("kernelfold.compat.host_api")


class _Cuda(_types.ModuleType):
    """A class of its own lets the front end give this module the type of `numba.cuda`."""


_sys.modules[__name__].__class__ = _Cuda
