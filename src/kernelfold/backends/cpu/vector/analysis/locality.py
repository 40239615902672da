"""A rough view of a function's memory accesses, which is enough to choose an axis and an order."""

import math

from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.compiler.ir import Instruction, Value

#: Lanes up to this many bytes apart share vectors, and up to that many, as small structures are, a stream.
_CLOSE, _NEAR = 16, 256
#: The guess for an extent that is not known.
_EXTENT = 32


def distances(flow: Flow, axis: str) -> dict[Instruction, tuple[int, float]]:
    """Return each access's depth in loops, and a guess at the bytes between neighbours along this axis."""
    steps: dict[Value, float] = {PARAMETERS[f"tid.{axis}"]: 1, PARAMETERS[f"gid.{axis}"]: 1}
    sizes: dict[Value, float] = {}

    def size(value: Value) -> float:
        return sizes.get(value, _EXTENT) if value.integer is None else abs(value.integer)

    accesses = {}
    for block in flow.order:
        for inst in block.instructions:
            given = [steps.get(operand, 0) for operand in inst.operands if operand.type != "i1"]
            step = max(given, default=0)
            if inst.op in ("mul", "shl") and given:
                factor = inst.operands[given[0] >= given[1]]
                scale = size(factor) if inst.op == "mul" else 2 ** min(size(factor), 32)
                step, sizes[inst] = step and step * scale, size(inst.operands[0]) * scale
            elif inst.op == "gep":
                step = max(given[0], given[1] * inst.detail)
            elif inst.op == "load" and step:
                step = math.inf
            steps[inst] = step
            if inst.op in ("load", "store"):
                accesses[inst] = flow.depth(block), steps.get(inst.operands[-1], 0)
    return accesses


def scattered_accesses(flow: Flow, axis: str) -> set[Instruction]:
    return {inst for inst, (_, distance) in distances(flow, axis).items() if distance > _CLOSE}


def indirect_accesses(flow: Flow, axis: str) -> set[Instruction]:
    """Return those whose address comes from what each lane has loaded."""
    return {inst for inst, (_, distance) in distances(flow, axis).items() if distance == math.inf}


def cost_along(flow: Flow, axis: str) -> float:
    """Estimate the cost of the memory accesses, if lanes are neighbours along this axis. Ties go to x."""
    cost = sum(
        8**depth * (1 if distance <= _CLOSE else 8 if distance <= _NEAR else 16)
        for depth, distance in distances(flow, axis).values()
    )
    return (cost + 1) * (1.5 if axis == "y" else 1)


def crosses_rows(flow: Flow, axis: str) -> bool:
    """Whether some access of a vector's is spread over rows, whose cache lines other vectors will want."""
    across = distances(flow, "xy".replace(axis, ""))
    return any(
        distance > _NEAR or distance > max(across[inst][1], _CLOSE)
        for inst, (_, distance) in distances(flow, axis).items()
    )
