"""What Numba's own objects and settings contribute to a kernel's key. This imports nothing of Numba."""

import os
import sys
from typing import Any

from kernelfold import environment

#: These settings change the IR that Numba writes. Each has its variable and its default.
_SETTINGS = {
    "OPT": ("NUMBA_OPT", "3"),
    "BOUNDSCHECK": ("NUMBA_BOUNDSCHECK", "0"),
    "CUDA_DEBUGINFO_DEFAULT": ("NUMBA_CUDA_DEBUGINFO", "0"),
    "CUDA_ENABLE_NRT": ("NUMBA_CUDA_ENABLE_NRT", "0"),
}
_CONFIGS = ("numba.core.config", "numba_cuda_mlir.numba_cuda.core.config")


def has_settings_file() -> bool:
    return os.path.exists(".numba_config.yaml")


def settings() -> list[str]:
    """Return what variables say, and what the program has assigned. Importing Numba changes nothing here."""
    configs = [] if has_settings_file() else [sys.modules.get(name) for name in _CONFIGS]
    values = []
    for name, (variable, default) in _SETTINGS.items():
        value = environment.users_variable(variable) or default
        assigned = {str(int(getattr(each, name) or 0)) for each in configs if hasattr(each, name)} - {value}
        values.append(" ".join(sorted(assigned)) if assigned and value.isdigit() else value)
    return values


def is_a(value: object, *classes: str) -> bool:
    """Each package has its own copy of Numba's classes, so they go by name."""
    return any(cls.__name__ in classes for cls in type(value).__mro__)


def describe(value: Any) -> object:
    """Return the parts of one of Numba's objects that decide the code which uses it, or None if unknown."""
    if hasattr(value, "py_func"):
        declared = [] if getattr(value, "_can_compile", True) else list(map(str, value.signatures))
        return value.py_func, sorted(getattr(value, "targetoptions", {}).items()), declared
    if is_a(value, "Type", "Signature"):
        return value.dispatcher if is_a(value, "Dispatcher") else repr(value)
    if is_a(value, "LinkableCode"):
        return value.name, value.data
    if is_a(value, "ExternFunction"):
        return value.name, value.sig
    return None


def hides_its_code(value: Any) -> bool:
    """Whether the code that it stands for is not decided by what `describe` gives.

    A declared function has its code in a file. A CUDA dispatcher with signatures was compiled where it was
    defined, with the globals of that time.
    """
    is_compiled = hasattr(value, "compile_device") and not value._can_compile
    return is_compiled or type(value).__name__ == "ExternFunction"
