"""Refusing the kernels that need the lanes of one warp to make progress apart from each other.

A card schedules its threads independently. Here, lanes that have left a branch or a loop wait for the rest.
"""

import functools
import operator

from kernelfold.backends.cpu.passes.effects import is_pure, root
from kernelfold.backends.cpu.vector.analysis.flow import Flow, Unvectorisable, orders_memory
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import spins
from kernelfold.compiler.ir import Block, Function, Instruction, Value

Users = dict[Value, list[Instruction]]


def spinning_loops(function: Function, uniformity: Uniformity) -> set[Block]:
    """Return the headers of the loops that lanes in step might never leave."""
    users = function.users()
    return {header for header in uniformity.flow.loops if _may_spin(header, uniformity, users)}


def check(uniformity: Uniformity) -> None:
    flow = uniformity.flow
    _check_sync_points(uniformity)
    busy = _busy_before_leaving(flow)
    for block in flow.order:
        if any(inst.calls("kf.warp.sync") for inst in block.instructions) and any(
            flow.header_of.get(parked, parked) in busy for parked in uniformity.divergence.waiting[block]
        ):
            raise Unvectorisable("lanes may use memory on their way out while others are at a warp's sync")


def check_barriers(uniformity: Uniformity, released: set[Block]) -> None:
    """Refuse a kernel whose threads may part, and then come to different barriers without having met again.

    `uniformity` is that of a whole block of threads, and each of the `released` follows a barrier.
    """
    blocks = uniformity.flow.blocks()
    # This has a bit for each block that every path to a barrier passes, and all bits where there is no path.
    passed = dict.fromkeys(blocks, -1)

    def after(block: Block) -> int:
        sets = (0 if successor in released else passed[successor] for successor in block.successors)
        return functools.reduce(operator.and_, sets, -1)

    before = None
    while passed != before:
        before = dict(passed)
        for number, block in enumerate(reversed(blocks)):
            passed[block] = after(block) | 1 << number
    if not all(map(after, uniformity.divergent)):
        raise Unvectorisable("its threads may wait at different barriers at one time")


def _check_sync_points(uniformity: Uniformity) -> None:
    flow = uniformity.flow
    calls = [(block, inst) for block in flow.order for inst in block.instructions if inst.op == "call"]
    if not any(inst.calls("kf.warp.") for _, inst in calls):
        return
    sync_points = {
        block
        for block, inst in calls
        if inst.calls("kf.warp.", "kf_barrier") and not inst.calls("kf.warp.active")
    }
    for block in sync_points:
        if waiting := uniformity.divergence.waiting[block]:
            open_to_others = set().union(*map(flow.reachable, waiting))
            if sync_points & (open_to_others - flow.reachable(block)):
                raise Unvectorisable("lanes of one warp may meet from different branches")


def _busy_before_leaving(flow: Flow) -> set[Block]:
    """Return the blocks from which a lane may touch memory and then return, with no barrier on the way.

    A warp's sync waits for such a lane to leave, and so comes after its accesses.
    """
    ends = {block for block in flow.predecessors if not block.successors}
    leaving = flow.leading_to(ends, lambda block: not orders_memory(block))
    touching = {block for block in leaving if any(map(_touches_common_memory, block.instructions))}
    return flow.leading_to(touching, leaving.__contains__)


def _touches_common_memory(inst: Instruction) -> bool:
    if inst.op in ("load", "store"):
        base = root(inst.operands[-1])
        return not (isinstance(base, Instruction) and base.op == "alloca")
    is_harmless = is_pure(inst) or inst.calls("kf.warp.", "kf_fail")
    return inst.op in ("atomicrmw", "cmpxchg", "other") or (inst.op == "call" and not is_harmless)


def _may_spin(header: Block, uniformity: Uniformity, users: Users) -> bool:
    """Whether a lane may stay in this loop until another lane of its warp has gone on."""
    flow, body = uniformity.flow, uniformity.flow.loops[header]
    inside = {inst for block in body for inst in block.instructions}
    if any(
        users[inst] and (inst.op == "cmpxchg" or (inst.op, inst.detail) == ("atomicrmw", "xchg"))
        for inst in inside
    ):
        return True
    parked = uniformity.divergence.waiting[header]
    if not body & uniformity.divergent and not any(map(_touches_common_memory, _after(flow, parked))):
        return False
    every_iteration = flow.in_every_iteration(header)
    if any(inst.calls("kf_barrier") for block in every_iteration for inst in block.instructions):
        return False
    is_fenced = any(inst.op == "other" or "volatile" in inst.flags for inst in inside)
    return spins.loop_may_spin(flow.blocks(body), is_fenced)


def _after(flow: Flow, blocks: set[Block]) -> list[Instruction]:
    later = set().union(*(flow.reachable(flow.header_of.get(block, block)) for block in blocks))
    return [inst for block in later for inst in block.instructions]
