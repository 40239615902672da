"""Hooks into the lowering of Numba's IR to MLIR. They leave the package's own compilations as they are."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from numba_cuda_mlir.mlir_lowering import MLIRLower

from kernelfold.frontends.common import sites
from kernelfold.frontends.common.adapter import NumbaCallable
from kernelfold.frontends.common.compilation import under_way
from kernelfold.frontends.numba_cuda_mlir.internals import marking, operations

#: The option of the functions that are compiled for a unit, and that no other compilation will reuse.
IS_OURS = "kernelfold"


def install() -> None:
    for name, ours in (("lower_inst", _lower_statement), ("lower_call_expr_assign", _lower_call)):
        setattr(MLIRLower, name, functools.partialmethod(ours, getattr(MLIRLower, name)))
    MLIRLower.typeof = MLIRLower.get_numba_type
    operations.install()


def _lower_statement(lower: Any, usual: Callable[..., None], statement: Any) -> None:
    compilation, is_ours = under_way(), IS_OURS in lower.targetoptions
    is_marked = (
        compilation and compilation.marked_for and (is_ours or sites.gets_markers(lower.func_ir.func_id.func))
    )
    with (
        operations.in_force(lower if compilation and is_ours else None),
        marking.around(lower, statement) if is_marked else contextlib.nullcontext(),
    ):
        usual(lower, statement)


def _lower_call(
    lower: Any, usual: Callable[..., None], target: Any, callee: Any, *rest: Any, **more: Any
) -> None:
    """The package knows a callee by its value, which is ours, and not by its type."""
    if isinstance(lower.load_var(callee), NumbaCallable) and hasattr(
        kind := lower.typeof(callee.name), "dispatcher"
    ):
        lower.user_defined_functions[callee.name] = kind.dispatcher
    usual(lower, target, callee, *rest, **more)
