"""Making the lowering to MLIR say which statement it is at, and test every index.

An access that is out of bounds goes to the sink: for that statement, its array has the sink's address and no
strides. So the package's own code for each kind of access needs no change.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba_cuda_mlir
import numpy as np
from numba_cuda_mlir import cuda
from numba_cuda_mlir._mlir import ir
from numba_cuda_mlir._mlir.dialects import arith, builtin, llvm, memref, scf
from numba_cuda_mlir.array_storage import ArrayStorageLayout
from numba_cuda_mlir.lowering_utilities import (
    convert,
    index_of,
    memref_data_pointer,
    memref_descriptor_type,
)
from numba_cuda_mlir.numba_cuda import types
from numba_cuda_mlir.numba_cuda.typing.typeof import typeof

from kernelfold.compiler.ir import reader
from kernelfold.compiler.ir.reader import Line
from kernelfold.compiler.markers import MAKES_ADDRESSES, Site
from kernelfold.frontends.common import sites, statements
from kernelfold.frontends.common.compilation import patched
from kernelfold.frontends.common.numba_objects import is_a
from kernelfold.frontends.numba_cuda_mlir.internals import entry
from kernelfold.frontends.numba_cuda_mlir.internals.operations import call, long

_PACKAGE = os.path.dirname(numba_cuda_mlir.__file__)
_CACHE_HINTS = [
    getattr(cuda, name) for name in ("ldca", "ldcg", "ldcs", "ldlu", "ldcv", "stcg", "stcs", "stwb", "stwt")
]
_Predicate = arith.CmpIPredicate


class _Index(NamedTuple):
    axis: int
    #: As the source gives it, and after a negative index has been wrapped.
    given: Any
    wrapped: Any
    extent: Any


@contextlib.contextmanager
def around(lower: Any, statement: Any) -> Iterator[None]:
    """What a library's function does counts as done by the line that calls it."""
    is_own = not statement.loc.filename.startswith(_PACKAGE)
    place = Site(statement.loc.filename, statement.loc.line)
    with contextlib.ExitStack() as changes:
        if is_own:
            for site in sites.sites_of(lower, statement):
                _mark(lower, site)
            if sites.makes_addresses(lower, statement):
                call(lower, MAKES_ADDRESSES)
            if sites.is_for_counts() and is_a(statement, "Assign") and statements.widens(lower, statement):
                changes.enter_context(
                    patched(lower, "store_var", functools.partial(_widen, lower, lower.store_var))
                )
        if is_a(statement, "StaticRaise"):
            if is_own:
                _mark(lower, place)
            call(
                lower,
                "kf_raise",
                long(
                    sites.number_of_exception(
                        getattr(statement.exc_class, "__name__", None), statement.exc_args
                    )
                ),
            )
            changes.enter_context(patched(lower, "set_error_code", lambda code: None))
        if isinstance(sites.callee_of(lower, statement), np.ufunc) and not sites.is_for_counts():
            _test_shapes(lower, statement.value.args)
        if access := _access(lower, statement):
            safe, load = _checked(lower, *access), lower.load_var
            changes.enter_context(
                patched(
                    lower,
                    "load_var",
                    lambda each: safe if getattr(each, "name", "") == access[0].name else load(each),
                )
            )
        yield
    _declare_array(lower, statement, place if is_own else None)


def in_the_text(module: str) -> str:
    """Put markers in place of the package's own reports of errors, and of the grid's barrier."""

    def raising(failure: Line) -> list[str]:
        _, name, arguments, _ = entry.EXCEPTIONS.get(failure.values[2], entry.EXCEPTIONS["4"])
        return [f'call void @"kf_raise"(i64 {sites.number_of_exception(name, arguments)})']

    declaration = 'declare void @"kf_raise"(i64 %"v0")'
    module = reader.rewrite(module, raising, entry.FAILURE).replace(declaration, "")
    return "\n".join([module.replace('@"cudaCGSynchronize"', '@"kf_grid_sync"'), declaration, ""])


def _mark(lower: Any, site: Site) -> None:
    number = sites.number_of(site)
    marker = call(lower, "kf_at_site", long(number))
    # MLIR would merge two blocks that differ only in a constant, such as two branches with a barrier each.
    marker.attributes["kf.site"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)


def _widen(lower: Any, store: Callable[[Any, Any], None], variable: Any, value: Any) -> None:
    if lower.typeof(variable.name) == types.float64:
        double = ir.F64Type.get()
        value = (
            convert(value, double)
            if isinstance(value, ir.Value | ir.OpView)
            else arith.constant(double, float(value))
        )
        value = call(lower, "kf_widen.float64", value, result=double)
    store(variable, value)


def _access(lower: Any, statement: Any) -> tuple[Any, Any, bool] | None:
    """Return the variable of the array that it indexes, the index, and whether a negative one wraps round."""
    value: Any = getattr(statement, "value", None)
    found: Any = None
    if is_a(statement, "SetItem", "StaticSetItem"):
        found = statement.target, getattr(statement, "index_var", None) or statement.index, True
    elif is_a(statement, "Assign") and getattr(value, "op", "") in ("getitem", "static_getitem"):
        found = value.value, (value.op == "static_getitem" and value.index_var) or value.index, True
    elif is_a(statement, "Assign") and (callee := sites.callee_of(lower, statement)) and len(value.args) > 1:
        is_atomic = callee in vars(cuda.atomic).values()
        if is_atomic or callee in _CACHE_HINTS:
            found = value.args[0], 0 if callee is cuda.atomic.compare_and_swap else value.args[1], False
    is_memref = found and type(lower.typeof(found[0].name)) is types.Array
    return (
        found
        if is_memref and isinstance(getattr(lower.load_var(found[0]), "type", None), ir.MemRefType)
        else None
    )


