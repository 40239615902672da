"""numba-cuda, as the code that both front ends share sees it."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

import numba
import numba.cuda
from numba.cuda import codegen, types
from numba.cuda.cudadrv.nvvm import NVVM
from numba.cuda.descriptor import cuda_target
from numba.cuda.dispatcher import CUDADispatcher, _Kernel
from numba.cuda.memory_management import nrt
from numba.cuda.typing.typeof import typeof_impl

from kernelfold.compiler.markers import Purpose
from kernelfold.compiler.roles import ForeignKernel, KernelSpec, Target
from kernelfold.frontends.common.compilation import capability, patched
from kernelfold.frontends.common.function import CudaModule
from kernelfold.frontends.common.linking import folder_of
from kernelfold.frontends.common.package import Declaration, Lowered, Package, Source, Types
from kernelfold.frontends.numba_cuda.internals import async_lowering, compile, declared, targeting

_OPTIONS_IN_ORDER = ("device", "inline", "forceinline", "link", "debug", "opt", "lineinfo", "cache")
#: An `njit` function keeps its copy for the device under this name.
_DEVICE_COPY = "_CUDATypingContext__dispatcher"

for _registry in (typeof_impl, numba.extending.typeof_impl):
    _registry.register(CudaModule)(lambda module, context: types.Module(numba.cuda))
NVVM.get_ir_version = staticmethod(targeting.ir_version)


class NumbaCuda(Package):
    Dispatcher, nrt = CUDADispatcher, nrt

    def declare(self, signature: Any, /, *positional: Any, **options: Any) -> Callable[[Source], Declaration]:
        options |= zip(_OPTIONS_IN_ORDER, positional, strict=False)
        # Without a function, Numba's only checks the options.
        self.stock_jit(None, **options)
        for name, default in (("debug", self.config.CUDA_DEBUGINFO_DEFAULT), ("opt", self.config.OPT != 0)):
            if options.get(name) is None:
                options[name] = default
        is_list = isinstance(signature, list)
        signatures = signature if is_list else [] if signature is None else [signature]
        return lambda function: Declaration(options, signatures, bool(signatures) and not is_list)

    def new_dispatcher(self, function: Source, options: Mapping[str, Any]) -> Any:
        async_lowering.register()
        with warnings.catch_warnings():
            # Numba warns that its debugger needs opt=False, which matters only to its debugger.
            warnings.simplefilter("ignore")
            kept = {name: value for name, value in options.items() if name not in ("boundscheck", "nopython")}
            return self.stock_jit(function, **{**kept, "cache": False})

    def compile_callee(self, dispatcher: Any, arguments: Types, result: Any) -> None:
        dispatcher.compile_device(arguments, result)

    def resolve(self, spec: KernelSpec, given: Types) -> Types:
        return declared.best_match(spec, given) if spec.declared else given

    def targeting(self, target: Target, marked_for: Purpose | None) -> AbstractContextManager[object]:
        if marked_for:
            from kernelfold.frontends.numba_cuda.internals import marking

            marking.install()
        return targeting.aimed_at(target)

    def lower(self, function: Source, spec: KernelSpec, kinds: Types, target: Target) -> Lowered:
        options = self.new_dispatcher(spec.function, spec.options).targetoptions
        return compile.lower(self, function, options, kinds, target)

    def forget(self, holder: Any) -> None:
        if hasattr(holder, "_impl_cache"):
            holder._impl_cache.clear()
        elif hasattr(holder, "_defn"):
            cuda_target.typing_context.refresh()
            for template in cuda_target.typing_context.resolve_value_type(holder).templates:
                template._impl_cache.clear()
        elif hasattr(holder, "compile_device") and holder._can_compile:
            holder.overloads.clear()
        elif hasattr(holder, "py_func"):
            vars(holder).pop(_DEVICE_COPY, None)
        if not hasattr(holder, "py_func"):
            # What an extension compiled with `compile_internal` is kept by its code alone.
            compiled, own = cuda_target.target_context.cached_internal_func, str(folder_of(self))
            for key in [key for key in compiled if not key[0].co_filename.startswith(own)]:
                del compiled[key]

    def stock_cubin(self, dispatcher: Any, kinds: Types, target: Target) -> tuple[str, bytes]:
        context = SimpleNamespace(device=SimpleNamespace(compute_capability=capability(target)))
        with patched(codegen.devices, "get_context", lambda: context):
            kernel = _Kernel(dispatcher.py_func, kinds, **dispatcher.targetoptions)
            return kernel.entry_name, bytes(kernel.library.get_cubin().code)

    def stock_kernel(self, dispatcher: Any, kinds: Types) -> ForeignKernel:
        from kernelfold.frontends.numba_cuda.internals.stock import StockKernel

        return StockKernel(self, dispatcher, kinds)


PACKAGE = NumbaCuda("numba.cuda", "numba.cuda")
