"""Making Numba's lowering say which statement it is at, and test every index.

Only here are the names of arrays, the lines of the source and the single indices still known.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir as llvm_ir
from numba.cuda import cgutils, cudaimpl, lowering, nvvmutils, types
from numba.cuda.core import callconv
from numba.cuda.cudadrv import nvvm
from numba.cuda.np import arrayobj

from kernelfold.compiler.markers import COPIES_ASYNCHRONOUSLY, MAKES_ADDRESSES, Site
from kernelfold.frontends.common import sites, statements
from kernelfold.frontends.common.compilation import patched
from kernelfold.frontends.numba_cuda.async_copy import async_copy
from kernelfold.user_code import is_users

_LONG, _BIT, _BYTES = llvm_ir.IntType(64), llvm_ir.IntType(1), llvm_ir.IntType(8).as_pointer()
_stock_item_pointer = cgutils.get_item_pointer2


#: A stack of the statements being lowered. None stands for a library's.
_lowering: list[Site | None] = [None]
#: For each of those, whether its function gets markers.
_is_marking = [False]


class _Index(NamedTuple):
    axis: int
    #: As the source gives it, and after a negative index has been wrapped.
    given: Any
    wrapped: Any
    extent: Any


@functools.cache
def install() -> None:
    lowering.Lower.lower_inst = functools.partialmethod(_lower_statement, lowering.Lower.lower_inst)
    for owner, name, ours in (
        (lowering.Lower, "lower_assign", _lower_assignment),
        (arrayobj, "basic_indexing", _index_array),
        (cgutils, "get_item_pointer2", _point_at_item),
        (arrayobj, "make_array_flat_cls", _flat_class),
        (callconv.CUDACallConv, "return_user_exc", _raise),
        (cudaimpl, "_generic_array", _declare_array),
        (nvvmutils, "declare_cudaCGSynchronize", _declare_grid_sync),
    ):
        setattr(owner, name, _while_marking(ours, getattr(owner, name)))


def _while_marking(ours: Callable[..., Any], usual: Callable[..., Any]) -> Callable[..., Any]:
    def either(*arguments: Any, **keywords: Any) -> Any:
        return ours(usual, *arguments, **keywords) if _is_marking[-1] else usual(*arguments, **keywords)

    return either


def _call(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    kind = llvm_ir.FunctionType(result or llvm_ir.VoidType(), [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _lower_statement(lower: Any, usual: Callable[..., None], statement: Any) -> None:
    """What a library's function does counts as done by the line that calls it."""
    function = lower.func_ir.func_id.func
    _is_marking.append(sites.gets_markers(function))
    is_own = _is_marking[-1] and is_users(function)
    _lowering.append(Site(statement.loc.filename, statement.loc.line) if is_own else None)
    try:
        if is_own:
            _declare_limits(lower, statement)
            for site in sites.sites_of(lower, statement):
                _mark(lower.builder, site)
        usual(lower, statement)
    finally:
        del _lowering[-1], _is_marking[-1]


def _is_for_counts() -> bool:
    return sites.is_for_counts() and _lowering[-1] is not None


def _lower_assignment(usual: Callable[..., Any], lower: Any, kind: Any, statement: Any) -> Any:
    value = usual(lower, kind, statement)
    if _is_for_counts() and statements.widens(lower, statement):
        return _call(lower.builder, f"kf_widen.{kind}", value, result=value.type)
    return value


def _mark(builder: Any, site: Site) -> None:
    _call(builder, "kf_at_site", _LONG(sites.number_of(site)))


def _raise(
    usual: Callable[..., None],
    convention: Any,
    builder: Any,
    exc: Any,
    exc_args: Any = None,
    *rest: Any,
    **more: Any,
) -> None:
    """A failing `assert` comes this way, and so does an index past a tuple's end."""
    if site := _lowering[-1]:
        _mark(builder, site)
    _call(builder, "kf_raise", _LONG(sites.number_of_exception(getattr(exc, "__name__", None), exc_args)))
    usual(convention, builder, exc, exc_args, *rest, **more)


def _declare_limits(lower: Any, statement: Any) -> None:
    limits = {
        COPIES_ASYNCHRONOUSLY: sites.callee_of(lower, statement) is async_copy,
        MAKES_ADDRESSES: sites.makes_addresses(lower, statement),
    }
    for name in filter(limits.get, limits):
        cgutils.get_or_insert_function(lower.module, llvm_ir.FunctionType(_BIT, []), name)


