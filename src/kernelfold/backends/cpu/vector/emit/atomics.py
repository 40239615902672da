"""Atomic operations."""

from kernelfold.backends.cpu.builder import element
from kernelfold.backends.cpu.passes.effects import is_private
from kernelfold.backends.cpu.vector.emit.builder import VectorBuilder
from kernelfold.backends.cpu.vector.emit.lanewise import each_lane
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Instruction, Value

#: How lanes' values are combined, and the value that changes nothing.
_REDUCTIONS = {
    "add": ("add", "0"), "sub": ("add", "0"), "or": ("or", "0"), "xor": ("xor", "0"), "and": ("and", "-1"),
    "fadd": ("fadd", "-0.0"), "fsub": ("fadd", "-0.0"), "umax": ("umax", "0"), "umin": ("umin", "-1"),
    "max": ("smax", None), "min": ("smin", None), "fmax": ("fmax", None), "fmin": ("fmin", None),
}  # fmt: skip
#: These operations are intrinsics, and the others of `_REDUCTIONS` instructions of their own names.
_INTRINSICS = {
    "max": "smax",
    "min": "smin",
    "umax": "umax",
    "umin": "umin",
    "fmax": "maxnum",
    "fmin": "minnum",
}


def atomic(out: VectorBuilder, inst: Instruction, is_used: bool) -> Value:
    """Lanes that update one address and ignore the old value combine their updates first.

    Whether they do is tested at run time, so that the rounding does not depend on what the compiler could
    prove.
    """
    if inst.op != "atomicrmw" or inst.detail not in _REDUCTIONS:
        return each_lane(out, inst)
    address = inst.operands[0]
    update = _without_lock(out, inst) if is_private(address) else inst
    if is_used:
        return each_lane(out, update)

    def at_once(place: Value) -> Value:
        out.emit(inst.type, ir.spell(update, [place, _combined(out, inst)], inst.type))
        return Value(out.wide(inst.type), "poison")

    if out.uniformity[address] == 0:
        return at_once(address)
    addresses = out.vector(address)
    first = _of_first_lane(out, addresses)
    differ = out.any(out.active(out.op("icmp ne", addresses, out.splat(first))))

    def apart() -> Value:
        if update is inst or not out.is_full:
            return each_lane(out, update)
        # With no lock to wait for, a loop over the lanes would take longer than their updates.
        vectors = addresses, out.vector(inst.operands[1])
        for lane in range(out.lanes):
            own = [out.emit(element(each.type), f"extractelement {each}, i32 {lane}") for each in vectors]
            out.emit(inst.type, ir.spell(update, own, inst.type))
        return Value(out.wide(inst.type), "poison")

    return out.either(differ, apart, lambda: at_once(first), likely=False)


def _without_lock(out: VectorBuilder, inst: Instruction) -> Instruction:
    """Return a call that does the same to memory which no other host thread touches."""
    type, operation = inst.type, inst.detail
    change = f"{operation} {type} %old, %value"
    if operation in _INTRINSICS:
        change = f"call {type} @llvm.{_INTRINSICS[operation]}({type} %old, {type} %value)"
    name = f"kf.update.{operation}.{type}"
    definition = f"""
        define internal {type} @{name}(ptr %place, {type} %value) alwaysinline {{
            %old = load {type}, ptr %place
            %new = {change}
            store {type} %new, ptr %place
            ret {type} %old
        }}"""
    out.helpers[definition] = None
    return ir.make("call", type, *inst.operands, detail=name)


def _of_first_lane(out: VectorBuilder, vector: Value) -> Value:
    bits = out.bits(out.mask)
    lane = out.call(bits.type, "llvm.cttz", bits, "i1 true")
    return out.emit(ir.members(vector.type)[0], f"extractelement {vector}, {lane}")


def _combined(out: VectorBuilder, inst: Instruction) -> Value:
    reduction, neutral = _REDUCTIONS[inst.detail]
    values = out.vector(inst.operands[1])
    others = out.splat_constant(inst.type, neutral) if neutral else out.splat(_of_first_lane(out, values))
    values = out.select(out.mask, values, others)
    if reduction != "fadd":
        return out.call(inst.type, f"llvm.vector.reduce.{reduction}", values)
    # By halves, so that the order of rounding is the same however the code is optimised.
    for size in (out.lanes >> shift for shift in range(1, out.lanes.bit_length())):
        low, high = out.shuffle(values, None, range(size)), out.shuffle(values, None, range(size, 2 * size))
        values = out.op("fadd", low, high)
    return out.emit(inst.type, f"extractelement {values}, i32 0")
