"""From the types of a launch's arguments to Numba's types, and from those to how each is passed."""

from typing import Any

import numpy as np

from kernelfold.compiler.abi import Parameter
from kernelfold.compiler.roles import Signature
from kernelfold.errors import UnsupportedError
from kernelfold.frontends.common.function import JitFunction
from kernelfold.frontends.common.package import Package, Types


def numba_types(function: JitFunction, signature: Signature) -> Types:
    """Return the types to compile for: the arguments' own, or the declared ones that suit them best."""
    package = function.package
    return package.resolve(function.spec, tuple(_numba_type(package, kind) for kind in signature))


def exactly(argument_types: Types) -> Signature:
    """Return the signature of a launch whose arguments have these types of Numba's."""
    return tuple(("numba", kind) for kind in argument_types)


def _numba_type(package: Package, kind: tuple[Any, ...]) -> Any:
    types = package.types
    match kind:
        case ("scalar" | "record", dtype):
            return _element_type(package, dtype)
        case ("array", dtype, dimensions, layout, *marks):
            is_aligned = "unaligned" not in marks or not package.types_alignment
            element = _element_type(package, dtype)
            return types.Array(element, dimensions, layout, readonly="readonly" in marks, aligned=is_aligned)
        case ("tuple", cls, *members):
            return types.BaseTuple.from_types([_numba_type(package, member) for member in members], cls)
        case ("enum", cls):
            return package.typeof(next(iter(cls)))
        case ("function", kernel):
            return kernel._numba_type_
        case ("numba", known):
            return known
    return types.none


def _element_type(package: Package, dtype: Any) -> Any:
    return package.types.bfloat16 if dtype.name == "bfloat16" else package.numpy_support.from_dtype(dtype)


def parameter(package: Package, kind: Any) -> Parameter:
    types = package.types
    if kind == types.bfloat16:
        return Parameter("scalar", "bfloat16")
    if isinstance(kind, types.Boolean | types.Integer | types.Float | types.Complex):
        return Parameter("scalar", package.numpy_support.as_dtype(kind).name)
    if isinstance(kind, types.NPDatetime | types.NPTimedelta):
        return Parameter("scalar", "time")
    if isinstance(kind, types.Array):
        return Parameter("array", ndim=kind.ndim)
    if isinstance(kind, types.Record):
        return Parameter("record")
    if isinstance(kind, types.CPointer):
        return Parameter("pointer")
    if isinstance(kind, types.BaseTuple):
        return Parameter("tuple", members=tuple(parameter(package, member) for member in kind))
    if isinstance(kind, types.EnumMember):
        return Parameter("enum", members=(parameter(package, kind.dtype),))
    if isinstance(kind, types.NoneType | types.Dispatcher):
        return Parameter("nothing")
    raise UnsupportedError(f"a kernel cannot take an argument of the type {kind}")


def as_constant(package: Package, value: Any, kind: Any) -> Any:
    """Return the value as a global of exactly this type."""
    types = package.types
    if isinstance(kind, types.BaseTuple):
        members = [as_constant(package, *pair) for pair in zip(value, kind, strict=True)]
        return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
    if isinstance(kind, types.Boolean | types.Integer | types.Float | types.Complex):
        return np.array(value).astype(package.numpy_support.as_dtype(kind))[()]
    return value
