"""Making Numba compile for a target of our choosing, which need not be a GPU that is here."""

import contextlib
import functools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from cuda.bindings import nvvm
from cuda.pathfinder import DynamicLibNotFoundError
from numba.cuda import dispatcher as stock
from numba.cuda.core import callconv
from numba.cuda.target import CUDATargetContext

from kernelfold.compiler.roles import Target
from kernelfold.frontends.common.compilation import capability, patched, under_way

#: For each status: the class, arguments and place of the exception. Numba numbers each function's from 1,
#: and so mistakes a callee's.
raised: dict[int, tuple[Any, Any, Any]] = {}


def current_target() -> Target:
    """Return the target of the compilation that is under way. Stock Numba's is the current device."""
    if compilation := under_way():
        return compilation.target
    major, minor = stock.get_current_device().compute_capability
    return Target("nvidia", f"sm_{major}{minor}")


@contextlib.contextmanager
def aimed_at(target: Target) -> Iterator[None]:
    card = SimpleNamespace(compute_capability=capability(target))
    with (
        patched(stock, "get_current_device", lambda: card),
        patched(callconv._MinimalCallHelper, "_add_exception", _add_exception),
        patched(CUDATargetContext, "enable_boundscheck", property(_is_debugging)),
    ):
        yield


@functools.cache
def ir_version() -> tuple[int, ...]:
    """Numba's front end asks libNVVM for nothing else. Without it, give that of the oldest CUDA we take."""
    try:
        return nvvm.ir_version()
    except DynamicLibNotFoundError:
        return 2, 0, 3, 1


def _add_exception(helper: Any, kind: Any, arguments: Any, place: Any) -> int:
    status = len(raised) + callconv.FIRST_USEREXC
    helper.exceptions[status] = raised[status] = (kind, arguments, place)
    return status


def _is_debugging(context: Any) -> bool:
    return bool(context.enable_debuginfo and context.error_model.raise_on_fp_zero_division)
