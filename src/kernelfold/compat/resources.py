"""What a kernel's stock code uses of a card, and so how many of its blocks fit on one."""

import functools
import re
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from cuda import core

from kernelfold.compiler.abi import RESERVED_SHARED
from kernelfold.compiler.roles import ANY_LAUNCH
from kernelfold.frontends.common import signatures
from kernelfold.frontends.common.adapter import Adapter
from kernelfold.frontends.common.package import Types
from kernelfold.processes.tools import run_tool
from kernelfold.runtime import session
from kernelfold.runtime.policy import GenericPolicy


class _Attributes(NamedTuple):
    """As Numba's `FuncAttr`."""

    regs: int
    shared: int
    local: int
    const: int
    maxthreads: int


class DriverFunction:
    """Stands for the driver's function, in queries of attributes and occupancy. It is its own handle."""

    def __init__(self, cubin: bytes, symbol: str, most_threads: int) -> None:
        self.name, self.handle, used = symbol, self, _usage(cubin, symbol)
        registers, shared, local, constant = (
            int(used.get(name, 0)) for name in ("REG", "SHARED", "STACK", "CONSTANT[3]")
        )
        self.attrs = _Attributes(registers, max(shared - RESERVED_SHARED, 0), local, constant, most_threads)
        # Before its release 1.0, cuda.core had a method for each attribute.
        most = (lambda: most_threads) if core.__version__.startswith("0.") else most_threads
        self.kernel = SimpleNamespace(attributes=SimpleNamespace(max_threads_per_block=most))

    def cache_config(self, *preferences: bool, **named: bool) -> None:
        """Only NVIDIA's cards divide one memory between the cache and shared arrays."""

    def set_shared_memory_carveout(self, carveout: int) -> None:
        """Likewise."""


@functools.lru_cache(16)
def _usage(cubin: bytes, symbol: str) -> dict[str, str]:
    """Return what the driver would read from the cubin."""
    from kernelfold.backends.nvidia.toolkit import utility

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = run_tool([utility("cuobjdump"), "--dump-resource-usage", file.name])
    done.check_returncode()
    common, *functions = re.split(r"Function (?=\S+:)", done.stdout)
    mine = next(function for function in functions if function.startswith(f"{symbol}:"))
    return dict(re.findall(r"([A-Z]+(?:\[\d\])?):(\d+)", common + mine))


def most_cooperative_blocks(
    frontend: Adapter, kinds: Types, of_stock: Callable[..., int], blockdim: Any, dynsmemsize: int = 0
) -> int:
    """Such a grid must fit our generic code too, to which folded code falls back."""
    most, state = of_stock(blockdim, dynsmemsize), session.current()
    if state.machine != "nvidia" or not state.settings.mode.has_build:
        return most
    with state.lock:
        policy = GenericPolicy(frontend, signatures.exactly(kinds), state.device.compiler, state)
        generic = policy.pipeline.generic(ANY_LAUNCH)
    return min(most, state.device.most_cooperative_blocks(generic, int(np.prod(blockdim)), dynsmemsize))
