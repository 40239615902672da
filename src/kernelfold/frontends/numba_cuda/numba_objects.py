"""What Numba's own objects contribute to a kernel's key. This looks at them, and imports nothing of Numba."""

import sys
from typing import Any

from kernelfold.frontends.numba_cuda.libraries import is_library

_TYPING = ("numba.core.typing.templates", "numba.cuda.typing.templates", "numba.cuda.cudadecl")
_LOWERING = ("numba.core.imputils", "numba.cuda.core.imputils", "numba.cuda.cudaimpl")

#: For each of Numba's lists: how many entries have been examined, and the users' functions among them.
_examined: dict[tuple[str, str], tuple[int, list[Any]]] = {}


def describe(value: Any) -> object:
    """Return the parts of one of Numba's objects that decide the code which uses it."""
    if hasattr(value, "py_func"):
        declared = [] if getattr(value, "_can_compile", True) else list(map(str, value.signatures))
        return value.py_func, sorted(getattr(value, "targetoptions", {}).items()), declared
    if hasattr(value, "_defn"):
        return value._defn
    classes = {cls.__name__ for cls in type(value).__mro__}
    if {"Type", "Dispatcher"} <= classes:
        return value.dispatcher
    if "LinkableCode" in classes:
        return value.name, value.data
    if classes & {"Type", "Signature"}:
        return repr(value)
    return type(value).__name__, dict(getattr(value, "__dict__", {"": repr(value)}))


def extensions() -> list[Any]:
    """Return the functions that users have registered with `overload`, `lower` and the like."""
    found = []
    for name in (*_TYPING, *_LOWERING):
        module = sys.modules.get(name)
        registry = getattr(module, "builtin_registry", None) or getattr(module, "registry", None)
        for kind, entries in vars(registry).items() if registry else ():
            if isinstance(entries, list):
                count, theirs = _examined.get((name, kind), (0, []))
                functions = (_implementation(entry) for entry in entries[count:])
                theirs += [f for f in functions if f and not is_library(f.__globals__.get("__name__"))]
                _examined[name, kind] = (len(entries), theirs)
                found += theirs
    # Numba registers each overload in more lists as more of it is imported.
    return sorted(
        dict.fromkeys(found), key=lambda f: (f.__module__, f.__qualname__, f.__code__.co_firstlineno)
    )


def _implementation(entry: Any) -> Any:
    function = entry[0] if isinstance(entry, tuple) else getattr(entry, "_overload_func", None)
    return function if hasattr(function, "__globals__") else None
