"""The scalar path: the kernel as it is, a thread at a time. It is the reference, and takes any kernel."""

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.ir import Function, Instruction, Value
from kernelfold.backends.cpu.passes import PARAMETERS

_ZERO, _ONE = Value("i64", "0"), Value("i64", "1")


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
