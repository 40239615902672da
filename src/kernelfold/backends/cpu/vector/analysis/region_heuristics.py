"""Which loops become regions though they have no barrier, and which regions run in short vectors."""

import itertools

from kernelfold.backends.cpu.passes.effects import is_c_math, shows_order
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler.ir import Block, Function

_SHORT_STEP = 60


def is_short_step(function: Function) -> bool:
    """Whether it is a few instructions that perhaps only some threads run, such as a step of a tree."""
    has_test = any(inst.op == "br" and inst.operands for inst in function)
    return has_test and len(list(function)) <= _SHORT_STEP and not Flow(function).loops


def needs_whole_vectors(region: Function) -> bool:
    """Frames, warp operations and the order of atomics depend on the number of lanes.

    So does old code that counts on a warp being in lockstep, and loads what its neighbours have just stored.
    """
    inputs = region.inputs()
    if (
        region.calls("kf")
        or PARAMETERS["frame"] in inputs
        or PARAMETERS["lane"] in inputs
        or shows_order(region)
    ):
        return True
    code = (inst for block in Flow(region).blocks() for inst in block.instructions)
    after_store = itertools.dropwhile(lambda inst: inst.op not in ("store", "atomicrmw"), code)
    return any(inst.op == "load" for inst in after_store)


def loops_to_interchange(uniformity: Uniformity) -> set[Block]:
    """Return the loops to interchange with the loop over threads, which then runs inside them.

    The lanes' values then pass through memory in each iteration, but uniform work is done once for a tile.
    That pays if the work includes a call of the math library. `uniformity` is that of a whole tile.
    """
    flow, chosen = uniformity.flow, set()
    for header in flow.innermost():
        body = flow.loops[header]
        calls = (inst for block in body for inst in block.instructions if inst.op == "call")
        is_costly = any(is_c_math(call.detail) and uniformity[call] == 0 for call in calls)
        leaves_apart = any(not body.issuperset(block.successors) for block in body & uniformity.divergent)
        around = [outer for outer, blocks in flow.loops.items() if header in blocks]
        if (
            is_costly
            and not leaves_apart
            and not any(uniformity.may_pass_within(outer, header) for outer in around)
        ):
            chosen.add(header)
    return chosen
