"""Spin loops: those that do nothing but wait for another thread to change a value.

    loop:  %flag = load %p                  loop:  call @kf.wait.turn(%state, ...)
           br %flag, %done, %loop    =>            %flag = load %p
                                                   call @kf.wait.saw(%state, %flag)

Threads and blocks run here in turn, so a wait for a later one never ends. The loop counts the iterations in
which it sees the same values, and native/stopping.ll raises Deadlock once all host threads do.
"""

from collections.abc import Iterator

from kernelfold.backends.cpu.builder import Helpers
from kernelfold.backends.cpu.passes.effects import is_pure, root
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.compiler import ir, spins
from kernelfold.compiler.ir import Block, Function, Instruction, Value, cfg
from kernelfold.compiler.spins import READS

#: The state is a hash of what this iteration has read, the last iteration's, and the number of iterations
#: with that hash.
_STATE_BYTES = 24
_HELPERS = """
declare void @kf_pause(ptr, i64, i64) nounwind cold

define internal void @kf.wait.saw(ptr %state, i64 %value) alwaysinline {
    %hash = load i64, ptr %state
    %mixed = mul i64 %hash, -7046029254386353131
    %sum = add i64 %mixed, %value
    store i64 %sum, ptr %state
    ret void
}

define internal void @kf.wait.begin(ptr %state) alwaysinline {
    store [3 x i64] zeroinitializer, ptr %state
    ret void
}

define internal void @kf.wait.turn(ptr %state, ptr %worker, i64 %block) alwaysinline {
    %last.at = getelementptr i64, ptr %state, i64 1
    %turns.at = getelementptr i64, ptr %state, i64 2
    %hash = load i64, ptr %state
    %last = load i64, ptr %last.at
    %before = load i64, ptr %turns.at
    %is.same = icmp eq i64 %hash, %last
    %kept = select i1 %is.same, i64 %before, i64 0
    %turns = add i64 %kept, 1
    store i64 0, ptr %state
    store i64 %hash, ptr %last.at
    store i64 %turns, ptr %turns.at
    %rest = and i64 %turns, 1023
    %is.due = icmp eq i64 %rest, 0
    br i1 %is.due, label %pause, label %done
pause:
    %pauses = lshr i64 %turns, 10
    call void @kf_pause(ptr %worker, i64 %pauses, i64 %block)
    br label %done
done:
    ret void
}"""


#: A loop's blocks, with its header first.
Loop = list[Block]


def _waiting_loops(function: Function) -> Iterator[tuple[Loop, list[Instruction]]]:
    """Yield each such loop, and the reads that alone decide whether it ends."""
    order = ir.reverse_postorder(function.blocks[0])
    loops = cfg.cycles([block for block in order if all(map(_is_idle, block.instructions))])
    for loop in loops:
        is_innermost = not any(other[0] in loop for other in loops if other is not loop)
        if is_innermost and (polls := _polls(loop)) is not None:
            yield loop, polls


def watch(function: Function, helpers: Helpers) -> set[Block]:
    """Return the headers of those loops."""
    loops = list(_waiting_loops(function))
    for loop, polls in loops:
        helpers[_HELPERS] = None
        state = ir.make("alloca", "ptr", detail=_STATE_BYTES)
        function.blocks[0].instructions.insert(0, state)
        for block in function.blocks:
            if block not in loop and any(successor in loop for successor in block.successors):
                block.instructions.insert(-1, ir.make("call", "void", state, detail="kf.wait.begin"))
        turn = ir.make(
            "call", "void", state, PARAMETERS["worker"], PARAMETERS["block"], detail="kf.wait.turn"
        )
        loop[0].instructions.insert(len(loop[0].phis), turn)
        for block in loop:
            block.instructions = [
                each
                for inst in block.instructions
                for each in (inst, *(_hashing(inst, state) if inst in polls else ()))
            ]
    return {loop[0] for loop, _ in loops}


def _polls(loop: Loop) -> list[Instruction] | None:
    inside = [inst for block in loop for inst in block.instructions]
    needs = spins.deciding(loop, [inst for inst in inside if inst.op in READS[1:]])
    polls = [inst for inst in needs if inst.op in READS]
    addresses = ir.backward_slice([inst.operands[0] for inst in polls], set(inside).__contains__)
    if any(inst.op == "phi" for inst in addresses) or not all(map(_fits_a_word, polls)):
        return None
    return None if spins.has_recurrence(needs, without=polls) else polls


def _is_idle(inst: Instruction) -> bool:
    """Only probes store to a global variable."""
    if inst.op == "store":
        return root(inst.operands[1]).text.startswith("@")
    is_fence = inst.op == "other" and inst.detail.startswith("fence")
    return is_fence or inst.op in (*READS, "phi", "br") or is_pure(inst) or inst.calls("kf_check", "kf_log")


def _read_type(poll: Instruction) -> str:
    return poll.operands[-1].type if poll.op == "cmpxchg" else poll.type


def _fits_a_word(poll: Instruction) -> bool:
    return _read_type(poll)[0] not in "{[<" and ir.bits(_read_type(poll)) <= 64


def _hashing(poll: Instruction, state: Value) -> list[Instruction]:
    kind, steps = _read_type(poll), [poll]
    if poll.op == "cmpxchg":
        steps.append(ir.make("extractvalue", kind, poll, detail="0"))
    if kind[0] != "i":
        steps.append(ir.make("ptrtoint" if kind == "ptr" else "bitcast", f"i{ir.bits(kind)}", steps[-1]))
    if ir.bits(kind) < 64:
        steps.append(ir.make("zext", "i64", steps[-1]))
    return [*steps[1:], ir.make("call", "void", state, steps[-1], detail="kf.wait.saw")]
