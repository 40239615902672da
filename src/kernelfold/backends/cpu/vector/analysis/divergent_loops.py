"""Finding the loop whose lanes `loops.compaction` can keep busy."""

from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.passes.effects import communicates
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.locality import scattered_accesses
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value
from kernelfold.compiler.ir.cfg import as_counter

#: About this many vector instructions lie between two polls of the lanes. A pause costs a fifth of that.
_BETWEEN_POLLS = 600


def compactable_loop(function: Function, uniformity: Uniformity) -> Block | None:
    """Return the loop whose lanes should be compacted, if there is one.

    Lanes leave it by a test on what they have computed in it. It is where the time goes, since every other
    loop is inside it or round it, and its lanes lose nothing by holding unrelated threads.
    """
    flow, inputs = uniformity.flow, function.inputs()
    shares = (
        PARAMETERS["worker"] in inputs
        or PARAMETERS["lane"] in inputs
        or function.calls("kf_barrier", "kf.warp.")
    )
    if shares or communicates(function) or any(inst.op == "alloca" for inst in function):
        return None
    scattered = scattered_accesses(flow, uniformity.axis)
    for header in sorted(flow.loops, key=flow.depth, reverse=True):
        body = flow.loops[header]
        inside = {inst for block in body for inst in block.instructions}
        exits = [block for block in body & uniformity.divergent if not body.issuperset(block.successors)]
        is_nested = all(other in body or header in blocks for other, blocks in flow.loops.items())
        steps_evenly = any(
            inst.op in ("load", "store") and inst.operands[-1] in inside for inst in inside - scattered
        )
        if (
            is_nested
            and not steps_evenly
            and _depends_on_state([block.instructions[-1] for block in exits], header, inside)
        ):
            return header
    return None


def _depends_on_state(branches: list[Instruction], header: Block, inside: set[Instruction]) -> bool:
    """Whether they depend on a value that the loop carries, other than a counter."""
    seen: set[Value] = set()
    waiting: list[Value] = [*branches]
    while waiting:
        inst = waiting.pop()
        if not isinstance(inst, Instruction) or inst not in inside or inst in seen:
            continue
        seen.add(inst)
        if inst not in header.phis:
            waiting += inst.operands
        elif not (counter := as_counter(inst)) or counter.step in inside:
            return True
    return False


def iterations_between_polls(header: Block, uniformity: Uniformity, lanes: int, isa: Isa) -> int:
    """Return a power of two."""
    work = [
        inst
        for block in uniformity.flow.loops[header]
        for inst in block.instructions
        if uniformity[inst] is None
    ]
    bits = sum(ir.bits(inst.type) for inst in work if inst.type[0] in "idfp") * lanes
    return 1 << (_BETWEEN_POLLS * isa.vector_bits // max(bits, 1)).bit_length()
