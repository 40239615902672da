"""Telling the user's code from that of the libraries."""

import os
import sys
import types

#: The version of these is part of every key, so that a name says all about their members.
_LIBRARIES = {"kernelfold", "numba", "numba_cuda", "numba_cuda_mlir", "llvmlite", "numpy", "ml_dtypes"}
_LIBRARIES |= sys.stdlib_module_names


def is_library(module: str | None) -> bool:
    if module and module.startswith("kernelfold."):
        return True
    parts = (module or "").split(".")
    if parts[0] not in _LIBRARIES or "tests" in parts:
        return False
    # A user's file may have the name of a standard module.
    file = getattr(sys.modules.get(parts[0]), "__file__", None)
    return (
        parts[0] not in sys.stdlib_module_names or not file or file.startswith(os.path.dirname(os.__file__))
    )


def is_users(function: types.FunctionType) -> bool:
    return not is_library(function.__globals__.get("__name__"))


def is_installed(function: types.FunctionType) -> bool:
    return any(folder in function.__code__.co_filename for folder in ("/site-packages/", "/dist-packages/"))


def users_frame() -> tuple[types.FrameType, int]:
    """Return the innermost frame outside the libraries, and its `stacklevel` as seen from the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and is_library(frame.f_globals.get("__name__")):
        frame, level = frame.f_back, level + 1
    return frame, level


def names_of(function: types.FunctionType) -> list[str]:
    """Return the names by which a user may mean a function: its own, and then ever longer dotted ones."""
    scope = function.__globals__
    module = scope.get("__name__", "")
    if module in ("__main__", "__mp_main__"):
        file = os.path.splitext(os.path.basename(scope.get("__file__", "__main__")))[0]
        module = getattr(scope.get("__spec__"), "name", file)
    outer = [name for name in function.__qualname__.split(".")[:-1] if name != "<locals>"]
    paths = [*module.split("."), function.__name__], [*module.split("."), *outer, function.__name__]
    names = (".".join(path[-length:]) for path in paths for length in range(1, len(path) + 1))
    return list(dict.fromkeys([*names, f"{scope.get('__name__')}.{function.__name__}"]))
