"""Seeing the time that Numba's own host code takes for copying and compiling."""

import functools
from collections.abc import Callable
from typing import Any

from kernelfold.backends.base import Direction
from kernelfold.compat import driver, packages
from kernelfold.frontends.common.package import Package
from kernelfold.frontends.numba_cuda import compile_events
from kernelfold.imports import after_import
from kernelfold.runtime import session

_COPIES: dict[str, Direction] = {
    "host_to_device": "to_device",
    "device_to_host": "to_host",
    "device_to_device": "on_device",
}


@functools.cache
def install() -> None:
    after_import("numba.core.dispatcher", lambda module: compile_events.listen(module, _add_host_compiling))
    packages.for_each(_time_copies)


def _time_copies(package: Package) -> None:
    for name, direction in _COPIES.items():
        setattr(package.driver, name, functools.partial(_copy, getattr(package.driver, name), direction))


def open_account() -> None:
    """A program that launches nothing has a profile too."""
    from kernelfold.runtime.hooks.profiling import ledger_of

    ledger_of(session.current())


def _add_host_compiling(seconds: float) -> None:
    state = session.current()
    if state.timeline and state.timeline.is_in_host_code:
        state.timeline.add("compiling", seconds)
        state.report.host_compile_seconds += seconds


def _copy(
    usual: Callable[..., None], direction: Direction, dst: Any, src: Any, size: int, stream: Any = 0
) -> None:
    session.current().timed_copy(usual, direction, size, driver.stream_for(stream))(dst, src, size, stream)