def _index_array(
    usual: Callable[..., Any],
    context: Any,
    builder: Any,
    kind: Any,
    array: Any,
    index_types: Any,
    values: Any,
    boundscheck: bool | None = None,
) -> Any:
    """A slice is cut to its axis, and so only whole numbers can be out of bounds."""
    extents, indices, axis = cgutils.unpack_tuple(builder, array.shape, kind.ndim), [], 0
    taking_axes = sum(isinstance(each, types.Integer | types.SliceType) for each in index_types)
    for index_type, value in zip(index_types, values, strict=True):
        if isinstance(index_type, types.Integer):
            given = context.cast(builder, value, index_type, types.intp if index_type.signed else types.uintp)
            wrapped = arrayobj.fix_integer_index(context, builder, index_type, value, extents[axis])
            indices.append(_Index(axis, given, wrapped, extents[axis]))
        if index_type is types.ellipsis:
            axis += kind.ndim - taking_axes
        else:
            axis += isinstance(index_type, types.Integer | types.SliceType)
    is_inside = _test(builder, indices, kind.ndim)
    with patched(cgutils, "get_item_pointer2", _stock_item_pointer):
        pointer, *geometry = usual(context, builder, kind, array, index_types, values, boundscheck)
    return _or_the_sink(builder, is_inside, pointer), *geometry


def _point_at_item(
    usual: Callable[..., Any],
    context: Any,
    builder: Any,
    data: Any,
    shape: Any,
    strides: Any,
    layout: str,
    inds: Any,
    wraparound: bool = False,
    boundscheck: bool = False,
) -> Any:
    """Atomic operations, ufuncs and Numba's own loops over arrays come this way."""
    indices = []
    for axis, (value, extent) in enumerate(zip(inds, shape, strict=False)):
        wraps = builder.icmp_signed("<", value, value.type(0)) if wraparound else _BIT(0)
        indices.append(_Index(axis, value, builder.select(wraps, builder.add(value, extent), value), extent))
    is_inside = _test(builder, indices, len(shape))
    pointer = usual(context, builder, data, shape, strides, layout, inds, wraparound, boundscheck)
    return _or_the_sink(builder, is_inside, pointer)


def _flat_class(usual: Callable[..., Any], kind: Any) -> type:
    def inside(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> tuple[Any, ...]:
        """Numba does not wrap a negative index of `.flat` round."""
        wide = builder.sext(index, _LONG)
        is_inside = _test(builder, [_Index(0, wide, wide, array.nitems)], 1)
        safe = context.make_array(array_type)(context, builder, array._getvalue())
        safe.data = _or_the_sink(builder, is_inside, array.data)
        return context, builder, array_type, safe, builder.select(is_inside, index, index.type(0))

    class Checked(usual(kind)):  # type: ignore[misc]
        def getitem(self, *place: Any) -> Any:
            return super().getitem(*inside(*place))

        def setitem(self, *place_and_value: Any) -> None:
            super().setitem(*inside(*place_and_value[:-1]), place_and_value[-1])

    return Checked


def _test(builder: Any, indices: list[_Index], ndim: int) -> Any:
    """Log the indices if any is out of bounds, and return whether all are inside."""
    tests = (builder.icmp_unsigned("<", index.wrapped, index.extent) for index in indices)
    is_inside = functools.reduce(builder.and_, tests, _BIT(1))
    if _is_for_counts():
        return is_inside
    with cgutils.if_unlikely(builder, builder.not_(is_inside)):
        for index in indices:
            _call(
                builder,
                "kf_outside",
                index.given,
                index.extent,
                _LONG(index.axis),
                _BIT(index is indices[-1]),
            )
    if 0 < len(indices) == ndim <= sites.MOST_AXES:
        head, bits = sites.packing(ndim)
        packed, most = _LONG(head), _LONG((1 << bits) - 1)
        for index in indices:
            limited = builder.select(builder.icmp_unsigned("<", index.wrapped, most), index.wrapped, most)
            packed = builder.or_(packed, builder.shl(limited, _LONG(index.axis * bits)))
        _call(builder, "kf_at_index", packed)
    return is_inside


def _or_the_sink(builder: Any, is_inside: Any, pointer: Any) -> Any:
    return builder.select(
        is_inside, pointer, builder.bitcast(_call(builder, "kf_sink", result=_BYTES), pointer.type)
    )


def _declare_array(usual: Callable[..., Any], context: Any, builder: Any, **keywords: Any) -> Any:
    value = usual(context, builder, **keywords)
    if keywords["addrspace"] == nvvm.ADDRSPACE_SHARED and _is_for_counts() and (site := _lowering[-1]):
        _mark(builder, site._replace(shape=tuple(keywords["shape"])))
    if keywords["addrspace"] == nvvm.ADDRSPACE_LOCAL:
        kind = types.Array(keywords["dtype"], len(keywords["shape"]), "C")
        array = context.make_array(kind)(context, builder, value)
        _call(
            builder,
            "kf_declare",
            builder.bitcast(array.data, _BYTES),
            builder.mul(array.nitems, array.itemsize),
        )
    return value


def _declare_grid_sync(usual: Callable[..., Any], module: Any) -> Any:
    return cgutils.get_or_insert_function(module, usual(module).function_type, "kf_grid_sync")
