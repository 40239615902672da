"""Along which axis of the block a kernel runs as vectors, and with how many lanes."""

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.host import AVX512, Isa
from kernelfold.backends.cpu.ir import Function, Value
from kernelfold.backends.cpu.passes import PARAMETERS
from kernelfold.backends.cpu.vector.flow import Flow, Unvectorisable
from kernelfold.backends.cpu.vector.shapes import Shapes

WARP = 32
_MOST_LOCAL_BYTES = 1 << 20


def choose(function: Function, flow: Flow, isa: Isa, filled: dict[str, int] | None) -> tuple[int, str]:
    """Return the number of lanes, and their axis.

    `filled` is how many lanes the block fills along each axis, unless it is one row.
    """
    if function.calls("kf.warp.") or PARAMETERS["lane"] in function.users():
        if filled and filled["x"] != WARP:
            raise Unvectorisable("it has warp operations, and its warps span several rows of the block")
        lanes, axis = WARP, "x"
    else:
        axis = min("xy", key=lambda axis: _cost(flow, axis) / min(filled[axis], 8)) if filled else "x"
        preferred = _preferred_lanes(function, Shapes(flow, WARP, axis), isa)
        lanes = min(preferred, filled[axis]) if filled else preferred
    if lanes < 2:
        raise Unvectorisable("its blocks are only one or two threads wide")
    if lanes * sum(inst.detail for inst in function if inst.op == "alloca") > _MOST_LOCAL_BYTES:
        raise Unvectorisable("its local arrays are too large to hold for a whole warp")
    return lanes, axis


def _cost(flow: Flow, axis: str) -> float:
    """Estimate the cost of the memory accesses, if lanes are neighbours along this axis. Ties go to x."""
    steps: dict[Value, int] = {PARAMETERS[f"tid.{axis}"]: 1}
    cost = 0.0
    for block in flow.order:
        for inst in block.instructions:
            # Roughly, 0 is a uniform value, 1 a contiguous one and 2 any other.
            given = [steps.get(operand, 0) for operand in inst.operands if operand.type != "i1"]
            moving = max(given, default=0)
            scales = inst.op in ("mul", "shl", "load") or (inst.op == "gep" and inst.detail > 16 and given[1])
            steps[inst] = 2 if moving and scales else moving
            if inst.op in ("load", "store"):
                cost += 8 ** flow.depth(block) * (8 if steps.get(inst.operands[-1]) == 2 else 1)
    return (cost + 1) * (1.5 if axis == "y" else 1)


def _preferred_lanes(function: Function, shapes: Shapes, isa: Isa) -> int:
    """Several registers to a value hide latency and share the scalar work, until registers run out."""
    varying = [inst for inst in function if shapes[inst] is None]
    reals = [inst.type for inst in varying if inst.type in ("float", "double")]
    integers = [inst.type for inst in varying if inst.op in ("load", "mul", "xor") and inst.type[0] == "i"]
    kinds = reals or integers
    is_wide = 3 * sum(ir.bits(kind) == 64 for kind in kinds) > len(kinds)
    native = isa.vector_bits // (64 if is_wide else 32)
    registers = 4 if len(varying) < 100 else 2 if len(varying) < 600 else 1
    # An innermost loop that lanes leave at different times wastes more of a wider vector.
    innermost = [body for body in shapes.flow.loops.values() if len(body & shapes.flow.loops.keys()) == 1]
    diverges = any(body & shapes.divergent for body in innermost)
    if isa is not AVX512 and diverges:
        # Masks then live in vector registers too, of which there are fewer.
        registers = min(registers, 2)
    lanes = max(native * registers, 8)
    if function.calls("kf_barrier") and len(varying) < 600:
        # A switch costs the same for any number of lanes, and old code counts on a warp being in step.
        return WARP
    # Beyond a warp, lanes idle in the smallest blocks. Only a loop's long chains make up for that.
    return min(lanes, 2 * WARP if shapes.flow.loops and not diverges else WARP)
