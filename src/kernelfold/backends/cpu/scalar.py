"""The scalar path: the kernel as it is, a thread at a time. It is the reference, and takes any kernel."""

import re

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.ir import Function, Instruction, Value
from kernelfold.backends.cpu.passes import PARAMETERS

_ZERO, _ONE = Value("i64", "0"), Value("i64", "1")
#: %T stands for the real type, and POW for the C library's function.
_POWER = """
    define internal %T @kf.POW(%T %a, %T %b) alwaysinline {
        %is.square = fcmp oeq %T %b, 2.0
        br i1 %is.square, label %square, label %other
    square:
        %squared = fmul %T %a, %a
        ret %T %squared
    other:
        %is.root = fcmp oeq %T %b, 0.5
        br i1 %is.root, label %root, label %general
    root:
        %signed = call %T @llvm.sqrt(%T %a)
        %is.lowest = fcmp oeq %T %a, 0xFFF0000000000000
        %either = select i1 %is.lowest, %T %a, %T %signed
        %rooted = call %T @llvm.fabs(%T %either)
        ret %T %rooted
    general:
        %power = call %T @POW(%T %a, %T %b)
        ret %T %power
    }"""


def lower_warp_operations(function: Function) -> None:
    """Make each warp operation a call of `kf_exchange`, in native/warps.ll."""
    for site, call in enumerate(function.calls("kf.warp.")):
        block = next(block for block in function.blocks if call in block.instructions)
        mask, *rest = call.operands or [Value("i32", "0")]
        wide: list[Value] = [
            value if value.type == "i64" else ir.make("zext", "i64", value) for value in rest
        ]
        offer, ask = {
            "shuffle": wide,
            "ballot": [*wide, _ONE],
            "match": wide * 2,
            "sync": [_ZERO, _ZERO],
            "active": [Value("i64", str(site))] * 2,
        }[call.detail.removeprefix("kf.warp.")]
        reads = Value("i8", str(int(call.detail.endswith("shuffle"))))
        call.type, call.detail = "i32", "kf_exchange"
        call.operands = [PARAMETERS["fiber"], mask, offer, ask, reads]
        at = block.instructions.index(call)
        block.instructions[at:at] = [
            inst for inst in wide if isinstance(inst, Instruction) and inst not in rest
        ]


def lower_powers(module: str) -> str:
    """Give squares and roots their own instructions, whether or not the exponent is a constant."""
    for name, type in (("pow", "double"), ("powf", "float")):
        module, calls = re.subn(rf"(call [^@\n]*)@{name}\(", rf"\1@kf.{name}(", module)
        if calls:
            module += _POWER.replace("%T", type).replace("POW", name)
    return module
