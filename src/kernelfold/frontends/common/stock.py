"""Kernels that a stock package compiles and launches, for the modes `stock` and `numba` on NVIDIA."""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from kernelfold.frontends.common.package import Package

_thread = threading.local()
_views: "weakref.WeakKeyDictionary[object, dict[Package, Any]]" = weakref.WeakKeyDictionary()


class StockLaunches:
    """The part of a `ForeignKernel` that launches it. Its call of the driver must go through `queued`."""

    def __init__(self, package: Package, dispatcher: Any) -> None:
        # What `dispatcher.specialize` does, which would find the types anew from values.
        dispatcher.disable_compile()
        dispatcher._specialized = True
        self.name: str = dispatcher.__name__
        self._package, self._dispatcher = package, dispatcher
        self._configured = functools.lru_cache(128)(self._configure)

    def _configure(self, grid: Any, block: Any, stream: int, shared_bytes: int) -> Callable[..., None]:
        with warnings.catch_warnings():
            # The other modes do not warn of a small grid.
            warnings.simplefilter("ignore", self._package.PerformanceWarning)
            known = stream and self._package.api.external_stream(stream)
            return self._dispatcher[grid, block, known, shared_bytes]

    def launch(self, configuration: tuple[Any, ...], arguments: tuple[Any, ...], queue: Any) -> None:
        _thread.queue = queue
        try:
            self._configured(*configuration)(*map(self._as_numba, arguments))
        finally:
            _thread.queue = None

    def _as_numba(self, value: Any) -> Any:
        """Each of our arrays becomes one of the package's once, as if the program had allocated it there."""
        if isinstance(value, tuple):
            return tuple(map(self._as_numba, value))
        if not hasattr(value, "_address"):
            return value
        package, views = self._package, _views.setdefault(value, {})
        if package not in views:
            address = package.driver.binding.CUdeviceptr(value._address)
            memory = package.driver.MemoryPointer(package.api.current_context(), address, value.nbytes)
            views[package] = package.devicearray.DeviceNDArray(
                value.shape, value.strides, value.dtype, gpu_data=memory
            )
        return views[package]


def queued(launch: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    queue = getattr(_thread, "queue", None)
    call = functools.partial(launch, *arguments, **keywords)
    if queue:
        queue(call)
    else:
        call()
