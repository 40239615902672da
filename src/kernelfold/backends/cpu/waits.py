"""Loops that do nothing but wait for another thread to change a value.

Threads and blocks run here in turn, so that a wait for a later one never ends. Such a loop counts the turns
in which it sees the same values, and native/stopping.ll raises Deadlock once all host threads do.
"""

import graphlib

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.builder import FALSE, TRUE, Helpers
from kernelfold.backends.cpu.ir import Block, Function, Instruction, Value
from kernelfold.backends.cpu.passes import PARAMETERS, root
from kernelfold.backends.cpu.vector.flow import Flow, Unvectorisable
from kernelfold.backends.cpu.vector.shapes import is_pure

_READS = ("load", "atomicrmw", "cmpxchg")
#: The state is a hash of what this turn has read, the last turn's, and the number of turns with that hash.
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

define internal void @kf.wait.turn(ptr %state, i1 %is.first, ptr %worker, i64 %block) alwaysinline {
    br i1 %is.first, label %first, label %later
first:
    store [3 x i64] zeroinitializer, ptr %state
    ret void
later:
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


def waiting_loops(flow: Flow) -> dict[Block, list[Instruction]]:
    """Return each such loop's header, and the reads that alone decide whether it ends."""
    found = {header: _polls(flow, header) for header in flow.innermost()}
    return {header: polls for header, polls in found.items() if polls is not None}


def watch(function: Function, helpers: Helpers) -> None:
    try:
        flow = Flow(function)
    except Unvectorisable:
        return
    for header, polls in waiting_loops(flow).items():
        helpers[_HELPERS] = None
        state = ir.make("alloca", "ptr", detail=_STATE_BYTES)
        function.blocks[0].instructions.insert(0, state)
        body = flow.loops[header]
        is_first = ir.phi("i1", {each: FALSE if each in body else TRUE for each in flow.predecessors[header]})
        place = PARAMETERS["worker"], PARAMETERS["block"]
        turn = ir.make("call", "void", state, is_first, *place, detail="kf.wait.turn")
        header.instructions[len(header.phis) : len(header.phis)] = is_first, turn
        for block in body:
            block.instructions = [
                each
                for inst in block.instructions
                for each in (inst, *(_hashing(inst, state) if inst in polls else ()))
            ]


def _polls(flow: Flow, header: Block) -> list[Instruction] | None:
    body = flow.blocks(flow.loops[header])
    inside = [inst for block in body for inst in block.instructions]
    if not all(map(_is_idle, inside)):
        return None
    # The sanitiser's probes, which branch too, do not decide anything.
    exits = [block.instructions[-1] for block in body if not flow.loops[header].issuperset(block.successors)]
    atomics = [inst for inst in inside if inst.op in _READS[1:]]
    needs = _operands_within([*exits, *atomics], inside)
    every_turn = {inst for block in flow.in_every_turn(header) for inst in block.instructions}
    merges = [inst for inst in needs if inst.op == "phi" and inst not in header.phis]
    if merges or not every_turn.issuperset([*exits, *atomics]):
        needs = _operands_within([*(block.instructions[-1] for block in body), *atomics], inside)
    polls = [inst for inst in needs if inst.op in _READS]
    addresses = _operands_within([inst.operands[0] for inst in polls], inside)
    if any(inst.op == "phi" for inst in addresses) or not all(map(_fits_a_word, polls)):
        return None
    try:
        # A cycle that passes no read is a counter, which ends the loop by itself.
        graphlib.TopologicalSorter({inst: needs[inst] for inst in needs if inst not in polls}).prepare()
    except graphlib.CycleError:
        return None
    return polls


def _is_idle(inst: Instruction) -> bool:
    """Only the sanitiser's probes store to a global variable."""
    if inst.op == "store":
        return root(inst.operands[1]).text.startswith("@")
    is_fence = inst.op == "other" and inst.detail.startswith("fence")
    return is_fence or inst.op in (*_READS, "phi", "br") or is_pure(inst) or inst.calls("kf_check")


def _operands_within(roots: list[Value], inside: list[Instruction]) -> dict[Instruction, list[Value]]:
    """Return the operands of all the loop's instructions from which these values come."""
    found: dict[Instruction, list[Value]] = {}
    waiting, members = list(roots), set(inside)
    while waiting:
        inst = waiting.pop()
        if isinstance(inst, Instruction) and inst in members and inst not in found:
            found[inst] = inst.operands
            waiting += inst.operands
    return found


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
