"""Bringing a launch's arguments to the device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold.compiler.roles import Frontend, Transfer
from kernelfold.runtime import arrays, borrowing, session
from kernelfold.runtime.argument_types import PLAIN, Arguments
from kernelfold.runtime.copies import ArgumentPlace


class Passing:
    """Serves one launch. A front end's interface may add the kinds of value that it has besides."""

    def __init__(self, frontend: Frontend, stream: Any) -> None:
        self._frontend, self._stream = frontend, stream
        #: These copy host arrays back, and hand other libraries' arrays back.
        self.afterwards: list[Callable[[], object]] = []

    def arguments(self, values: Arguments, *place: Any) -> Arguments:
        """`place` is that of the values as a whole: their kernel, or the tuple that holds them."""
        return tuple(
            [
                value if type(value) in PLAIN else self._argument(value, (*place, at))
                for at, value in enumerate(values)
            ]
        )

    def _argument(self, value: Any, place: ArgumentPlace) -> Any:
        if isinstance(value, arrays.DeviceArray):
            return value
        if isinstance(value, tuple):
            members = self.arguments(value, *place)
            return type(value)(*members) if hasattr(value, "_fields") else members
        if borrowing.is_offered(value):
            return self._borrowed(borrowing.borrow(value), place)
        inner, transfer = self._frontend.unwrap(value)
        if isinstance(inner, np.ndarray | np.void):
            return self._copied(inner, transfer, place)
        return value if inner is value else self._argument(inner, place)

    def _borrowed(self, borrowed: borrowing.Borrowed, place: ArgumentPlace) -> arrays.DeviceArray:
        for observer in session.current().copy_observers:
            observer.shared(borrowed, place)
        return arrays.from_borrowed(borrowed, self._stream, self.afterwards)

    def _copied(self, value: Any, transfer: Transfer, place: ArgumentPlace) -> arrays.DeviceArray:
        return arrays.copy_for_launch(value, self._stream, [] if transfer == "In" else self.afterwards)
