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


def has_settings_file() -> bool:
    return os.path.exists(".numba_config.yaml")


def settings() -> list[str]:
    """Return what variables say, and what the program has assigned. Importing Numba changes nothing here."""
    config = None if has_settings_file() else sys.modules.get("numba.core.config")
    values = []
    for name, (variable, default) in _SETTINGS.items():
        value = environment.users_variable(variable) or default
        if config and value.isdigit() and hasattr(config, name):
            value = str(int(getattr(config, name) or 0))
        values.append(value)
    return values


def describe(value: Any) -> object:
    """Return the parts of one of Numba's objects that decide the code which uses it, or None if unknown."""
    if hasattr(value, "py_func"):
        declared = [] if getattr(value, "_can_compile", True) else list(map(str, value.signatures))
        return value.py_func, sorted(getattr(value, "targetoptions", {}).items()), declared
    classes = {cls.__name__ for cls in type(value).__mro__}
    if {"Type", "Dispatcher"} <= classes:
        return value.dispatcher
    if classes & {"Type", "Signature"}:
        return repr(value)
    if "LinkableCode" in classes:
        return value.name, value.data
    if "ExternFunction" in classes:
        return value.name, value.sig
    return None


def hides_its_code(value: Any) -> bool:
    """Whether the code that it stands for is not decided by what `describe` gives.

    A declared function has its code in a file. A CUDA dispatcher with signatures was compiled where it was
    defined, with the globals of that time.
    """
    is_compiled = hasattr(value, "compile_device") and not value._can_compile
    return is_compiled or type(value).__name__ == "ExternFunction"
