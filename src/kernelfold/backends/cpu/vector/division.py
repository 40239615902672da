"""Integer division, for which the hardware has no vector instruction."""

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.ir import Instruction, Value
from kernelfold.backends.cpu.vector.builder import VectorBuilder, real_text
from kernelfold.backends.cpu.vector.lanewise import each_lane, each_lane_apart

_TWO_TO_52 = 0x4330000000000000


def divide(out: VectorBuilder, inst: Instruction) -> Value:
    """Divide through doubles, which is exact for numbers from 0 to 2⁵⁰.

    Others, being rare, go lane by lane.
    """
    dividend, divisor = inst.operands
    if divisor.integer is not None and ir.bits(inst.type) < 64:
        return out.op(inst.op, out.vector(dividend), out.vector(divisor))
    if ir.bits(inst.type) > 64:
        return each_lane(out, inst)
    extend, wants_quotient = "sext" if inst.op[0] == "s" else "zext", inst.op.endswith("div")
    is_uniform = out.shapes[divisor] == 0
    top = out.cast(extend, out.vector(dividend), "i64")
    bottom = out.cast(extend, divisor if is_uniform else out.vector(divisor), "i64")
    bottom_less = out.op("sub", bottom, 1)
    too_large = out.op("icmp uge", top if is_uniform else out.op("or", top, bottom_less), 1 << 50)
    usual = out.op("xor", out.any(out.active(too_large)), "true")
    if is_uniform:
        usual = out.both(usual, out.op("icmp ult", bottom_less, 1 << 50))

    def by_shifting() -> Value:
        if wants_quotient:
            return out.op("lshr", top, out.splat(out.call("i64", "llvm.cttz", bottom, "i1 true")))
        return out.op("and", top, out.splat(bottom_less))

    def through_doubles() -> Value:
        # With a half added, the quotient is further from a whole number than rounding can move it.
        shift = real_text(2.0**52 - 0.5)
        raised = out.op("fsub", out.cast("bitcast", out.op("or", top, _TWO_TO_52), "double"), shift)
        real = out.op(
            "fsub", out.cast("bitcast", out.op("or", bottom, _TWO_TO_52), "double"), real_text(2.0**52)
        )
        if is_uniform:
            ratio, real = (
                out.op("fmul", raised, out.splat(out.op("fdiv", Value("double", "1.0"), real))),
                out.splat(real),
            )
        else:
            ratio = out.op("fdiv", raised, real)
        quotient = out.call(ratio.type, "llvm.floor", ratio)
        if wants_quotient:
            biased = out.op("fadd", quotient, real_text(2.0**52))
        else:
            rest = out.call(
                ratio.type, "llvm.fmuladd", out.emit(ratio.type, f"fneg {quotient}"), real, raised
            )
            biased = out.op("fadd", rest, shift)
        return out.op("and", out.cast("bitcast", biased, "i64"), (1 << 52) - 1)

    def quickly() -> Value:
        if not is_uniform:
            return out.cast("trunc", through_doubles(), inst.type)
        is_power = out.op("icmp eq", out.op("and", bottom, bottom_less), 0)
        return out.cast("trunc", out.either(is_power, by_shifting, through_doubles, likely=False), inst.type)

    return out.either(usual, quickly, lambda: each_lane_apart(out, inst, "memory(none) cold"))
