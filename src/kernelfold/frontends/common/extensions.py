"""What users have registered with Numba: `overload` and its kin, `register_jitable` and `lower`.

A kernel reaches these without naming them. This reads the registries, and imports nothing of Numba.
"""

import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from kernelfold.frontends.common.bytecode import closure_values
from kernelfold.user_code import is_installed, is_users

_REGISTRIES = (
    "numba.core.typing.templates",
    "numba.cuda.typing.templates",
    "numba.cuda.cudadecl",
    "numba.core.imputils",
    "numba.cuda.core.imputils",
    "numba.cuda.cudaimpl",
    "numba_cuda_mlir.numba_cuda.typing.templates",
    "numba_cuda_mlir.numba_cuda.core.imputils",
    "numba_cuda_mlir.extending",
)
_REGISTRY_NAMES = ("builtin_registry", "registry", "typing_registry", "lowering_registry")
#: An overload's template keeps the decorator's options under these names.
_OPTIONS = ("_jit_options", "_strict", "prefer_literal", "metadata")


class Extension(NamedTuple):
    #: The user's function that it gives a meaning, or the name of the attribute, or None if any kernel may
    #: depend on it, as on an overload of an operator.
    trigger: object
    #: The user's code.
    function: Any
    #: Whether the compiler calls that function. Of `register_jitable`'s, it only compiles it.
    is_run: bool
    #: All else that the registration says, such as its options and the types that it is for.
    details: object
    #: The class in which Numba keeps what it has compiled of an overload.
    template: Any = None


#: For each of Numba's lists, how many entries were examined, and the users' among them.
_examined: dict[tuple[str, str], tuple[int, list[Extension]]] = {}


def registered() -> list[Extension]:
    """Return the extensions in the order of their registration, which decides between rivals."""
    found = []
    for name in _REGISTRIES:
        module = vars(sys.modules[name]) if name in sys.modules else {}
        lists = (
            (f"{each}.{kind}", entries)
            for each in _REGISTRY_NAMES
            if each in module
            for kind, entries in getattr(module[each], "__dict__", {}).items()
        )
        for kind, entries in lists:
            if isinstance(entries, list) and not kind.endswith(".globals"):
                count, theirs = _examined.get((name, kind), (0, []))
                theirs = theirs + [each for entry in entries[count:] for each in _extensions(entry)]
                _examined[name, kind] = (len(entries), theirs)
                found += theirs
    return found


def _extensions(entry: Any) -> Iterator[Extension]:
    if isinstance(entry, tuple):
        lowering, *subject = entry
        for function in _users_functions(lowering):
            yield Extension(_trigger(subject[0]), function, True, subject)
    elif hasattr(entry, "_overload_func"):
        trigger = getattr(entry, "_attr", None) or _trigger(entry.key)
        inline = getattr(entry._inline, "value", entry._inline)
        options = [getattr(entry, name, None) for name in _OPTIONS]
        for function in _users_functions(entry._overload_func):
            is_run = function is entry._overload_func
            yield Extension(trigger, function, is_run, (entry.key, inline, options), entry)
    else:
        # It is a class of typing rules, which the user wrote or `type_callable` made.
        for member in vars(entry).values():
            for function in _users_functions(member):
                key = getattr(entry, "key", None)
                yield Extension(_trigger(key), function, True, (key, function.__name__))


def _trigger(subject: object) -> object:
    return subject if isinstance(subject, types.FunctionType) and is_users(subject) else None


def _users_functions(function: object) -> list[types.FunctionType]:
    """Return the function if it is the user's, and else those of the user's that Numba wrapped in it."""
    if not isinstance(function, types.FunctionType):
        return []
    candidates = [function] if is_users(function) else closure_values(function)
    return [each for each in candidates if isinstance(each, types.FunctionType) and is_users(each)]


def applies_everywhere(extension: Extension) -> bool:
    """Whether it belongs in every key. plugins.py looks after those of installed packages."""
    return extension.trigger is None and not is_installed(extension.function)
