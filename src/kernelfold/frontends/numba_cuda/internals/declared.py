"""Choosing among a kernel's declared signatures."""

from typing import Any

from numba.cuda import types
from numba.cuda.core import sigutils
from numba.cuda.descriptor import cuda_target

from kernelfold.compiler.roles import KernelSpec
from kernelfold.frontends.common.package import Types


def best_match(spec: KernelSpec, given: Types) -> Types:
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
