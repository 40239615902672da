"""`kf.jit`: the runtime's kernels with numba-cuda as their front end.

A built program needs no more of compat.
"""

import functools
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from kernelfold.errors import UsageError
from kernelfold.frontends.common.adapter import Adapter, NumbaCallable
from kernelfold.frontends.numba_cuda.adapter import NumbaFrontend
from kernelfold.protocol.remap import Remap
from kernelfold.runtime import session
from kernelfold.runtime.kernel import Kernel, describe
from kernelfold.text import nearest

if TYPE_CHECKING:
    from kernelfold.compat.introspection import Introspection

#: Among them is the way to a cooperative grid's size.
_INTROSPECTION = (
    "overloads", "signatures", "nopython_signatures", "inspect_types", "inspect_llvm", "inspect_asm",
    "inspect_lto_ptx", "inspect_sass", "inspect_sass_cfg", "get_regs_per_thread", "get_const_mem_size",
    "get_shared_mem_per_block", "get_max_threads_per_block", "get_local_mem_per_thread",
)  # fmt: skip
_OPTIONS = (
    "device", "fastmath", "debug", "lineinfo", "opt", "inline", "forceinline", "link", "cache", "lto",
    "max_registers", "launch_bounds", "shared_memory_carveout", "extensions", "boundscheck", "nopython",
)  # fmt: skip


def jit(
    signature: Any = None,
    /,
    *,
    specialize: str | Iterable[str] = (),
    remap: str | None = None,
    **options: Any,
) -> Any:
    """Make a kernel, or with `device=True` a device function. Takes the arguments of `numba.cuda.jit`.

    `specialize` names the arguments whose values `jit` mode folds into the code: numbers, tuples of them,
    and arrays, of which the shape and strides are folded. The launch's sizes are too, unless it has "-sizes".
    `remap` is the order and block in which that mode runs the threads, such as "yx:64x2".
    """
    for name in options:
        if name not in _OPTIONS:
            meant = nearest(name, [*_OPTIONS, "specialize", "remap"], likeness=0)
            raise UsageError(f"kf.jit has no option {name!r}; did you mean {meant!r}?")
    try:
        wanted = None if remap is None else Remap.parse(str(remap))
    except ValueError as error:
        raise UsageError(f"kf.jit: remap={remap!r} is not valid: {error}") from None

    def define(declared: Sequence[object], function: FunctionType) -> NumbaKernel:
        kernel = NumbaKernel(function, declared, specialize, options)
        # The command line's choice has been applied by now, and stands.
        if wanted and not kernel._spec.remap:
            kernel._remap(wanted)
        return kernel

    if isinstance(signature, FunctionType):
        return define([], signature)
    declared = signature if isinstance(signature, list) else [] if signature is None else [signature]
    return functools.partial(define, declared)


class NumbaKernel(NumbaCallable, Kernel):
    _FRONTEND: type[Adapter] = NumbaFrontend
    _frontend: Adapter
    #: Whether `numba.cuda.jit` made it, so that it says nothing itself of what to fold.
    _is_numbas = False

    def __init__(
        self,
        function: FunctionType,
        declared: Sequence[object],
        specialize: str | Iterable[str],
        options: dict[str, Any],
    ) -> None:
        frontend = self._FRONTEND(describe(function, declared, specialize, options), session.note)
        NumbaCallable.__init__(self, frontend)
        Kernel.__init__(self, frontend)

    def __getattr__(self, name: str) -> Any:
        if name not in _INTROSPECTION:
            raise AttributeError(f"a kernel has no attribute {name!r}")
        return getattr(self._introspection, name)

    @functools.cached_property
    def _introspection(self) -> "Introspection":
        package = self._frontend.package
        from kernelfold.compat import driver, introspection

        driver.install_on_first_use(package)
        return introspection.Introspection(self, self._frontend)
