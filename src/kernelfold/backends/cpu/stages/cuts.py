"""Where a kernel may be cut, so that all threads of a block wait there for each other."""

from collections.abc import Iterator

from kernelfold.backends.cpu.stages.carrying import recomputed
from kernelfold.backends.cpu.vector.analysis.flow import orders_memory
from kernelfold.compiler import ir, spins
from kernelfold.compiler.ir import Block, Function, Instruction, cfg

_SYNCS = ("kf_barrier", "kf.warp.", "kf_wait_for_grid")


def parts(function: Function) -> list[list[Block]]:
    """Return the blocks in parts, none of which leads to an earlier one.

    A part is an outermost loop, or the code between two, unless something ties it to its neighbours.
    """
    _set_apart(function)
    order = ir.reverse_postorder(function.blocks[0])
    loops = cfg.cycles(order)
    # Outer loops come later in the list, and so have the last word.
    header = {block: loop[0] for loop in loops for block in loop}
    number = {block: at for at, block in enumerate(order)}
    order.sort(key=lambda block: number[header.get(block, block)])
    number = {block: at for at, block in enumerate(order)}

    ties = [[number[block] for block in tie] for tie in _ties(function, order, loops) if tie]
    spans = [range(min(tie), max(tie) + 1) for tie in ties]
    found = [order[:1]]
    for at, block in enumerate(order[1:], 1):
        is_tied = any(at in span and at - 1 in span for span in spans)
        is_between = not any(at in span or at - 1 in span for span in spans)
        if is_tied or is_between:
            found[-1].append(block)
        else:
            found.append([block])
    return found


def _set_apart(function: Function) -> None:
    """Put each operation at which threads may meet in a block of its own."""
    for block in list(function.blocks):
        for at, inst in reversed(list(enumerate(block.instructions))):
            if inst.calls(*_SYNCS) or inst.op in ("atomicrmw", "cmpxchg"):
                function.blocks[1:1] = block.split(at + 1), block.split(at)


def _ties(function: Function, order: list[Block], loops: list[list[Block]]) -> Iterator[list[Block]]:
    """Yield the sets of blocks between which there must be no cut."""
    yield from loops
    users = function.users()
    block_of = {inst: block for block in order for inst in block.instructions}
    meeting = [block_of[inst] for inst in block_of if inst.calls(*_SYNCS)]

    # A barrier also waits for the threads that pass it by, until they have done all their work.
    for block in filter(orders_memory, order):
        if any(block in loop for loop in loops):
            meeting.append(order[-1])
        else:
            meeting += [each for each in _passing_by(block, order) if order.index(each) > order.index(block)]

    # A thread may wait for anything that another does later, such as to release a lock.
    is_fenced = any(inst.op == "other" or "volatile" in inst.flags for inst in block_of)
    if spinning := [loop[0] for loop in loops if spins.loop_may_spin(loop, is_fenced)]:
        taking = [block_of[inst] for inst in block_of if inst.op in ("atomicrmw", "cmpxchg") and users[inst]]
        meeting += [*spinning, *taking, order[-1]]
    yield meeting

    everywhere = recomputed(function)
    for array in (inst for inst in block_of if inst.op == "alloca"):
        uses = _uses(array, users)
        yield [block_of[use] for use in uses - everywhere]
        # An address that is stored may be used anywhere after.
        addresses = {array, *(use for use in uses if use.op != "load")}
        yield from (
            [block_of[use], order[-1]] for use in uses if use.op == "store" and use.operands[0] in addresses
        )


def _passing_by(barrier: Block, order: list[Block]) -> Iterator[Block]:
    """Yield the blocks in which a thread may do something without having come to the barrier."""
    for block in cfg.reached(order[:1], lambda each: each.successors, lambda each: each is not barrier):
        if any(inst.op not in ("phi", "br", "ret") for inst in block.instructions):
            yield block


def _uses(array: Instruction, users: dict[ir.Value, list[Instruction]]) -> set[Instruction]:
    """Return the instructions that get an address in this local array."""
    found: set[Instruction] = set()
    waiting = [array]
    while waiting:
        new = set(users[waiting.pop()]) - found
        found |= new
        waiting += [inst for inst in new if inst.op != "load"]
    return found
