"""What numba-cuda lacks for newer releases of NumPy and Python, which its maintainers no longer follow."""

import dis
import sys
from typing import Any

import numpy as np
from numba.cuda.core import byteflow, interpreter, ir


def row_stack(tup: Any) -> np.ndarray:
    """NumPy 2.5 has none, and numba-cuda overloads it. `vstack` itself would get a second overload."""
    return np.vstack(tup)


def _trace_common_constant(runner: Any, state: Any, instruction: Any) -> None:
    result = state.make_temp("common_constant")
    state.append(instruction, res=result, idx=instruction.arg)
    state.push(result)


def _interpret_common_constant(translator: Any, instruction: Any, res: str, idx: int) -> None:
    constant = vars(dis)["_common_constants"][idx]
    translator.store(value=ir.Global(constant.__name__, constant, loc=translator.loc), name=res)


def mend_numba() -> None:
    vars(np).setdefault("row_stack", row_stack)
    # Python 3.14 loads AssertionError by this instruction. numba-cuda refuses it, and so every `assert`.
    if sys.version_info >= (3, 14):
        byteflow.TraceRunner.op_LOAD_COMMON_CONSTANT = _trace_common_constant
        interpreter.Interpreter.op_LOAD_COMMON_CONSTANT = _interpret_common_constant
