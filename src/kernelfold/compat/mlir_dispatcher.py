"""Where the kernels of numba-cuda-mlir's `cuda.jit` have other manners than those of Numba's."""

import functools
from collections.abc import Callable
from typing import Any

from kernelfold.backends.base import Launch
from kernelfold.compat.dispatcher import Dispatcher
from kernelfold.compat.resources import DriverFunction, most_cooperative_blocks
from kernelfold.compiler.abi import MOST_THREADS
from kernelfold.errors import UnsupportedError
from kernelfold.frontends.common import signatures
from kernelfold.frontends.numba_cuda_mlir.adapter import MlirFrontend
from kernelfold.frontends.numba_cuda_mlir.internals.stock import answer_for_the_driver
from kernelfold.runtime import session
from kernelfold.runtime.argument_types import Arguments


def install() -> None:
    answer_for_the_driver(
        lambda cubin, symbol: (
            session.current().machine != "nvidia" and DriverFunction(cubin, symbol, MOST_THREADS)
        )
    )


class MlirDispatcher(Dispatcher):
    _FRONTEND = MlirFrontend
    #: Whether the package launches it by itself.
    _is_stock = False

    def __getattr__(self, name: str) -> Any:
        """The stock dispatcher answers, once it has compiled what has been declared or launched."""
        if name.startswith("__") or name in ("_frontend", "_stock") or not hasattr(self._stock, name):
            raise AttributeError(f"a kernel has no attribute {name!r}")
        stock, is_device = self._stock, self._spec.options["device"]
        launched = [signatures.numba_types(self._frontend, each) for each in list(self._overloads)]
        for kinds in self._spec.declared or launched:
            (stock.compile_device if is_device else stock.compile)(kinds)
        for callee in self._frontend.dispatchers.values():
            for kinds in callee.overloads.keys() - stock.overloads.keys():
                stock.compile_device(kinds)
        for kinds, compiled in stock.overloads.items():
            if "max_cooperative_grid_blocks" not in vars(compiled):
                given = self._frontend, kinds, compiled.max_cooperative_grid_blocks
                compiled.max_cooperative_grid_blocks = functools.partial(most_cooperative_blocks, *given)
        stock._specialized = self.specialized
        return getattr(stock, name)

    @functools.cached_property
    def _stock(self) -> Any:
        return self._frontend.package.new_dispatcher(self._spec.function, self._spec.options)

    def _forget_answers(self) -> None:
        vars(self).pop("_stock", None)

    def compile(self, *arguments: Any, **keywords: Any) -> Any:
        return self._stock.compile(*arguments, **keywords)

    def compile_device(self, *arguments: Any, **keywords: Any) -> Any:
        return self._stock.compile_device(*arguments, **keywords)

    def _launcher(self, configuration: Any) -> Callable[..., None]:
        is_whole = isinstance(configuration, tuple) and len(configuration) == 5
        return self.configure(*configuration) if is_whole else super()._launcher(configuration)

    def configure(
        self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int | None = 0, cluster: Any = None
    ) -> Callable[..., None]:
        if cluster is not None:
            self._leave_to_stock(
                UnsupportedError(
                    f"{self.__name__} is launched in clusters of blocks, which kernelfold cannot do"
                )
            )
            return self._stock.configure(griddim, blockdim, stream, sharedmem, cluster)
        return super().configure(griddim, blockdim, stream or 0, sharedmem or 0)

    def _convert_and_launch(self, launch: Launch, given: Arguments) -> None:
        if not self._is_stock:
            try:
                return super()._convert_and_launch(launch, given)
            except UnsupportedError as reason:
                self._leave_to_stock(reason)
        return self._stock[launch.grid, launch.block, launch.stream, launch.shared_bytes](*given)

    def _leave_to_stock(self, reason: UnsupportedError) -> None:
        """A run that is measured refuses, since it would leave the kernel's time out."""
        state = session.current()
        if state.machine != "nvidia" or state.settings.report or state.timeline:
            raise reason
        if not self._is_stock:
            self._is_stock = True
            session.note(f"{reason}; it runs as numba-cuda-mlir's own code, with nothing folded")
