"""From any library's stream to the driver's handle."""

from typing import Any

from kernelfold.errors import LaunchError

#: In `__cuda_array_interface__` and in both drivers, the default stream goes by this number too.
_LEGACY_STREAM = 1


def stream_handle(stream: Any) -> int:
    """Return the handle of a stream of ours, Numba's, CuPy's or PyTorch's. A handle stays as it is."""
    if type(stream) is int:
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for name in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, name):
            return int(getattr(stream, name) or 0)
    if stream is None:
        return 0
    raise LaunchError(f"{stream!r} is not a stream; pass 0, or make one with kf.stream()")


def canonical(stream: Any) -> int:
    """Return its handle, with 0 for the default stream."""
    handle = stream_handle(stream)
    return 0 if handle == _LEGACY_STREAM else handle
