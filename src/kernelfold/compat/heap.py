"""Numba's counters of the arrays that kernels allocate, which it would keep by kernels in CUDA C++.

Tests that check for leaks read them, as many of numba-cuda's own do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold.runtime import session


class _Counters:
    """The device always counts. These are its counts over the times in which they were enabled."""

    def __init__(self, nrt: Any) -> None:
        self._nrt = nrt
        self._is_enabled = bool(nrt.NRT_STATS)
        self._counts, self._seen = np.zeros(2, np.uint64), np.zeros(2, np.uint64)

    def _catch_up(self) -> None:
        now = np.array(session.current().device.allocations_in_kernels(), np.uint64)
        if self._is_enabled:
            self._counts += now - self._seen
        self._seen = now

    def memsys_enable_stats(self, stream: Any = None) -> None:
        self._catch_up()
        self._is_enabled = True

    def memsys_disable_stats(self, stream: Any = None) -> None:
        self._catch_up()
        self._is_enabled = False

    def memsys_stats_enabled(self, stream: Any = None) -> bool:
        return self._is_enabled

    def _copy_memsys_to_host(self, stream: Any = None) -> dict[str, np.uint64]:
        self._catch_up()
        # An array's data and its count of references are one allocation.
        return dict(zip(("alloc", "free", "mi_alloc", "mi_free"), [*self._counts] * 2, strict=True))

    def _get_single_stat(self, stat: str, stream: Any = None) -> np.uint64:
        return self._copy_memsys_to_host()[stat]

    def print_memsys(self, stream: Any = None) -> None:
        print(self._nrt.rtsys.get_allocation_stats())


def install(nrt: Any, settle: Callable[[], bool]) -> None:
    """`settle` chooses the machine, and says whether it is not NVIDIA's."""
    counters = _Counters(nrt)
    names = [name for name in vars(_Counters) if name in vars(nrt._Runtime) and not name.startswith("__")]

    def either(name: str, ours: Callable[..., Any]) -> Callable[..., Any]:
        numbas = getattr(nrt.rtsys, name)
        return lambda *arguments, **keywords: (ours if settle() else numbas)(*arguments, **keywords)

    answers = {name: getattr(counters, name) for name in names}
    answers |= dict.fromkeys(("ensure_allocated", "ensure_initialized"), lambda stream=None: None)
    vars(nrt.rtsys).update({name: either(name, ours) for name, ours in answers.items()})
