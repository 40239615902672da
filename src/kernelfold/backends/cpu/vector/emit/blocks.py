"""The walk over the blocks that writes one vector's code, with a mask for each block.

Masks and phis travel along edges in variables, which LLVM turns back into registers.
"""

import functools

from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.builder import Helpers, Routine
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.passes.effects import is_pure
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis import cost_model
from kernelfold.backends.cpu.vector.analysis.flow import Unvectorisable, accesses
from kernelfold.backends.cpu.vector.analysis.ranges import is_below
from kernelfold.backends.cpu.vector.analysis.uniformity import RUNNING, Uniformity
from kernelfold.backends.cpu.vector.emit import (
    atomics,
    conversions,
    division,
    functions,
    masks,
    memory,
    speculation,
    strides,
)
from kernelfold.backends.cpu.vector.emit.builder import VectorBuilder
from kernelfold.backends.cpu.vector.emit.lanewise import each_lane, vectors_apart
from kernelfold.backends.cpu.vector.emit.warps import Synchroniser
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value

#: A block of arithmetic up to this long runs even with an empty mask, since a test would mispredict.
_SHORT_BLOCK = 16
#: Strength reduction gives each access in a loop its own pointer. Beyond this many they spill, and an opaque
#: counter is quicker.
_MOST_POINTERS = 12


@functools.cache
def mask_parameter(lanes: int) -> Value:
    """Return the parameter that says which lanes are to run."""
    return Value(f"<{lanes} x i1>", "%running")


def emit(
    helpers: Helpers, function: Function, isa: Isa, uniformity: Uniformity, is_full: bool, prefetches: bool
) -> Routine:
    """Write the routine that runs one vector. Unless that `is_full`, it takes the `mask_parameter`."""
    out = VectorBuilder(helpers, uniformity, isa)
    out.prefetches = prefetches
    mask = mask_parameter(uniformity.lanes)
    if not is_full:
        out.threads = mask
    _Emitter(function, out).write()
    verbatim = {line.split()[0] for inst in function if inst.op == "verbatim" for line in inst.detail}
    inputs = [value for value in function.inputs() if value.text not in verbatim]
    return out.define([*inputs, mask, PARAMETERS["worker"], PARAMETERS["block"]])