def _checked(lower: Any, variable: Any, index: Any, wraps: bool) -> Any:
    """Test the index, and return the array or the sink. A slice is cut to its axis, and so needs no test."""
    array = lower.load_var(variable)
    kind, value = (
        (lower.typeof(index.name), lower.load_var(index)) if is_a(index, "Var") else (typeof(index), index)
    )
    parts = list(zip(kind, value, strict=True)) if isinstance(kind, types.BaseTuple) else [(kind, value)]
    taking_axes = sum(isinstance(each, types.Integer | types.SliceType) for each, _ in parts)
    indices, axis = [], 0
    for each, part in parts:
        if isinstance(each, types.Integer):
            given, extent = long(part, each.signed), long(memref.dim(array, index_of(axis)))
            from_end = arith.select(
                arith.cmpi(_Predicate.slt, given, long(0)), arith.addi(given, extent), given
            )
            indices.append(_Index(axis, given, from_end if wraps and each.signed else given, extent))
        if each is types.ellipsis:
            axis += array.type.rank - taking_axes
        else:
            axis += isinstance(each, types.Integer | types.SliceType)
    return _or_the_sink(lower, _test(lower, indices, array.type.rank), array, variable) if indices else array


def _test(lower: Any, indices: list[_Index], ndim: int) -> Any:
    """Log the indices if any is out of bounds, and return whether all are inside."""
    is_inside = functools.reduce(
        arith.andi, (arith.cmpi(_Predicate.ult, each.wrapped, each.extent) for each in indices)
    )
    if sites.is_for_counts():
        return is_inside
    with ir.InsertionPoint(scf.IfOp(arith.xori(is_inside, _bit(True))).then_block):
        for each in indices:
            call(lower, "kf_outside", each.given, each.extent, long(each.axis), _bit(each is indices[-1]))
        scf.yield_([])
    if len(indices) == ndim <= sites.MOST_AXES:
        head, bits = sites.packing(ndim)
        most = long((1 << bits) - 1)
        limited = (
            arith.select(arith.cmpi(_Predicate.ult, each.wrapped, most), each.wrapped, most)
            for each in indices
        )
        shifted = (arith.shli(part, long(axis * bits)) for axis, part in enumerate(limited))
        call(lower, "kf_at_index", functools.reduce(arith.ori, shifted, long(head)))
    return is_inside


def _test_shapes(lower: Any, operands: list[Any]) -> None:
    """A ufunc fills all of its last array. The others must be as long, or broadcast."""
    *inputs, output = [
        lower.load_var(each) for each in operands if type(lower.typeof(each.name)) is types.Array
    ] or [None]
    for array in inputs:
        for axis in range(-min(array.type.rank, output.type.rank), 0):
            extent, needed = (
                long(memref.dim(each, index_of(each.type.rank + axis))) for each in (array, output)
            )
            is_short = arith.andi(
                arith.cmpi(_Predicate.slt, extent, needed), arith.cmpi(_Predicate.ne, extent, long(1))
            )
            with ir.InsertionPoint(scf.IfOp(is_short).then_block):
                call(lower, "kf_outside", extent, extent, long(array.type.rank + axis), _bit(True))
                scf.yield_([])


def _bit(value: bool) -> Any:
    return arith.constant(ir.IntegerType.get_signless(1), int(value))


def _or_the_sink(lower: Any, is_inside: Any, array: Any, variable: Any) -> Any:
    layout, rank = ArrayStorageLayout(lower.typeof(variable.name)), array.type.rank
    _, _, *geometry = memref.extract_strided_metadata(array)
    pointer = memref_data_pointer(array, unit_bytes=layout.unit_bytes)
    pointer = llvm.select(is_inside, pointer, call(lower, "kf_sink", result=pointer.type))
    fields: dict[tuple[int, ...], Any] = {(0,): pointer, (1,): pointer, (2,): long(0)}
    for axis in range(rank):
        fields[3, axis] = long(geometry[axis])
        fields[4, axis] = arith.select(is_inside, long(geometry[rank + axis]), long(0))
    descriptor = llvm.UndefOp(memref_descriptor_type(rank)).result
    for position, field in fields.items():
        descriptor = llvm.insertvalue(descriptor, field, list(position))
    return builtin.unrealized_conversion_cast([layout.memref_type()], [descriptor])


def _declare_array(lower: Any, statement: Any, place: Site | None) -> None:
    callee = sites.callee_of(lower, statement) if is_a(statement, "Assign") else None
    if callee not in (cuda.local.array, cuda.shared.array):
        return
    array, layout = lower.load_var(statement.target), ArrayStorageLayout(lower.typeof(statement.target.name))
    extents = [memref.dim(array, index_of(axis)) for axis in range(array.type.rank)]
    if callee is cuda.local.array:
        size = functools.reduce(arith.muli, map(long, extents), long(layout.itemsize))
        call(lower, "kf_declare", memref_data_pointer(array, unit_bytes=layout.unit_bytes), size)
    elif place and sites.is_for_counts():
        given = lower.typeof((statement.value.args or [dict(statement.value.kws)["shape"]])[0].name)
        shape = [
            getattr(each, "literal_value", 0)
            for each in (given if isinstance(given, types.BaseTuple) else [given])
        ]
        _mark(lower, place._replace(shape=tuple(shape)))
