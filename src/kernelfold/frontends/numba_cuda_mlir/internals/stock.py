"""The package's own code for a kernel: to compare with, and to answer what its dispatchers tell."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from cuda.core import ObjectCode
from numba_cuda_mlir.compiler import CodeLibrary

from kernelfold.frontends.common.package import Package, Types
from kernelfold.frontends.common.stock import StockLaunches, queued

_MORE_THAN_ANY_CARD_HAS = 1 << 30
#: In the order of a driver function's `attrs`.
_ATTRIBUTES = (
    "regs_per_thread", "shared_mem_per_block", "local_mem_per_thread", "const_mem_size",
    "max_threads_per_block",
)  # fmt: skip


def cubin(dispatcher: Any, kinds: Types) -> tuple[str, bytes]:
    metadata = dispatcher.compile(kinds).metadata
    return metadata["func_name"], bytes(metadata["cubin"])


class StockKernel(StockLaunches):
    def __init__(self, package: Package, dispatcher: Any, kinds: Types) -> None:
        self.symbol, self.cubin = cubin(dispatcher, kinds)
        super().__init__(package, dispatcher)
        # Its launcher, which is C++, shows nobody the copy that it loads. This one answers the queries.
        self._copy = ObjectCode.from_cubin(self.cubin).get_kernel(self.symbol)
        self.handle, self._is_loaded = int(self._copy.handle), False

    def _configure(self, *configuration: Any) -> Any:
        configured: Any = super()._configure(*configuration)
        configured._launcher = functools.partial(queued, configured._launcher)
        return configured

    def launch(self, configuration: tuple[Any, ...], arguments: tuple[Any, ...], queue: Any) -> None:
        if not self._is_loaded:
            # Loading must not be timed. The launcher loads the kernel, and only then refuses this launch.
            with contextlib.suppress(ValueError):
                self._configure((1,), (1,), 0, _MORE_THAN_ANY_CARD_HAS)(*map(self._as_numba, arguments))
            self._is_loaded = True
        super().launch(configuration, arguments, queue)


def answer_for_the_driver(function_of: Callable[[bytes, str], Any]) -> None:
    """`function_of` gives what stands for the driver's function in a cubin, or None if there is a driver."""

    def answering(usual: Callable[[Any], Any], answer: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def method(library: Any) -> Any:
            function = function_of(bytes(library._cubin), library._func_name)
            return answer(function) if function else usual(library)

        return method

    CodeLibrary.get_cufunc = answering(CodeLibrary.get_cufunc, lambda function: function)
    CodeLibrary.get_kernel_attributes = answering(
        CodeLibrary.get_kernel_attributes,
        lambda function: dict(zip(_ATTRIBUTES, function.attrs, strict=True)),
    )
