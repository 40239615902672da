"""CuPy over NumPy. Its modules are made as they are imported, each from a table of its names.

`array` has the array and the rules for its operands, and `calls` applies those to NumPy's functions, which
`routines` lists. `lacking` has the errors for what is left out.
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from kernelfold.stand_ins.cupy import cuda, extras, lacking, random, routines

_MODULES: dict[str, Callable[[], dict[str, Any]]] = routines.MODULES | random.MODULES
_MODULES |= cuda.MODULES | extras.MODULES


def has_module(name: str) -> bool:
    return name in _MODULES or lacking.is_in_a_module_left_out(name)


def fill(module: ModuleType) -> None:
    names = _MODULES.get(module.__name__, dict)()
    public = [name for name in names if not name.startswith("_")]
    vars(module).update(names, __all__=public, __getattr__=functools.partial(_other, module.__name__))


def _other(module: str, attribute: str) -> Any:
    name = f"{module}.{attribute}"
    if name in _MODULES or name in lacking.MODULES:
        __import__(name)
        return sys.modules[name]
    if lacking.is_cupys(name) and not attribute.startswith("__"):
        return lacking.placeholder(name)
    raise AttributeError(lacking.explanation(name))
