"""What Numba's dispatchers tell about their compiled code.

The answers are stock Numba's, compiled when they are asked for. Without an NVIDIA GPU they are for sm_90.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from numba.cuda import dispatcher as stock
from numba.cuda import types
from numba.cuda.core import sigutils

from kernelfold.compat.resources import DriverFunction, most_cooperative_blocks
from kernelfold.frontends.common import signatures
from kernelfold.frontends.common.adapter import Adapter
from kernelfold.runtime import session
from kernelfold.runtime.kernel import Kernel


class Compiled:
    """An entry of `overloads`."""

    def __init__(self, frontend: Adapter, argument_types: tuple[Any, ...], result: Any) -> None:
        self._frontend, self.argument_types, self._result = frontend, argument_types, result

    def afresh(self) -> "Compiled":
        return Compiled(self._frontend, self.argument_types, self._result)

    @property
    def signature(self) -> Any:
        """A declared one takes no compiling: `vectorize` asks for it in every run."""
        result = self._result if self._frontend.spec.options.get("device") else types.void
        return result(*self.argument_types) if result else self._stock.signature

    @functools.cached_property
    def _stock(self) -> Any:
        from kernelfold.backends.nvidia import toolkit

        spec = self._frontend.spec
        dispatcher = self._frontend.package.new_dispatcher(spec.function, spec.options)
        if spec.options.get("device"):
            return self._frontend.dispatcher().compile_device(self.argument_types, self._result)
        # Numba's own error would not say what to do about a missing library.
        toolkit.load()
        kernel = stock._Kernel(spec.function, self.argument_types, **dispatcher.targetoptions)
        if session.current().machine != "nvidia":
            kernel.library.get_cufunc = functools.cache(
                lambda: DriverFunction(
                    bytes(kernel.library.get_cubin().code), kernel.entry_name, spec.most_threads
                )
            )
        return kernel

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        stock = self._stock.max_cooperative_grid_blocks
        return most_cooperative_blocks(self._frontend, self.argument_types, stock, blockdim, dynsmemsize)

    def __getattr__(self, name: str) -> Any:
        if name == "_stock" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._stock, name)


def _resource(name: str) -> Callable[..., Any]:
    def get(self: Any, signature: Any = None) -> Any:
        if signature is not None:
            return getattr(self.overloads[signature.args], name)
        found = {kinds: getattr(compiled, name) for kinds, compiled in self.overloads.items()}
        return next(iter(found.values())) if getattr(self._kernel, "specialized", False) else found

    return get


class Introspection:
    """The part of Numba's dispatcher to which a kernel forwards."""

    def __init__(self, kernel: Kernel, frontend: Adapter) -> None:
        self._kernel, self._frontend = kernel, frontend
        declared = (sigutils.normalize_signature(declared) for declared in frontend.spec.declared)
        self.compiled = {tuple(kinds): Compiled(frontend, tuple(kinds), result) for kinds, result in declared}

    def forget(self) -> None:
        self.compiled |= {kinds: each.afresh() for kinds, each in self.compiled.items()}

    def of(self, kinds: tuple[Any, ...]) -> Compiled:
        return self.compiled.setdefault(kinds, Compiled(self._frontend, kinds, None))

    @property
    def targetoptions(self) -> Mapping[str, Any]:
        return self._frontend.spec.options

    @property
    def overloads(self) -> dict[tuple[Any, ...], Compiled]:
        launched = [signatures.numba_types(self._frontend, each) for each in list(self._kernel._overloads)]
        called = [
            kinds for dispatcher in self._frontend.dispatchers.values() for kinds in dispatcher.overloads
        ]
        for kinds in (*launched, *called):
            self.of(kinds)
        return self.compiled

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        return list(self.overloads)

    @property
    def nopython_signatures(self) -> list[Any]:
        return [compiled.signature for compiled in self.overloads.values()]

    def inspect_types(self, file: Any = None) -> None:
        for compiled in self.overloads.values():
            compiled.inspect_types(file=file or sys.stdout)

    # These read only `overloads` and `targetoptions`.
    inspect_llvm = stock.CUDADispatcher.inspect_llvm
    inspect_asm = stock.CUDADispatcher.inspect_asm
    inspect_lto_ptx = stock.CUDADispatcher.inspect_lto_ptx
    inspect_sass = stock.CUDADispatcher.inspect_sass
    inspect_sass_cfg = stock.CUDADispatcher.inspect_sass_cfg

    get_regs_per_thread = _resource("regs_per_thread")
    get_const_mem_size = _resource("const_mem_size")
    get_shared_mem_per_block = _resource("shared_mem_per_block")
    get_max_threads_per_block = _resource("max_threads_per_block")
    get_local_mem_per_thread = _resource("local_mem_per_thread")
