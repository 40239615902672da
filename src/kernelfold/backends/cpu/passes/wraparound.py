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
    """If the test is of a `range`'s variable, make it once, and end the loop by that variable as C does.

    Numba counts the iterations that are left, and LLVM then keeps three counters.
    """
    variable, branch = test.operands[0], header.instructions[-1]
    match branch.operands:
        case [Instruction(op="icmp", detail="ugt" | "sgt", operands=[left, one])]:
            pass
        case _:
            return False
    counters: dict[Value, cfg.Counter | None] = {phi: cfg.as_counter(phi) for phi in header.phis}
    rising, falling = counters.get(variable), counters.get(left)
    if not (rising and falling and branch.blocks[0] is header and variable.type == left.type):
        return False
    if (rising.step.integer, falling.step.integer, one.integer) != (1, -1, 1):
        return False
    end, zero = ir.make("add", left.type, rising.start, falling.start), Value(left.type, "0")
    starts_well = ir.make("icmp", "i1", rising.start, zero, detail="sge")
    ends_well = ir.make("icmp", "i1", end, rising.start, detail="sgt")
    both = ir.make("and", "i1", starts_well, ends_well)
    preheader.instructions[-1:-1] = end, starts_well, ends_well, both
    preheader.instructions[-1].operands = [both]
    rising.following.flags = ("nuw", "nsw")
    test.become("icmp", zero, zero, detail="ne")
    goes_on = ir.make("icmp", "i1", rising.following, end, detail="slt")
    header.instructions.insert(-1, goes_on)
    branch.operands = [goes_on]
    return True
