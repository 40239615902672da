"""From the types of a launch's arguments to Numba's types, and from those to how each is passed."""

from typing import Any

import numpy as np
from numba.cuda import types
from numba.cuda.core import sigutils
from numba.cuda.descriptor import cuda_target
from numba.cuda.np import numpy_support
from numba.cuda.typing.typeof import typeof as typeof

from kernelfold.compiler.abi import Parameter
from kernelfold.compiler.roles import KernelSpec, Signature
from kernelfold.errors import UnsupportedError


def numba_types(spec: KernelSpec, signature: Signature) -> tuple[Any, ...]:
    """Return the types to compile for: the arguments' own, or the declared ones that suit them best."""
    given = tuple(map(_numba_type, signature))
    if not spec.declared:
        return given
    declared = []
    for text in spec.declared:
        arguments, result = sigutils.normalize_signature(text)
        if result not in (None, types.void):
            raise TypeError("CUDA kernel must have void return type.")
        declared.append(types.void(*arguments))
    offered = [
        _offered(kind, [candidate.args[at] for candidate in declared if at < len(candidate.args)])
        for at, kind in enumerate(given)
    ]
    context = cuda_target.typing_context
    context.refresh()
    best = context.resolve_overload(
        spec.function, declared, tuple(offered), {}, allow_ambiguous=len(declared) == 1
    )
    if best is None:
        raise TypeError(
            f"No matching definition for argument type(s) {', '.join(map(str, given))}: "
            f"{spec.name} takes {' or '.join(str(candidate.args) for candidate in declared)}"
        )
    return tuple(best.args)


def _offered(kind: Any, wanted: list[Any]) -> Any:
    """Numba launches a kernel of one signature unchecked. Allow only what is the same in memory."""
    if isinstance(kind, types.Integer):
        # An address is given as an integer.
        return next((member for member in wanted if isinstance(member, types.CPointer)), kind)
    if not isinstance(kind, types.Array):
        return kind
    if len(wanted) == 1 and isinstance(wanted[0], types.Array):
        sizes = [_integer_bits(member.dtype) for member in (kind, wanted[0])]
        if sizes[0] and sizes[0] == sizes[1]:
            kind = kind.copy(dtype=wanted[0].dtype)
    return kind.copy(readonly=False)


def _integer_bits(kind: Any) -> int | None:
    return 8 if kind == types.boolean else kind.bitwidth if isinstance(kind, types.Integer) else None


def exactly(argument_types: tuple[Any, ...]) -> Signature:
    """Return the signature of a launch whose arguments have these types of Numba's."""
    return tuple(("numba", kind) for kind in argument_types)


def _numba_type(kind: tuple[Any, ...]) -> Any:
    match kind:
        case ("scalar" | "record", dtype):
            return _element_type(dtype)
        case ("array", dtype, dimensions, layout):
            return types.Array(_element_type(dtype), dimensions, layout)
        case ("array", dtype, dimensions, layout, "readonly"):
            return types.Array(_element_type(dtype), dimensions, layout, readonly=True)
        case ("tuple", cls, *members):
            return types.BaseTuple.from_types(list(map(_numba_type, members)), cls)
        case ("enum", cls):
            return typeof(next(iter(cls)))
        case ("function", kernel):
            return kernel._numba_type_
        case ("numba", known):
            return known
    return types.none


def _element_type(dtype: Any) -> Any:
    return types.bfloat16 if dtype.name == "bfloat16" else numpy_support.from_dtype(dtype)


def parameter(kind: Any) -> Parameter:
    if kind == types.bfloat16:
        return Parameter("scalar", "bfloat16")
    if isinstance(kind, types.Boolean | types.Integer | types.Float | types.Complex):
        return Parameter("scalar", numpy_support.as_dtype(kind).name)
    if isinstance(kind, types.NPDatetime | types.NPTimedelta):
        return Parameter("scalar", "time")
    if isinstance(kind, types.Array):
        return Parameter("array", ndim=kind.ndim)
    if isinstance(kind, types.Record):
        return Parameter("record")
    if isinstance(kind, types.CPointer):
        return Parameter("pointer")
    if isinstance(kind, types.BaseTuple):
        return Parameter("tuple", members=tuple(map(parameter, kind)))
    if isinstance(kind, types.EnumMember):
        return Parameter("enum", members=(parameter(kind.dtype),))
    if isinstance(kind, types.NoneType | types.Dispatcher):
        return Parameter("nothing")
    raise UnsupportedError(f"a kernel cannot take an argument of the type {kind}")


def as_constant(value: Any, kind: Any) -> Any:
    """Return the value as a global of exactly this type."""
    if isinstance(kind, types.BaseTuple):
        members = [as_constant(*pair) for pair in zip(value, kind, strict=True)]
        return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
    if isinstance(kind, types.Boolean | types.Integer | types.Float | types.Complex):
        return np.array(value).astype(numpy_support.as_dtype(kind))[()]
    return value
