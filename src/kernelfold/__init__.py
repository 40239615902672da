"""Make Numba CUDA kernels faster, find why they are slow, test them with no GPU, and measure the gain.

The names here are the whole Python interface. Each is imported on first use, so that the command line never
loads NumPy for them, and a built program never loads Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelfold.compat.arrays import device_array as device_array
    from kernelfold.compat.arrays import to_device as to_device
    from kernelfold.compat.kernels import jit as jit

_MODULES = {
    "compat.kernels": ("jit",),
    "compat.arrays": ("to_device", "device_array", "device_array_like"),
    "runtime.session": ("synchronize", "stream", "target", "host_threads", "has_async_copy"),
    "runtime.checks": ("check", "verify", "verifying", "skip", "note", "work"),
    "runtime.sampler": ("sample",),
    "api.compare": ("compare",),
    "api.install": ("install", "load_ipython_extension"),
    "api.observing": ("profile", "sanitize"),
    "api.driver": ("run",),
    "api.tables": ("load",),
    "api.figures": ("plot",),
    "errors": ("KernelfoldError", "UsageError"),
    "runtime.tunables": ("parameter",),
    "frontends.numba_cuda.async_copy": ("async_copy", "async_commit", "async_wait"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = ["cuda", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "cuda":
        return importlib.import_module("kernelfold.cuda")  # noqa: TID251
    if name not in _HOMES:
        raise AttributeError(f"module 'kernelfold' has no attribute {name!r}")
    try:
        home = importlib.import_module(f"kernelfold.{_HOMES[name]}")  # noqa: TID251
    except ModuleNotFoundError as error:
        return _refusing(name, error)
    value = globals()[name] = getattr(home, name)
    return value


def _refusing(name: str, error: ModuleNotFoundError) -> Any:
    """Without an extra only the call fails, so that `help(kf)` and `from kernelfold import *` work."""
    from kernelfold import errors, extras

    explained = extras.explained(error, f"kf.{name}")
    if explained is error:
        raise error

    def refuse(*arguments: object, **options: object) -> None:
        errors.hide_our_tracebacks()
        raise explained

    return refuse


def __dir__() -> list[str]:
    return sorted(__all__)
