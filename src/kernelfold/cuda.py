"""The names of `numba.cuda`. Numba is imported only when something compiles, or its host API is used."""

import sys as _sys
from typing import Any as _Any

from kernelfold.frontends.common.function import CudaModule as _CudaModule

# A built program that keeps to these needs no Numba.
_OURS = ("jit", "to_device", "device_array", "device_array_like", "synchronize")


def __getattr__(name: str) -> _Any:
    if name.startswith("_"):
        raise AttributeError(f"module 'kernelfold.cuda' has no attribute {name!r}")
    if name in _OURS:
        import kernelfold

        return getattr(kernelfold, name)
    from kernelfold.compat import host_api

    return host_api.numbas(name)


_sys.modules[__name__].__class__ = _CudaModule
