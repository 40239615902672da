"""From Python source to NVVM IR. The only part of kernelfold that touches Numba's compiler."""

from kernelfold.runtime.frontend import simulator
from kernelfold.runtime.frontend.callees import compiling_for, dispatcher
from kernelfold.runtime.frontend.compile import compile_unit, stock_dispatcher
from kernelfold.runtime.frontend.describe import describe, extensions
from kernelfold.runtime.frontend.newer_releases import mend_numba
from kernelfold.runtime.frontend.signatures import parameters, typeof

mend_numba()

__all__ = [
    "compile_unit",
    "compiling_for",
    "describe",
    "dispatcher",
    "extensions",
    "parameters",
    "simulator",
    "stock_dispatcher",
    "typeof",
]
