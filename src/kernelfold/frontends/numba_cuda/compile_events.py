"""Hearing of Numba's compilations for the host."""

import time
from collections.abc import Callable
from typing import Any

from kernelfold.frontends.common.compilation import under_way


def listen(dispatcher: Any, add: Callable[[float], None]) -> None:
    """Call `add` with the seconds of each outermost compilation that is no part of compiling a kernel.

    `dispatcher` is Numba's module of that name.
    """
    usual, depth = dispatcher.Dispatcher.compile, 0

    def compile(*arguments: Any) -> Any:
        nonlocal depth
        # Numba's own event would leave out the setting up of its contexts, and loading from its cache.
        with dispatcher.global_compiler_lock:
            depth, start = depth + 1, time.perf_counter()
            try:
                return usual(*arguments)
            finally:
                depth -= 1
                if not (depth or under_way()):
                    add(time.perf_counter() - start)

    dispatcher.Dispatcher.compile = compile
