"""Python's negative indices as branches, for a plain loop that does little but index.

    %negative = icmp slt %i, 0                              br %negative, %wrap, %go.on
    %shift = select %negative, %n, 0          =>    wrap:   br %go.on
                                                    go.on:  %shift = phi [0], [%n, %wrap]

A branch that is never taken costs one fused instruction, and the select four that the load has to wait for.
"""

from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value, cfg
from kernelfold.compiler.optimiser.negative_indices import is_sign_test

#: A side effect keeps LLVM from making a select of the branch again.
_RARELY = 'call void asm sideeffect "", ""() nounwind cold memory(inaccessiblemem: readwrite)'


def make_branches(function: Function) -> None:
    """Do so where the index changes in an innermost loop."""
    loops = cfg.Graph(function).loops
    for body in [body for body in loops.values() if len(body & loops.keys()) == 1]:
        inside = {inst for block in body for inst in block.instructions}
        for block in [block for block in function.blocks if block in body]:
            for inst in block.instructions[::-1]:
                if inst.op == "select" and _is_sign_test(test := inst.operands[0]) and test in inside:
                    _branch(function, block, inst)


def _is_sign_test(test: Value) -> bool:
    return isinstance(test, Instruction) and is_sign_test(test)


def _branch(function: Function, block: Block, select: Instruction) -> None:
    test, if_negative, otherwise = select.operands
    rest = block.split(block.instructions.index(select))
    wrap = Block(instructions=[ir.make("other", "void", detail=_RARELY), ir.branch(rest)])
    block.instructions[-1] = ir.branch(wrap, rest, on=test)
    select.become("phi", otherwise, if_negative)
    select.blocks = [block, wrap]
    at = function.blocks.index(block) + 1
    function.blocks[at:at] = [wrap, rest]
