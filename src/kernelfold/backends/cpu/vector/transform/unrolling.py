"""Unrolling the loops in which each thread walks along a row of its own, so that its accesses can be joined.

for k in range(n):                  for k in range(0, n - 3, 4):
    total += x[i, k]        =>          total += x[i, k]; …; total += x[i, k + 3]
                                    and then the loop as it was, for the rest
"""

from kernelfold.backends.cpu.vector.analysis.neighbours import MOST_MEMBERS, Walk, as_walk
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value


def unroll_walks(function: Function, uniformity: Uniformity) -> None:
    flow = uniformity.flow
    walks = {loop: walk for loop in flow.loops if (walk := as_walk(loop, uniformity))}
    for loop, walk in walks.items():
        (before,) = (block for block in loop.phis[0].blocks if block is not loop)
        _unroll(function, before, loop, walk)


def _unroll(function: Function, before: Block, loop: Block, walk: Walk) -> None:
    """before -> guard -> enter -> unrolled -> done -> remainder -> loop -> left -> after

    `guard` may skip to `remainder`, and `done` to `after`.
    """
    after, phis, kind = loop.successors[0], loop.phis, walk.counter.type
    guard, enter, unrolled, done, remainder, left = (Block() for _ in range(6))
    function.split_edge(before, loop, guard)
    function.split_edge(loop, after, left)

    def has_room(counter: Value) -> list[Instruction]:
        remaining = ir.make("sub", kind, walk.limit, counter)
        return [remaining, ir.make("icmp", "i1", remaining, Value(kind, str(MOST_MEMBERS)), detail="uge")]

    tests = has_room(walk.counter.incoming(guard))
    guard.instructions = [*tests, ir.branch(enter, remainder, on=tests[-1])]
    enter.instructions = [ir.branch(unrolled)]

    carried = {phi: ir.phi(phi.type, {enter: phi.incoming(guard)}) for phi in phis}
    unrolled.instructions = list(carried.values())
    following: dict[Value, Value] = dict(carried.items())
    for _ in range(MOST_MEMBERS):
        values = dict(following)
        for inst in loop.instructions[len(phis) : -1]:
            values[inst] = copy = ir.clone(inst, values)
            unrolled.instructions.append(copy)
        following = {phi: values.get(phi.incoming(loop), phi.incoming(loop)) for phi in phis}
    for phi, own in carried.items():
        own.operands.append(following[phi])
        own.blocks.append(unrolled)
    tests = has_room(following[walk.counter])
    unrolled.instructions += [*tests, ir.branch(unrolled, done, on=tests[-1])]

    def leaving(value: Value, source: Block, target: Block) -> Value:
        target.instructions.insert(0, ir.phi(value.type, {source: value}))
        return target.instructions[0]

    for phi in phis:
        start = ir.phi(phi.type, {guard: phi.incoming(guard), done: leaving(following[phi], unrolled, done)})
        remainder.instructions.append(start)
        at = phi.blocks.index(guard)
        phi.operands[at], phi.blocks[at] = start, remainder
    remainder.instructions.append(ir.branch(loop))
    for phi in after.phis:
        at = phi.blocks.index(left)
        result = phi.operands[at]
        phi.operands[at] = leaving(result, loop, left)
        phi.operands.append(leaving(values.get(result, result), unrolled, done))
        phi.blocks.append(done)
    is_over = ir.make("icmp", "i1", leaving(following[walk.counter], unrolled, done), walk.limit, detail="eq")
    done.instructions += [is_over, ir.branch(after, remainder, on=is_over)]
    del function.blocks[-2:]
    at = function.blocks.index(loop)
    function.blocks[at : at + 1] = [guard, enter, unrolled, done, remainder, loop, left]
