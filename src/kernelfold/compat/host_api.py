"""The rest of Numba's host API for programs that say `from kernelfold import cuda`. It is Numba's own."""

from typing import Any

from kernelfold import compat
from kernelfold.frontends.numba_cuda import simulator
from kernelfold.runtime import checks, session

#: What these modules define goes to the driver, or launches kernels.
_ON_THE_HOST = tuple(f"numba.cuda.{name}" for name in ("api", "cudadrv", "device_init", "kernels"))


def numbas(name: str) -> Any:
    """Return a member of `numba.cuda`, which will work on the chosen machine."""
    simulator.turn_off(checks.note)
    from numba import cuda

    member = getattr(cuda, name)
    if str(getattr(member, "__module__", "")).startswith(_ON_THE_HOST):
        _make_ready()
    return getattr(cuda, name)


def _make_ready() -> None:
    """On NVIDIA all works as it is, and a program may want stock kernels to compare with."""
    if session.current().machine != "nvidia":
        compat.take_over_numba()


def of_array(array: Any, name: str) -> Any:
    _make_ready()
    from kernelfold.compat.tensors import as_cuda_array

    return getattr(as_cuda_array(array), name)


def of_kernel(kernel: Any, name: str) -> Any:
    _make_ready()
    from kernelfold.compat.introspection import IntrospectableKernel

    # That class adds no state, and leaves launches as they are.
    kernel.__class__ = IntrospectableKernel
    return getattr(kernel, name)
