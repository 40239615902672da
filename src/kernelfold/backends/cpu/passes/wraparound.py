"""Taking Python's negative indices out of a plain loop that does little but index.

    %negative = icmp slt %i, 0                          %negative = icmp slt %i, 0
    %shift = select %negative, %n, 0          =>        br %negative, %copy.of.the.loop, %go.on
    %at = add %shift, %i                            go.on:  (LLVM now knows that %negative is false)

A branch that is never taken costs one fused instruction, and the select four that the load has to wait for.
The copy starts the iteration again, so only the tests before its first effect can go.
"""

import itertools

from kernelfold.backends.cpu.passes.effects import is_pure
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value, cfg
from kernelfold.compiler.optimiser.cloning import clone_loop
from kernelfold.compiler.optimiser.negative_indices import is_sign_test


def branch_out(function: Function) -> None:
    loops = cfg.Graph(function).loops
    for header in [header for header, body in loops.items() if len(body & loops.keys()) == 1]:
        opening = list(itertools.takewhile(_is_repeatable, header.instructions))
        tests = [inst for inst in opening if is_sign_test(inst) and _selects(opening, inst)]
        if tests:
            _version(function, header, tests)


def _is_repeatable(inst: Instruction) -> bool:
    return inst.op == "phi" or is_pure(inst) or (inst.op == "load" and not inst.flags)


def _selects(code: list[Instruction], test: Instruction) -> bool:
    return any(inst.op == "select" and inst.operands[0] is test for inst in code)


def _version(function: Function, header: Block, tests: list[Instruction]) -> None:
    preheader = cfg.Graph(function).dominator[header]
    copy = clone_loop(function, header, Value("i1", "true"))[0]
    tests = [test for test in tests if not _test_before(preheader, header, test)]
    way_in, restarts = preheader.successors[1], []
    for phi, copied in zip(header.phis, copy.phis, strict=True):
        at = copied.blocks.index(way_in)
        copied.operands[at] = restart = ir.phi(phi.type, {preheader: copied.operands[at]})
        restarts.append((restart, phi))
    way_in.instructions[:0] = [restart for restart, _ in restarts]

    block = header
    for test in tests:
        rest = block.split(block.instructions.index(test) + 1)
        block.instructions[-1] = ir.branch(way_in, rest, on=test)
        for restart, phi in restarts:
            restart.operands.append(phi)
            restart.blocks.append(block)
        function.blocks.insert(function.blocks.index(block) + 1, rest)
        block = rest


def _test_before(preheader: Block, header: Block, test: Instruction) -> bool:
    """If the test is of a variable that only rises, make it once, before the loop."""
    rising = _counter(header, test.operands[0], step=1)
    if not rising or not ("nsw" in rising.following.flags or _end_by_variable(preheader, header, rising)):
        return False
    zero = Value(rising.start.type, "0")
    _require(preheader, ir.make("icmp", "i1", rising.start, zero, detail="sge"))
    test.become("icmp", zero, zero, detail="ne")
    return True


def _end_by_variable(preheader: Block, header: Block, rising: cfg.Counter) -> bool:
    """Numba counts the iterations that are left, for which LLVM keeps two more counters."""
    branch = header.instructions[-1]
    match branch.operands:
        case [Instruction(op="icmp", detail="ugt" | "sgt", operands=[left, Value(integer=1)])]:
            falling = _counter(header, left, step=-1)
        case _:
            return False
    if not (falling and branch.blocks[0] is header and left.type == rising.start.type):
        return False
    end = ir.make("add", left.type, rising.start, falling.start)
    preheader.instructions.insert(-1, end)
    _require(preheader, ir.make("icmp", "i1", end, rising.start, detail="sgt"))
    rising.following.flags = ("nsw",)
    goes_on = ir.make("icmp", "i1", rising.following, end, detail="slt")
    header.instructions.insert(-1, goes_on)
    branch.operands = [goes_on]
    return True


def _counter(header: Block, value: Value, step: int) -> cfg.Counter | None:
    found = next((cfg.as_counter(phi) for phi in header.phis if phi is value), None)
    return found if found and found.step.integer == step else None


def _require(preheader: Block, condition: Instruction) -> None:
    """Take the copy of the loop unless this holds too."""
    branch = preheader.instructions[-1]
    both = ir.make("and", "i1", branch.operands[0], condition)
    preheader.instructions[-1:-1] = condition, both
    branch.operands = [both]
