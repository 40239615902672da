"""Uniformity analysis: each value is the same in all lanes, rises by a constant stride, or varies."""

import itertools
from collections.abc import Callable, Iterable
from typing import cast

from kernelfold.backends.cpu.passes.effects import is_pure
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Instruction, Value

#: The step from one lane to the next: 0 for a uniform value, None for a varying one.
Stride = int | None

#: The lane's number within its vector.
LANE = Value("i64", "0")
#: A call of this gives the number of lanes that make it.
RUNNING = "kf.lanes.running"
_LARGEST_STRIDE = 1 << 20


def keeps_bits(instruction: Instruction) -> bool:
    """Whether it is a cast between a 64-bit integer and a pointer, or to its operand's own type."""
    if instruction.op not in ("bitcast", "ptrtoint", "inttoptr"):
        return False
    return {instruction.type, instruction.operands[0].type} <= {"i64", "ptr"}


def linear_stride(instruction: Instruction, stride_of: Callable[[Value], Stride]) -> Stride:
    """Return the stride of the result, if it is linear in the operands."""
    op, known = instruction.op, cast(list[int], list(map(stride_of, instruction.operands)))
    if None in known or not is_pure(instruction):
        return None
    if not any(known):
        return 0
    constant = instruction.operands[-1].integer
    if op == "add" or (op == "or" and "disjoint" in instruction.flags):
        stride = known[0] + known[1]
    elif op == "sub":
        stride = known[0] - known[1]
    elif op == "gep" and (instruction.operands[1].type == "i64" or not known[1]):
        stride = known[0] + known[1] * instruction.detail
    elif op in ("mul", "shl") and constant is not None:
        stride = known[0] * constant if op == "mul" else known[0] << min(constant % 64, 32)
    elif op == "xor" and constant == -1:
        stride = -known[0]
    elif op in ("trunc", "freeze") or keeps_bits(instruction):
        stride = known[0]
    elif op == "select" and known[0] == 0 and known[1] == known[2]:
        stride = known[1]
    else:
        return None
    # A vector's lanes must span little of the type's range: tests for wrapping look only at the two ends.
    return stride if abs(stride) <= min(_LARGEST_STRIDE, 2 ** ir.bits(instruction.type) >> 9) else None


class Uniformity:
    """The strides of all values, and the divergence that follows from them and feeds back into them."""

    def __init__(self, flow: Flow, lanes: int, axis: str, varying: Iterable[Value] = ()) -> None:
        """The values in `varying` are taken to vary, whatever they are made of."""
        self.flow, self.lanes, self.axis = flow, lanes, axis
        self._varying = set(varying)
        #: Consecutive numbers of which the first is a multiple of the number of lanes.
        self._aligned = {PARAMETERS[f"tid.{axis}"], PARAMETERS["lane"], LANE} - self._varying
        self._strides: dict[Value, Stride] = dict.fromkeys([*self._aligned, PARAMETERS[f"gid.{axis}"]], 1)
        self._strides |= dict.fromkeys(self._varying)
        self.divergent: set[Block] = set()
        self.divergence = flow.diverge(set())
        while self._sweep():
            blocks = (block for block in flow.order if block.instructions and block.instructions[-1].operands)
            self.divergent = {block for block in blocks if self[block.instructions[-1].operands[0]] != 0}
            self.divergence = flow.diverge(self.divergent)

    def __getitem__(self, value: Value) -> Stride:
        return self._strides.get(value, 0)

    def may_pass_within(self, header: Block, block: Block) -> bool:
        """Whether some lanes may go on with this loop's iteration while others are at the block."""
        return bool(self.divergence.waiting[block] & {*self.flow.loops[header], self.flow.end_of[header]})

    def _sweep(self) -> bool:
        """The analysis is optimistic.

        A phi is first judged by the operands seen so far, and only gets worse.
        """
        strides = self._strides
        changed: set[Value] = set()
        for block in self.flow.order:
            for inst in block.instructions:
                is_new, is_phi = inst not in strides, inst.op == "phi"
                if is_new or (
                    strides[inst] is not None and (is_phi or not changed.isdisjoint(inst.operands))
                ):
                    stride = self._phi(inst, block) if is_phi else self._stride(inst)
                    if is_new or stride != strides[inst]:
                        strides[inst] = stride if is_new else None
                        changed.add(inst)
        return bool(changed)

    def _phi(self, phi: Instruction, block: Block) -> Stride:
        seen = (
            value for value in phi.operands if value in self._strides or not isinstance(value, Instruction)
        )
        strides = {self[value] for value in seen if value.text not in ("poison", "undef")} or {0}
        return strides.pop() if len(strides) == 1 and not self._mixes(phi, block) else None

    def _mixes(self, phi: Instruction, block: Block) -> bool:
        """Whether lanes of one vector may bring different operands."""
        flow, waiting = self.flow, self.divergence.waiting
        if flow.end_of.get(block, block) not in self.divergence.merges:
            return False
        if block in flow.loops or any(flow.leaves_loop(source, block) for source in phi.blocks):
            return True
        # An edge that all lanes take together, or none, may have an operand of its own.
        in_part = [source in self.divergent or not waiting[source] <= waiting[block] for source in phi.blocks]
        return len({value.text for value in itertools.compress(phi.operands, in_part)}) > 1

    def _stride(self, inst: Instruction) -> Stride:
        callee = inst.detail if inst.op == "call" else ""
        if inst.op in ("alloca", "br", "ret") or callee.startswith(("kf_barrier", "kf.warp.active", RUNNING)):
            return 0
        if inst.op == "load" or callee.startswith("kf.warp.ballot"):
            return 0 if self[inst.operands[0]] == 0 else None
        if callee.startswith("kf.warp.shuffle"):
            return 0 if self[inst.operands[1]] == 0 or self[inst.operands[2]] == 0 else None
        if inst.operands and inst.operands[0] in self._aligned:
            stride = self._of_aligned(inst)
            if stride == 1:
                self._aligned.add(inst)
            if stride is not None:
                return stride
        return linear_stride(inst, self.__getitem__)

    def _of_aligned(self, inst: Instruction) -> Stride:
        """Return the stride of a warp's or a lane's number that is worked out from the thread's."""
        constant, low = inst.operands[-1].integer, self.lanes - 1
        if inst.op in ("zext", "sext") or (inst.op == "trunc" and ir.bits(inst.type) >= 16):
            return 1
        if constant is None:
            return None
        if inst.op == "and":
            return {low: 1, 0: 0}.get(constant & low)
        if inst.op in ("lshr", "ashr") and 1 << constant % 64 > low:
            return 0
        if inst.op == "icmp" and inst.detail in ("ult", "slt", "ugt", "sgt"):
            return None if (constant + (inst.detail[1] == "g")) & low else 0
        return None
