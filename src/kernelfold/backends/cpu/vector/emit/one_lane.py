"""Math functions for the scalar code of a kernel that also has vectors: a stage, or a recursive function.

    call @sin(%x)        =>        call @kf_lane_sin(%x)

The vector function rounds otherwise than the scalar one, and `sin(x)` must be one number throughout a kernel.
"""

import re
from collections.abc import Iterable

from kernelfold.backends.cpu.builder import Helpers
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.passes.effects import is_c_math
from kernelfold.backends.cpu.passes.rounding import ESTIMATES
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.backends.cpu.vector.emit import functions
from kernelfold.backends.cpu.vector.emit.builder import VectorBuilder
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Value, reader
from kernelfold.compiler.nvvm_library.primitives import PURE

_PREFIX = "kf_lane_"
_CALL = re.compile(r"(?m)^(  .*call .*\b(float|double) @)([\w.]+)\((.*)\)")
_DECLARATION = re.compile(rf"(?m)^declare .*\b(float|double) @{_PREFIX}([\w.]+)\((.*?)\).*")


def redirect(function: Function, helpers: Helpers) -> None:
    for call in function.calls(""):
        call.detail = _callee(call.type, call.detail, map(str, call.operands), helpers)


def redirect_text(functions: str) -> str:
    helpers: Helpers = {}
    functions = _CALL.sub(
        lambda call: f"{call[1]}{_callee(call[2], call[3], reader.split(call[4]), helpers)}({call[4]})",
        functions,
    )
    return "\n".join([functions, *helpers])


def _callee(type: str, name: str, arguments: Iterable[str], helpers: Helpers) -> str:
    """Return the function to call in place of this one, and declare it."""
    if type not in ("float", "double") or not (name in ESTIMATES or is_c_math(name)):
        return name
    kinds = ", ".join(argument.split()[0] for argument in arguments)
    helpers[f"declare {type} @{_PREFIX}{name}({kinds}) {PURE}"] = None
    return _PREFIX + name


def define(module: str, isa: Isa) -> str:
    """Replace the declarations of those functions with definitions."""
    helpers: Helpers = {}
    empty = Flow(Function([Block(instructions=[ir.make("ret", "void")])]))
    for type, name, listed in _DECLARATION.findall(module):
        out = VectorBuilder(helpers, Uniformity(empty, 1, "x"), isa)
        parameters = [Value(each.split()[0], f"%x{at}") for at, each in enumerate(reader.split(listed))]
        call = ir.make("call", type, *parameters, detail=name)
        is_approximated = functions.is_approximated(out, call)
        result = functions.uniform(out, call) if is_approximated else out.call(type, name, *parameters)
        head = f"define internal {type} @{_PREFIX}{name}({', '.join(map(str, parameters))}) {PURE}"
        helpers[f"{head} {{\n{out.body()}\nret {result}\n}}"] = None
    return "\n".join([_DECLARATION.sub("", module), *(helper for helper in helpers if helper not in module)])
