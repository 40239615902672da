"""From Python source to NVVM IR. The only part of kernelfold that touches Numba's compiler."""

from kernelfold.runtime.frontend import numpy_names, simulator
from kernelfold.runtime.frontend.callees import compiling_for, dispatcher
from kernelfold.runtime.frontend.compile import compile_unit, stock_dispatcher
from kernelfold.runtime.frontend.describe import describe, extensions
from kernelfold.runtime.frontend.signatures import parameters, typeof

__all__ = [
    "compile_unit",
    "compiling_for",
    "describe",
    "dispatcher",
    "extensions",
    "numpy_names",
    "parameters",
    "simulator",
    "stock_dispatcher",
    "typeof",
]
