"""Whether vectors would beat a plain loop over the threads.

They lose where nearly all the work is to fetch elements from scattered places, since a vector has to take
those one at a time too, and then pays to assemble them, and for its idle lanes. The costs are cycles for one
thread.
"""

from collections.abc import Iterable

from kernelfold.backends.cpu.passes.effects import is_c_math, root
from kernelfold.backends.cpu.vector.analysis import neighbours
from kernelfold.backends.cpu.vector.analysis.addresses import is_scattered
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.locality import indirect_accesses, scattered_accesses
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler.ir import Block, Instruction

_PLAIN_ACCESS, _PLAIN_OPERATION, _DIVISION, _MATH_CALL, _MISPREDICTION = 0.4, 0.3, 3, 20, 4
_GATHERED, _JOINED = 1.5, 0.7
#: This share of the lanes is taken to be busy in a loop that they leave at different times.
_BUSY_LANES = 0.6
#: The estimates are rough, and so vectors get the benefit of the doubt.
_MARGIN = 1.3


def is_mostly_joined(uniformity: Uniformity) -> bool:
    """Whether most accesses, in the deepest loops that have any, will be joined with their neighbours."""
    flow = uniformity.flow
    joined = _scattered(uniformity) & {inst for block in flow.blocks() for inst in _joined(block, uniformity)}
    accesses = [
        (flow.depth(block), inst in joined)
        for block in flow.order
        for inst in block.instructions
        if inst.op in ("load", "store") and uniformity[inst.operands[-1]] != 0
    ]
    greatest = max((depth for depth, _ in accesses), default=0)
    deepest = [is_joined for depth, is_joined in accesses if depth == greatest]
    return 2 * sum(deepest) > len(deepest)


def prefers_plain_loop(uniformity: Uniformity, lanes_in_register: int) -> bool:
    flow = uniformity.flow
    indirect = _scattered(uniformity) & indirect_accesses(flow, uniformity.axis)
    ragged = [
        body
        for body in flow.loops.values()
        if any(not body.issuperset(block.successors) for block in body & uniformity.divergent)
    ]
    if not (ragged and indirect):
        return False
    plain = vector = 0.0
    for block in flow.blocks():
        frequency, is_ragged = 8 ** flow.depth(block), any(block in body for body in ragged)
        work = sum(map(_plain_cost, block.instructions))
        is_unpredictable = block in uniformity.divergent and not any(
            flow.leaves_loop(block, after) for after in block.successors
        )
        plain += frequency * (work + _MISPREDICTION * (is_unpredictable and frequency > 1))
        own = indirect.intersection(block.instructions)
        joined = own & _joined(block, uniformity)
        moving = _JOINED * len(joined) + _GATHERED * len(own - joined)
        vector += frequency * (moving + 2 * work / lanes_in_register) / (_BUSY_LANES if is_ragged else 1)
    return vector > _MARGIN * plain


def plain_cost(flow: Flow, blocks: Iterable[Block], iterations: int = 8) -> float:
    """Each loop is taken to have that many iterations."""
    return sum(
        iterations ** flow.depth(block) * sum(map(_plain_cost, block.instructions)) for block in blocks
    )


def _scattered(uniformity: Uniformity) -> set[Instruction]:
    likely = scattered_accesses(uniformity.flow, uniformity.axis)
    return {inst for inst in likely if is_scattered(inst, uniformity)}


def _joined(block: Block, uniformity: Uniformity) -> set[Instruction]:
    walk = neighbours.as_walk(block, uniformity) if block in uniformity.flow.loops else None
    # For an estimate, different arrays are taken not to overlap.
    arrays = {root(inst.operands[-1]) for inst in block.instructions if inst.op in ("load", "store")}
    runs = neighbours.runs(block, uniformity, arrays)
    return {access.inst for run in runs for access in run}.union(walk.accesses if walk else ())


def _plain_cost(inst: Instruction) -> float:
    if inst.op in ("load", "store"):
        return _PLAIN_ACCESS
    if inst.op == "call" and is_c_math(inst.detail):
        return _MATH_CALL
    if inst.op == "fdiv" or inst.calls("llvm.sqrt", "kf."):
        return _DIVISION
    return 0 if inst.op in ("phi", "gep", "br", "sext", "zext", "trunc") else _PLAIN_OPERATION
