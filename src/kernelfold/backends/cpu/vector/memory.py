"""Loads, stores and atomic operations. Global memory is never touched for a lane that is switched off."""

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.host import AVX512
from kernelfold.backends.cpu.ir import Instruction, Value
from kernelfold.backends.cpu.passes import is_private
from kernelfold.backends.cpu.vector.builder import Speculation, VectorBuilder
from kernelfold.backends.cpu.vector.lanewise import each_lane, each_lane_apart
from kernelfold.backends.cpu.vector.prefetch import prefetch

#: Lanes this many elements apart, as in arrays of complex numbers or points, still use whole vectors.
_STEPS = (1, -1, 2, 3, 4)

#: How lanes' values are combined, and the value that changes nothing.
_REDUCTIONS = {
    "add": ("add", "0"), "sub": ("add", "0"), "or": ("or", "0"), "xor": ("xor", "0"), "and": ("and", "-1"),
    "fadd": ("fadd", "-0.0"), "fsub": ("fadd", "-0.0"), "umax": ("umax", "0"), "umin": ("umin", "-1"),
    "max": ("smax", None), "min": ("smin", None), "fmax": ("fmax", None), "fmin": ("fmin", None),
}  # fmt: skip


def access(out: VectorBuilder, inst: Instruction) -> Value:
    """Widen a load or a store whose address or value is not the same in all lanes."""
    address = inst.operands[-1]
    type = inst.type if inst.op == "load" else inst.operands[0].type
    out.wide(type)
    size, speculated = ir.size_of(type), out.speculation_of(address)
    effects = f"memory(argmem: {'read' if inst.op == 'load' else 'write'})"

    def lane_by_lane() -> Value:
        return each_lane_apart(out, inst, f"{effects} cold" if speculated else effects, address)

    if type[0] == "i" and ir.bits(type) != 8 * size:
        return lane_by_lane()
    if speculated and not speculated.stride:
        return out.either(speculated.guard, lambda: _one_address(out, inst, speculated.first), lane_by_lane)
    if speculated and not speculated.stride % size and speculated.stride // size in _STEPS:
        step = speculated.stride // size
        if size in out.isa.masked_sizes or _needs_no_mask(inst, step):
            return out.either(
                speculated.guard, lambda: _contiguous(out, inst, type, speculated, masked=True), lane_by_lane
            )
        if abs(step) == 1:
            guard = out.both(speculated.guard, out.all(out.mask))
            return out.either(
                guard, lambda: _contiguous(out, inst, type, speculated, masked=False), lane_by_lane
            )
    if size not in (out.isa.gather_sizes if inst.op == "load" else out.isa.scatter_sizes):
        return each_lane_apart(out, inst, effects, address)
    if speculated:
        return out.either(
            speculated.guard,
            lambda: _scattered(out, inst, out.spread(speculated.first, speculated.stride)),
            lane_by_lane,
        )
    return _scattered(out, inst, out.vector(address))


def _needs_no_mask(inst: Instruction, step: int) -> bool:
    """Shared and local memory have room on both sides, and no other host thread writes to them."""
    return step == 1 and is_private(inst.operands[-1])


def _one_address(out: VectorBuilder, inst: Instruction, address: Value) -> Value:
    if inst.op == "load":
        return out.splat(out.emit(inst.type, ir.spell(inst, [address], inst.type)))
    value = inst.operands[0]
    if out.shapes[value] != 0:
        # The last lane's value stays, as it would if the lanes took turns.
        bits = out.bits(out.mask)
        lane = out.op(
            "sub", Value(bits.type, str(out.lanes - 1)), out.call(bits.type, "llvm.ctlz", bits, "i1 true")
        )
        value = out.emit(value.type, f"extractelement {out.vector(value)}, {lane}")
    return out.emit("void", ir.spell(inst, [value, address], "void"))


