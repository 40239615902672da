"""The arguments that Numba's kernels take besides those that ours do, and Numba's manners with the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold.compat import driver, numba_arrays
from kernelfold.compat.advisories import advise
from kernelfold.compiler.roles import Transfer
from kernelfold.errors import UnsupportedError
from kernelfold.frontends.common.adapter import Adapter
from kernelfold.runtime import arrays, borrowing, session
from kernelfold.runtime.copies import ArgumentPlace
from kernelfold.runtime.passing import Passing


def extended(kernel: Any, value: Any, stream: Any, afterwards: list[Callable[[], object]]) -> Any:
    """Return the argument as the kernel's `extensions` prepare it."""
    kind = given = kernel._frontend.package.typeof(value)
    for extension in reversed(kernel._spec.options["extensions"]):
        kind, value = extension.prepare_args(kind, value, stream=stream, retr=afterwards)
    if kind != given:
        raise UnsupportedError(f"{kernel.__name__}: a kernel cannot take an argument of the type {given}")
    return value


class NumbaPassing(Passing):
    def __init__(self, frontend: Adapter, stream: Any) -> None:
        super().__init__(frontend, stream)
        self._package = frontend.package

    def _argument(self, value: Any, place: ArgumentPlace) -> Any:
        if not isinstance(value, self._package.devicearray.DeviceNDArrayBase) or isinstance(
            value, np.ndarray
        ):
            return Passing._argument(self, value, place)
        ours, borrowed = numba_arrays.as_ours(value)
        if borrowed:
            self._borrowed(borrowed, place)
        else:
            numba_arrays.admit(value, ours)
        return ours

    def _borrowed(self, borrowed: borrowing.Borrowed, place: ArgumentPlace) -> arrays.DeviceArray:
        if not self._package.config.CUDA_ARRAY_INTERFACE_SYNC:
            borrowed = borrowed._replace(stream=None)
        elif borrowed.stream and session.current().machine != "nvidia":
            # The stream may be one of Numba's, which this device does not know by that handle.
            self._package.api.external_stream(borrowed.stream).synchronize()
            borrowed = borrowed._replace(stream=0, is_next_stream_unknown=True)
        return Passing._borrowed(self, borrowed, place)

    def _copied(self, value: Any, transfer: Transfer, place: ArgumentPlace) -> arrays.DeviceArray:
        host, stream = np.asarray(value), self._stream
        if isinstance(value, self._package.devicearray.DeviceNDArrayBase):
            # Mapped or managed. Where kernels cannot reach the host's memory, it is copied like any other.
            if not driver.installed or session.current().device.host_memory:
                return self._in_place(value, place)
        elif transfer != "Out":
            message = "Host array used in CUDA kernel will incur copy overhead to/from device."
            advise(self._package, "CUDA_WARN_ON_IMPLICIT_COPY", message)
        source = value if isinstance(value, np.void) else np.zeros_like(host) if transfer == "Out" else host
        array = arrays.copy_for_launch(source, stream, [])
        if host.flags.writeable and transfer != "In":
            self.afterwards.append(lambda: array._copy_back(host, stream, place))
        return array

    def _in_place(self, value: Any, place: ArgumentPlace) -> arrays.DeviceArray:
        for observer in session.current().copy_observers:
            observer.shared(borrowing.Borrowed(np.asarray(value), is_on_host=True), place)
        return arrays.DeviceArray(np.asarray(value), value)
