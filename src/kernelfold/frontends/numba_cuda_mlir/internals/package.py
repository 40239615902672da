"""numba-cuda-mlir, as the code that both front ends share sees it."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, cast

from numba_cuda_mlir import descriptor
from numba_cuda_mlir.descriptor import MLIRDispatcher, mlir_target
from numba_cuda_mlir.lowering_utilities.type_conversions import to_numba_type

from kernelfold.compiler.markers import Purpose
from kernelfold.compiler.roles import ForeignKernel, KernelSpec, Target
from kernelfold.frontends.common.compilation import capability, patched, under_way
from kernelfold.frontends.common.package import Declaration, Lowered, Package, Source, Types
from kernelfold.frontends.numba_cuda_mlir.internals import compile, lowering, stock

#: These modules of the package launch kernels. The others call `cuda.jit` only to compile.
_LAUNCHING = ("devicearray", "transpose")
#: A function keeps its copy for the device under one of these names.
_DEVICE_COPIES = (
    "_numba_cuda_mlir_device_dispatcher",
    "_device_dispatcher",
    "_MLIRTypingContext__njit_mlir_dispatcher",
)


class _Recorder:
    """Takes a dispatcher's place in the stock `cuda.jit`, and only notes what it is asked to compile."""

    def __init__(self, py_func: Source, targetoptions: dict[str, Any]) -> None:
        self.py_func, self.options = py_func, targetoptions
        self.signatures: list[Types] = []
        self.compile = self.compile_device = self.signatures.append
        self.enable_caching = self.disable_compile = lambda: None

    def __call__(self) -> None:
        """A dispatcher has to be callable."""


class NumbaCudaMlir(Package):
    Dispatcher, types_alignment = MLIRDispatcher, True

    def replace_jit(self, jit: Callable[..., Any]) -> None:
        @functools.wraps(jit)
        def either(*arguments: Any, **options: Any) -> Any:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not caller.startswith("numba_cuda_mlir.") or caller.endswith(_LAUNCHING):
                return jit(*arguments, **options)
            if arguments and hasattr(arguments[0], "_frontend"):
                # As `compile_ptx` does with one of its own dispatchers.
                spec = arguments[0]._spec
                return self.new_dispatcher(spec.function, {**spec.options, **options})
            return self.stock_jit(*arguments, **options)

        self.cuda.jit = either

    def declare(self, signature: Any, /, *positional: Any, **options: Any) -> Callable[[Source], Declaration]:
        with self.compiler_lock, patched(descriptor, "MLIRDispatcher", _Recorder):
            decorate = self.stock_jit(signature, *positional, **options)

        def declaration(function: Source) -> Declaration:
            noted = decorate(function)
            return Declaration(dict(noted.options), noted.signatures, bool(noted.signatures))

        return declaration

    def new_dispatcher(self, function: Source, options: Mapping[str, Any]) -> Any:
        return MLIRDispatcher(function, {**options, lowering.IS_OURS: True} if under_way() else dict(options))

    def compile_callee(self, dispatcher: Any, arguments: Types, result: Any) -> None:
        mlir_target.ensure_initialized()
        dispatcher._compile_as_device_callee(arguments)

    def resolve(self, spec: KernelSpec, given: Types) -> Types:
        """An array keeps its own layout, which this package does not hold to a declared one."""
        wanted = _best_match(spec, given) if spec.declared else self._annotated(spec.function, given)
        return tuple(
            kind.copy(layout=own.layout) if self._are_alike(kind, own) else kind
            for kind, own in zip(wanted, given, strict=True)
        )

    def _are_alike(self, kind: Any, own: Any) -> bool:
        return type(kind) is type(own) is self.types.Array

    def _annotated(self, function: Source, given: Types) -> Types:
        kinds = list(given)
        for at, parameter in enumerate(inspect.signature(function).parameters.values()):
            if parameter.annotation is not parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
                with contextlib.suppress(TypeError, NotImplementedError):
                    is_type = isinstance(parameter.annotation, self.types.Type)
                    kinds[at] = parameter.annotation if is_type else to_numba_type(parameter.annotation)
        if MLIRDispatcher._rate_overload(kinds, given) is None:
            raise TypeError(f"No matching definition for argument type(s) {given}")
        return tuple(kinds)

    @contextlib.contextmanager
    def targeting(self, target: Target, marked_for: Purpose | None) -> Iterator[None]:
        card = SimpleNamespace(device=SimpleNamespace(compute_capability=capability(target)))
        usual = self.devices.get_context

        def get_context(*arguments: Any) -> Any:
            """Other threads still need the real one."""
            return (
                card if sys._getframe(1).f_code.co_name == "get_gpu_compute_capability" else usual(*arguments)
            )

        with patched(self.devices, "get_context", get_context):
            yield

    def lower(self, function: Source, spec: KernelSpec, kinds: Types, target: Target) -> Lowered:
        return compile.lower(self, function, spec, kinds, target)

    def forget(self, holder: Any) -> None:
        if hasattr(holder, "_impl_cache"):
            holder._impl_cache.clear()
        elif hasattr(holder, "py_func"):
            for name in _DEVICE_COPIES:
                vars(holder).pop(name, None)
            if isinstance(holder, MLIRDispatcher) and holder._can_compile:
                holder.overloads.clear()

    def stock_cubin(self, dispatcher: Any, kinds: Types, target: Target) -> tuple[str, bytes]:
        return stock.cubin(dispatcher, kinds)

    def stock_kernel(self, dispatcher: Any, kinds: Types) -> ForeignKernel:
        return stock.StockKernel(self, dispatcher, kinds)


def _best_match(spec: KernelSpec, given: Types) -> Types:
    """Choose as its launcher does: the first that takes the arguments as they are, or else the nearest."""
    declared = [kinds for kinds in cast(list[Types], spec.declared) if len(kinds) == len(given)]
    if given in declared:
        return given
    for kinds in declared:
        if all(map(MLIRDispatcher._can_reuse_overload, kinds, given)):
            return kinds
    best, _ = MLIRDispatcher._resolve_overload(MLIRDispatcher, given, candidate_sig_args=declared)
    if not best:
        raise TypeError(f"No matching definition for argument type(s) {given}")
    if len(best) > 1:
        raise TypeError(f"Ambiguous overloading for {spec.name} {given}: {' or '.join(map(str, best))}")
    return best[0]


PACKAGE = NumbaCudaMlir("numba_cuda_mlir.cuda", "numba_cuda_mlir.numba_cuda")
lowering.install()