def _contiguous(
    out: VectorBuilder, inst: Instruction, type: str, speculated: Speculation, masked: bool
) -> Value:
    step, lanes = speculated.stride // ir.size_of(type), out.lanes
    start = speculated.first
    if step < 0:
        start = out.emit("ptr", f"getelementptr i8, {start}, i64 {speculated.stride * (lanes - 1)}")
    places = [lane * step if step > 0 else lanes - 1 - lane for lane in range(lanes)]

    def in_memory_order(vector: Value) -> Value:
        owners = [places.index(at) if at in places else lanes for at in range(lanes * abs(step))]
        return vector if step == 1 else out.shuffle(vector, None, owners)

    if out.prefetches and not is_private(inst.operands[-1]):
        prefetch(out, inst.operands[-1], start, lanes * abs(speculated.stride))
    span, align = f"<{lanes * abs(step)} x {type}>", f"align {inst.detail}"
    value = in_memory_order(out.vector(inst.operands[0])) if inst.op == "store" else None

    def load() -> Value:
        return out.emit(span, f"load {span}, {start}, {align}")

    def whole() -> Value:
        return out.emit("void", f"store {value}, {start}, {align}") if value else load()

    def under_mask() -> Value:
        place = f"ptr {align} {start.text}", in_memory_order(out.mask)
        if value:
            return out.call("void", "llvm.masked.store", value, *place)
        return out.call(span, "llvm.masked.load", *place, f"{span} zeroinitializer")

    if out.is_full and abs(step) == 1:
        result = whole()
    elif _needs_no_mask(inst, step):
        # Unlike a masked store, this can stay in registers, and a following load can take it from the store.
        value = value and out.select(out.mask, value, load())
        result = whole()
    elif not masked:
        result = whole()
    elif out.isa is AVX512 or abs(step) > 1:
        result = under_mask()
    else:
        # AVX2's masks take work to widen, and its masked store is slow on AMD's processors.
        result = out.either(out.all(out.mask), whole, under_mask)
    return result if value or step == 1 else out.shuffle(result, None, places)


def _scattered(out: VectorBuilder, inst: Instruction, addresses: Value) -> Value:
    aligned = f"{addresses.type} align {inst.detail} {addresses.text}"
    if inst.op == "load":
        type = out.wide(inst.type)
        return out.call(type, "llvm.masked.gather", aligned, out.mask, f"{type} zeroinitializer")
    return out.call("void", "llvm.masked.scatter", out.vector(inst.operands[0]), aligned, out.mask)


def atomic(out: VectorBuilder, inst: Instruction, is_used: bool) -> Value:
    """Lanes that update one address and ignore the old value combine their updates first."""
    address, value = inst.operands[:2]
    if is_used or out.shapes[address] != 0 or inst.op != "atomicrmw" or inst.detail not in _REDUCTIONS:
        return each_lane(out, inst)
    reduction, neutral = _REDUCTIONS[inst.detail]
    values = out.vector(value)
    if neutral is None:
        bits = out.bits(out.mask)
        others = out.splat(
            out.emit(
                value.type, f"extractelement {values}, {out.call(bits.type, 'llvm.cttz', bits, 'i1 true')}"
            )
        )
    else:
        others = out.splat_constant(value.type, neutral)
    values = out.select(out.mask, values, others)
    if reduction == "fadd":
        # By halves, so that the order of rounding is the same however the code is optimised.
        for size in (out.lanes >> shift for shift in range(1, out.lanes.bit_length())):
            values = out.op(
                "fadd",
                out.shuffle(values, None, range(size)),
                out.shuffle(values, None, range(size, 2 * size)),
            )
        total = out.emit(value.type, f"extractelement {values}, i32 0")
    else:
        total = out.call(value.type, f"llvm.vector.reduce.{reduction}", values)
    out.emit(inst.type, ir.spell(inst, [address, total], inst.type))
    return Value(out.wide(inst.type), "poison")
