"""Running numba-cuda-mlir's compiler as far as LLVM's IR.

Its bridge to LLVM 7 serves every target. libNVVM reads that dialect for any card, and so does llvmlite.
"""

import inspect
from typing import Any, cast

from numba_cuda_mlir import mlir_compiler, mlir_optimization
from numba_cuda_mlir._mlir.passmanager import PassManager
from numba_cuda_mlir._whole_function_planners import _planner_registry, _RequireLaunchConfig
from numba_cuda_mlir.descriptor import mlir_target
from numba_cuda_mlir.lowering_utilities import context
from numba_cuda_mlir.numba_cuda.core.errors import ForceLiteralArg

from kernelfold.compiler.roles import KernelSpec, Target
from kernelfold.compiler.unit import KernelOptions
from kernelfold.errors import UnsupportedError
from kernelfold.frontends.common import linking
from kernelfold.frontends.common.compilation import under_way
from kernelfold.frontends.common.package import Lowered, Package, Source, Types
from kernelfold.frontends.numba_cuda_mlir.internals import (
    entry,
    lowering,
    marking,
    operations,
    spelling,
    temporaries,
)

_AS_THEY_ARE = ("debug", "lineinfo", "max_registers", "launch_bounds", "shared_memory_carveout")


def lower(package: Package, function: Source, spec: KernelSpec, kinds: Types, target: Target) -> Lowered:
    mlir_target.ensure_initialized()
    given = {**spec.options, lowering.IS_OURS: True}
    try:
        result = mlir_compiler.compile_mlir(
            function, package.types.void, _packed(package, function, kinds), given
        )
    except (ForceLiteralArg, _RequireLaunchConfig) as wish:
        what = "an argument's value" if isinstance(wish, ForceLiteralArg) else "its launch's sizes"
        raise UnsupportedError(
            f"{spec.name} needs {what} in order to compile, and so cannot be generic"
        ) from None
    metadata = result.metadata
    module = operations.with_definitions(spelling.as_a_unit(_llvm_ir(spec.name, metadata)))
    compilation = under_way()
    assert compilation
    if compilation.marked_for:
        module = marking.in_the_text(module)
    module, name = entry.as_entry(temporaries.freed_on_return(module), package, kinds, bool(given["debug"]))

    is_transformed = any(
        each.spec.options["experimental_ast_transforms"]
        for each in (compilation.kernel, *compilation.dispatchers)
        if each
    )
    is_lto = metadata["link_plan"].compile_new_inputs_as_ltoir
    options = {option: given[option] for option in _AS_THEY_ARE}
    options |= {"fastmath": bool(given["fastmath"]), "opt": given["opt_level"] > 0, "lto": is_lto}
    # A back end links the device's runtime by itself.
    files = [item for item in metadata["linked_external_link_items"] if "cudadevrt" not in str(item)]
    return Lowered(
        modules=[module],
        entry=name,
        links=linking.links(package, files, target, is_lto),
        options=cast(KernelOptions, options),
        exceptions=entry.EXCEPTIONS if given["debug"] else {},
        is_cooperative='@"cudaCGGetIntrinsicHandle"' in module or bool(metadata.get("use_cooperative")),
        captured=result.library.referenced_objects,
        # Transforms of the source, and planners, run any Python that they like.
        is_pure=not (is_transformed or _planner_registry.has_planners),
    )


def _packed(package: Package, function: Source, kinds: Types) -> Types:
    """Return the types with those of `*arguments` as one tuple."""
    code = function.__code__
    if not code.co_flags & inspect.CO_VARARGS:
        return kinds
    return *kinds[: code.co_argcount], package.types.StarArgTuple.from_types(kinds[code.co_argcount :])


def _llvm_ir(name: str, metadata: dict[str, Any]) -> str:
    module, options = metadata["mlir_module"], metadata["targetoptions"]
    with context.get_context():
        PassManager.parse(mlir_optimization.get_base_pipeline()).run(module.operation)
        if options["debug"]:
            mlir_optimization._emit_deferred_dbg_declares(module)
        mlir_optimization.run_pre_codegen_patterns(module)
        try:
            return mlir_optimization._call_llvm70_capi(module, options, gen_llvmir=True).decode()
        except RuntimeError as error:
            raise UnsupportedError(f"{name} has an operation that LLVM 7's dialect lacks: {error}") from None
