"""Getting a report out of worker processes, which run no exit handlers and are often killed when idle."""

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import Any


def is_started_by_multiprocessing() -> bool:
    process = sys.modules.get("multiprocessing.process")
    # While it imports the main module, a spawned process does not yet know its parent.
    return bool(process and (process.parent_process() or hasattr(process.current_process(), "_inheriting")))


def call_before_exit(report: Callable[[], None]) -> None:
    _call_before(os, "_exit", report)


def call_before_sending(report: Callable[[], None]) -> None:
    """Pools, executors and queues send a job's result by a connection. Then the worker may be killed."""
    if module := sys.modules.get("multiprocessing.connection"):
        _call_before(module.Connection, "_send_bytes", report)


def call_before_any_end(report: Callable[[], None]) -> None:
    """This serves the main process and its workers alike."""
    atexit.register(report)
    call_before_exit(report)
    call_before_sending(report)


@functools.cache
def _call_before(owner: Any, name: str, report: Callable[[], None]) -> None:
    """The cache keeps a function from being wrapped twice."""
    usual = getattr(owner, name)

    @functools.wraps(usual)
    def wrapper(*arguments: Any) -> Any:
        try:
            report()
        except OSError as error:
            print(f"kernelfold: cannot write the report: {error.strerror}", file=sys.stderr)
        return usual(*arguments)

    setattr(owner, name, wrapper)