class _Emitter:
    def __init__(self, function: Function, out: VectorBuilder) -> None:
        self._out, self._uniformity, self._flow = out, out.uniformity, out.uniformity.flow
        self._divergence = out.uniformity.divergence
        self._users = function.users()
        self._mask_element = (
            "i1" if out.isa == host.AVX512 else f"i{cost_model.usual_bits(function, out.uniformity)}"
        )
        self._mask_type = out.wide(self._mask_element)
        self._mask_variables = {block: out.variable(self._mask_type) for block in self._flow.order}
        self._phi_variables = {
            phi: out.variable(self._type(phi)) for block in self._flow.order for phi in block.phis
        }
        innermost = (self._flow.loops[header] for header in self._flow.innermost())
        self._in_short_loops = {
            block for body in innermost if accesses(body) <= _MOST_POINTERS for block in body
        }
        self._masks: dict[Block, Value] = {}
        self._synchroniser = Synchroniser(out)
        self._threads = masks.held(out, out.threads, self._mask_element)

    def write(self) -> None:
        self._out.jump(self._flow.order[0].name)
        for block in self._flow.order:
            self._block(block)

    def _type(self, value: Value) -> str:
        if self._uniformity[value] is not None:
            return value.type
        if value.type[0] == "{":
            raise Unvectorisable("lanes come to a structure by different ways")
        return self._out.wide(value.type)

    def _block(self, block: Block) -> None:
        out, flow = self._out, self._flow
        out.start(block.name)
        out.avoids_gathers = block in self._in_short_loops and host.has_slow_gathers()
        if not self._divergence.waiting[block]:
            self._masks[block] = self._threads
        elif flow.reconverges(block):
            self._masks[block] = self._masks[flow.parent[block]]
        else:
            self._masks[block] = out.read(self._mask_type, self._mask_variables[block])
            others = self._divergence.waiting[block]
            if block in self._divergence.maybe_empty and not self._is_short(block):
                body = out.new_label()
                out.branch(masks.any_lane(out, self._masks[block]), body, flow.first(others).name)
                out.start(body)
        is_whole = self._masks[block] is self._threads
        out.mask = out.threads if is_whole else masks.released(out, self._masks[block])
        if block in flow.header_of:
            out.write(self._mask_variables[flow.header_of[block]], self._masks[block])
            out.jump(flow.header_of[block].name)
            return
        for phi in block.phis:
            value = out.read(self._type(phi), self._phi_variables[phi])
            if value.type == "i64" and accesses(flow.loops.get(block, ())) > _MOST_POINTERS:
                out.hidden(value, phi.text)
            else:
                out.name(value, phi.text)
        for child in flow.children[block]:
            out.write(self._mask_variables[child], Value(self._mask_type, "zeroinitializer"))
            for phi in child.phis:
                # Poison would be what an earlier kernel left in a spill slot, which may be subnormal.
                initial = "zeroinitializer" if phi.type in ("float", "double") else "poison"
                out.write(self._phi_variables[phi], Value(self._type(phi), initial))
        for inst in block.instructions[len(block.phis) : -1]:
            self._instruction(inst)
        self._leave(block)

    def _is_short(self, block: Block) -> bool:
        work = block.instructions[:-1]
        targets = self._flow.targets(block)
        return (
            len(targets) == 1
            and targets[0] in self._divergence.waiting[block]
            and len(work) <= _SHORT_BLOCK
            and all(inst.op == "phi" or _is_cheap(inst) for inst in work)
        )

    def _leave(self, block: Block) -> None:
        out, branch = self._out, block.instructions[-1]
        others = self._divergence.waiting[block]
        if branch.op == "ret":
            return
        if block in self._uniformity.divergent:
            condition = masks.held(out, out.freeze(out.vector(branch.operands[0])), self._mask_element)
            taken = masks.opaque(out, out.op("and", self._masks[block], condition))
            others_way = masks.opaque(out, out.op("xor", self._masks[block], taken))
            for successor, mask in zip(branch.blocks, (taken, others_way), strict=True):
                self._edge(block, successor, mask)
            out.jump(self._flow.first(others | set(self._flow.targets(block))).name)
        else:
            labels = [out.new_label() for _ in branch.blocks]
            if branch.operands:
                out.branch(branch.operands[0], labels[0], labels[1])
            else:
                out.jump(*labels)
            for label, successor in zip(labels, branch.blocks, strict=True):
                out.start(label)
                self._edge(block, successor, self._masks[block])
                out.jump(self._flow.first(others | {self._flow.target(block, successor)}).name)

    def _edge(self, block: Block, successor: Block, mask: Value) -> None:
        out, target = self._out, self._flow.target(block, successor)
        merges = target in self._divergence.merges
        for phi in successor.phis:
            value, variable = phi.incoming(block), self._phi_variables[phi]
            if self._uniformity[phi] is None:
                value = out.vector(value)
                if merges:
                    value = out.select(masks.released(out, mask), value, out.read(value.type, variable))
            out.write(variable, value)
        variable = self._mask_variables[target]
        out.write(variable, out.op("or", mask, out.read(self._mask_type, variable)) if merges else mask)

    def _instruction(self, inst: Instruction) -> None:
        out, stride = self._out, self._uniformity[inst]
        if inst.op == "alloca":
            out.allocas.append(f"{inst.text} = {ir.spell(inst, [], 'ptr')}")
        elif inst.op == "verbatim":
            out.lines += inst.detail
        elif inst.calls("kf_barrier"):
            self._synchroniser.arrive(inst)
        elif inst.calls(RUNNING):
            bits = out.cast("zext", out.bits(out.mask), "i64")
            self._name(inst, out.call("i64", "llvm.ctpop", bits))
        elif inst.calls("kf.warp."):
            self._name(inst, self._synchroniser.exchange(inst))
        elif stride is not None and any(self._uniformity[operand] for operand in inst.operands):
            speculation.for_lane_zero(out, inst, inst.operands, inst.text)
        elif stride == 0 and functions.is_approximated(out, inst):
            self._name(inst, functions.uniform(out, inst))
        elif stride is not None or self._happens_once(inst):
            out.emit(inst.type, ir.spell(inst, inst.operands, inst.type), inst.text)
        else:
            speculated = speculation.speculate(out, inst) if is_pure(inst) else None
            if speculated and speculated.is_likely and inst.op in ir.DIVISIONS:
                as_speculated = functools.partial(out.spread, speculated.first, speculated.stride)
                self._name(
                    inst,
                    out.either(
                        speculated.guard, as_speculated, lambda: vectors_apart(out, inst, self._widen)
                    ),
                )
            else:
                self._widen(inst)
            if speculated:
                out.speculations[inst] = speculated
            elif is_pure(inst):
                strides.follow(out, inst)
            elif self._is_index_list(inst):
                out.speculations[inst] = speculation.consecutive(out, inst)

    def _widen(self, inst: Instruction) -> None:
        self._name(inst, self._varying(inst))

    def _is_index_list(self, inst: Instruction) -> bool:
        """Whether it loads evenly spaced integers. LLVM deletes the speculation if they index nothing."""
        out = self._out
        is_integer = inst.op == "load" and inst.type in ("i32", "i64")
        return is_integer and out.is_full and strides.stride_of(out, inst.operands[0]) is not None

    def _happens_once(self, inst: Instruction) -> bool:
        repeatable = inst.op == "store" or inst.calls("llvm.memset.", "llvm.memcpy.")
        is_fence = inst.op == "other" and inst.detail.startswith("fence")
        return is_fence or (repeatable and all(self._uniformity[operand] == 0 for operand in inst.operands))

    def _varying(self, inst: Instruction) -> Value:
        out = self._out
        if inst.op in ("load", "store"):
            return memory.access(out, inst)
        if inst.op in ("atomicrmw", "cmpxchg"):
            return atomics.atomic(out, inst, bool(self._users[inst]))
        if inst.op in ir.DIVISIONS:
            return division.divide(out, inst)
        if inst.op.endswith("itofp") and inst.operands[0].type == "i64" and out.isa in (host.AVX2, host.SSE2):
            return conversions.from_long(out, inst)
        if (inst.op, inst.type) == ("fptosi", "i64") and out.isa in (host.AVX2, host.SSE2):
            return conversions.to_long(out, inst)
        if (inst.op, inst.type) == ("mul", "i64") and all(
            is_below(factor, 1 << 32) for factor in inst.operands
        ):
            # Vectors multiply 32 bits by 32 in one instruction, and 64 by 64 in several.
            return out.op("mul", *(out.op("and", out.vector(factor), 2**32 - 1) for factor in inst.operands))
        if inst.op == "call":
            return functions.call(out, inst) if is_pure(inst) else each_lane(out, inst)
        if not is_pure(inst):
            raise Unvectorisable(f"it has the instruction `{inst.detail.split()[0]}`")
        # An address may keep a scalar base, and a choice a scalar condition.
        stays = inst.op in ("gep", "select") and self._uniformity[inst.operands[0]] == 0
        operands = [
            operand if stays and not at else out.vector(operand) for at, operand in enumerate(inst.operands)
        ]
        return out.emit(out.wide(inst.type), ir.spell(inst, operands, out.wide(inst.type)))

    def _name(self, inst: Instruction, result: Value) -> None:
        if inst.type != "void":
            self._out.name(result, inst.text)


def _is_cheap(inst: Instruction) -> bool:
    """Whether it is quick, and safe to execute speculatively whatever its operands are."""
    if inst.op == "call":
        return inst.calls(
            "llvm.fma.", "llvm.fabs.", "llvm.smax.", "llvm.smin.", "llvm.maxnum.", "llvm.minnum."
        )
    return inst.op in ir.ELEMENTWISE and inst.op not in (*ir.DIVISIONS, "fdiv", "frem")
