"""Kernels that stock Numba compiles and launches, for the modes `stock` and `numba` on NVIDIA."""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numba.cuda
from numba.cuda import dispatcher as stock
from numba.cuda.core.errors import NumbaPerformanceWarning
from numba.cuda.cudadrv import devicearray, driver

_thread = threading.local()
_views: "weakref.WeakKeyDictionary[object, Any]" = weakref.WeakKeyDictionary()


class StockKernel:
    """A `numba.cuda.jit` kernel, compiled and loaded in the current context. It is a `ForeignKernel`."""

    def __init__(self, dispatcher: Any, argument_types: tuple[Any, ...]) -> None:
        kernel = dispatcher.compile(argument_types)
        # What `dispatcher.specialize` does, which would find the types anew from values.
        dispatcher.disable_compile()
        dispatcher._specialized = True
        function = kernel.library.get_cufunc()
        self.name: str = dispatcher.__name__
        self.handle = int(function.handle)
        self.symbol: str = function.name
        self.cubin = bytes(kernel.library.get_cubin().code)
        self._dispatcher = dispatcher
        self._configured = functools.lru_cache(128)(self._configure)
        _intercept_launches()

    def _configure(self, grid: Any, block: Any, stream: int, shared_bytes: int) -> Callable[..., None]:
        with warnings.catch_warnings():
            # The other modes do not warn of a small grid.
            warnings.simplefilter("ignore", NumbaPerformanceWarning)
            return self._dispatcher[grid, block, stream and numba.cuda.external_stream(stream), shared_bytes]

    def launch(self, configuration: tuple[Any, ...], arguments: tuple[Any, ...], queue: Any) -> None:
        _thread.queue = queue
        try:
            self._configured(*configuration)(*map(_as_numba, arguments))
        finally:
            _thread.queue = None


@functools.cache
def _intercept_launches() -> None:
    usual = stock.launch

    def launch(*arguments: Any) -> None:
        queue = getattr(_thread, "queue", None)
        return queue(functools.partial(usual, *arguments)) if queue else usual(*arguments)

    stock.launch = launch


def _as_numba(value: Any) -> Any:
    """Each of our arrays becomes one of Numba's once, as if the program had allocated it there."""
    if isinstance(value, tuple):
        return tuple(map(_as_numba, value))
    if not hasattr(value, "_address"):
        return value
    view = _views.get(value)
    if view is None:
        address = driver.binding.CUdeviceptr(value._address)
        memory = driver.MemoryPointer(numba.cuda.current_context(), address, value.nbytes)
        view = devicearray.DeviceNDArray(value.shape, value.strides, value.dtype, gpu_data=memory)
        _views[value] = view
    return view
