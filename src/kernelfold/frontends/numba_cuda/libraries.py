"""Telling the user's code from that of the libraries."""

import os
import sys
import types

#: The version of these is part of every key, so that a name says all about their members.
_LIBRARIES = {"kernelfold", "numba", "numba_cuda", "llvmlite", "numpy", "ml_dtypes", *sys.stdlib_module_names}


def is_library(module: str | None) -> bool:
    parts = (module or "").split(".")
    if parts[0] not in _LIBRARIES or "tests" in parts:
        return False
    # A user's file may have the name of a standard module.
    file = getattr(sys.modules.get(parts[0]), "__file__", None)
    return (
        parts[0] not in sys.stdlib_module_names or not file or file.startswith(os.path.dirname(os.__file__))
    )


def users_frame() -> tuple[types.FrameType, int]:
    """Return the innermost frame outside the libraries, and its `stacklevel` as seen from the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and is_library(frame.f_globals.get("__name__")):
        frame, level = frame.f_back, level + 1
    return frame, level
