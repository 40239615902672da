"""Mathematical functions, conversions, and the shortcuts that `fastmath` allows."""

import re

from kernelfold.backends.cpu import host, ir
from kernelfold.backends.cpu.ir import Instruction, Value
from kernelfold.backends.cpu.vector import elementary
from kernelfold.backends.cpu.vector.builder import VectorBuilder, real_text
from kernelfold.backends.cpu.vector.lanewise import each_lane

#: LLVM has these for vectors. The numbers are of operands that stay scalar.
_INTRINSICS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("fabs", "sqrt", "fma", "fmuladd", "copysign", "canonicalize", "arithmetic.fence"), ()),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "nearbyint", "round", "roundeven"), ()),
    **dict.fromkeys(("minnum", "maxnum", "minimum", "maximum", "minimumnum", "maximumnum"), ()),
    **dict.fromkeys(("smin", "smax", "umin", "umax", "scmp", "ucmp", "fptosi.sat", "fptoui.sat"), ()),
    **dict.fromkeys(("ctpop", "bswap", "bitreverse", "fshl", "fshr"), ()),
    **{
        f"{sign}{op}.{kind}": ()
        for sign in "su"
        for op in ("add", "sub", "mul")
        for kind in ("sat", "with.overflow")
    },
    **dict.fromkeys(("abs", "ctlz", "cttz", "is.fpclass", "powi"), (1,)),
}
#: What makes AVX-512's `range` one of these, where LLVM would take three to six instructions.
_RANGES = {"minnum": 4, "minimumnum": 4, "maxnum": 5, "maximumnum": 5}
#: The letter that glibc's vector functions have for each width of register.
_LIBMVEC = {"x86_64": {128: "b", 256: "d", 512: "e"}, "aarch64": {128: "n"}}


def call(out: VectorBuilder, inst: Instruction) -> Value:
    """Widen a call of a function that has no side effects."""
    name = re.sub(r"(\.[if]\d+)+$", "", inst.detail.removeprefix("llvm."))
    if (name, inst.type) == ("sqrt", "float") and out.estimates:
        return _approximate(out, "sqrt", out.vector(inst.operands[0]))
    if (
        name in _RANGES
        and out.isa is host.AVX512
        and inst.type in ("float", "double")
        and out.lanes * ir.bits(inst.type) >= 512
    ):
        return _range(out, inst, _RANGES[name])
    scalars = _INTRINSICS.get(name) if inst.calls("llvm.") else None
    if scalars is not None and all(out.shapes[inst.operands[at]] == 0 for at in scalars):
        operands = [
            operand if at in scalars else out.vector(operand) for at, operand in enumerate(inst.operands)
        ]
        return out.emit(
            out.wide(inst.type),
            ir.spell(ir.make("call", "", detail=f"llvm.{name}"), operands, out.wide(inst.type), inst.flags),
        )
    if (name, inst.type) == ("exp", "float") and out.isa.fma:
        return elementary.exp(out, out.vector(inst.operands[0]))
    if (name, inst.type) == ("log", "float") and out.isa.fma:
        return elementary.log(out, out.vector(inst.operands[0]), lambda: _from_library(out, inst, name))
    return _from_library(out, inst, name)


def _from_library(out: VectorBuilder, inst: Instruction, name: str) -> Value:
    """Call glibc's vector function if it has one, else its scalar one for each lane."""
    if inst.type not in ("float", "double") or any(operand.type != inst.type for operand in inst.operands):
        return each_lane(out, inst)
    # The logarithms for floats are not exact where a GPU's are, as at powers of their base.
    type = "double" if name in ("log2", "log10") else inst.type
    size = min(out.lanes, out.isa.vector_bits // ir.bits(type))
    letter = _LIBMVEC[out.isa.architecture].get(size * ir.bits(type))
    suffix = "f" if type == "float" and inst.calls("llvm.") else ""
    symbol = f"_ZGV{letter}N{size}{'v' * len(inst.operands)}_{name}{suffix}"
    if not host.address_of(symbol):
        return each_lane(out, inst)
    piece = f"<{size} x {type}>"
    parameters = ", ".join([piece] * len(inst.operands))
    out.declarations[f"declare {piece} @{symbol}({parameters}) nounwind willreturn memory(none)"] = None
    # What idle lanes hold could send the function down its slow path for special values.
    harmless = out.splat_constant(inst.type, "1.5" if name.startswith("acosh") else "0.5")
    operands = [out.select(out.mask, out.vector(operand), harmless) for operand in inst.operands]
    pieces = zip(*(out.pieces(out.cast("fpext", operand, type), size) for operand in operands), strict=True)
    return out.cast("fptrunc", out.join([out.call(piece, symbol, *part) for part in pieces]), inst.type)


def _range(out: VectorBuilder, inst: Instruction, choice: int) -> Value:
    size = 512 // ir.bits(inst.type)
    intrinsic = f"llvm.x86.avx512.mask.range.p{'s' if size == 16 else 'd'}.512"
    pairs = zip(*(out.pieces(out.vector(operand), size) for operand in inst.operands), strict=True)
    return out.join(
        [out.call(a.type, intrinsic, a, b, f"i32 {choice}", a, f"i{size} -1", "i32 4") for a, b in pairs]
    )


def from_long(out: VectorBuilder, inst: Instruction) -> Value:
    """Convert a 64-bit integer to a float or a double.

    Before AVX-512, x86 has the instruction only for 32 bits.
    """
    (number,) = inst.operands

    def in_general() -> Value:
        whole = out.vector(number)
        if (inst.op, inst.type) != ("sitofp", "double"):
            return out.cast(inst.op, whole, inst.type)
        high = out.cast("sitofp", out.cast("trunc", out.op("lshr", whole, 32), "i32"), "double")
        low = out.cast("uitofp", out.cast("trunc", whole, "i32"), "double")
        return out.op("fadd", out.op("fmul", high, real_text(2.0**32)), low)

    speculated = out.speculation_of(number)
    if not speculated:
        return in_general()
    # Strides are small, so that every lane fits if the first is far from the limits.
    margin = 0 if inst.op == "uitofp" and speculated.stride >= 0 else 1 << 29
    fits = out.op(
        "icmp ult", out.op("add" if inst.op == "sitofp" else "sub", speculated.first, margin), 1 << 30
    )

    def from_int() -> Value:
        return out.cast(
            "sitofp", out.spread(out.cast("trunc", speculated.first, "i32"), speculated.stride), inst.type
        )

    return out.either(out.both(speculated.guard, fits), from_int, in_general)


def fast_quotient(out: VectorBuilder, inst: Instruction) -> Value:
    """Multiply by the reciprocal, which is how a GPU divides floats under `fastmath`."""
    dividend, divisor = inst.operands
    if isinstance(divisor, Instruction) and divisor.calls("llvm.sqrt."):
        reciprocal = _approximate(out, "rsqrt", out.vector(divisor.operands[0]))
    else:
        reciprocal = _approximate(out, "rcp", out.vector(divisor))
    return out.op("fmul", out.vector(dividend), reciprocal)


def _estimate(out: VectorBuilder, kind: str, x: Value) -> Value:
    """Estimate 1/x ("rcp") or 1/√x ("rsqrt"), to 12 bits or more."""
    if out.isa is host.AVX512 and out.lanes >= 16:
        intrinsic = f"llvm.x86.avx512.{kind}14.ps.512"
        return out.join(
            [out.call(piece.type, intrinsic, piece, piece, "i16 -1") for piece in out.pieces(x, 16)]
        )
    return out.join(
        [out.call(piece.type, f"llvm.x86.avx.{kind}.ps.256", piece) for piece in out.pieces(x, 8)]
    )


def _approximate(out: VectorBuilder, kind: str, x: Value) -> Value:
    """Compute 1/x ("rcp"), 1/√x ("rsqrt") or √x ("sqrt") by an estimate and one step of Newton's."""
    estimate = _estimate(out, "rcp" if kind == "rcp" else "rsqrt", x)
    factor = x if kind == "rcp" else out.op("fmul", x, estimate)
    rough = factor if kind == "sqrt" else estimate
    error = out.fma(out.emit(x.type, f"fneg {factor}"), estimate, out.float_constant(1))
    step = rough if kind == "rcp" else out.op("fmul", rough, out.float_constant(0.5))
    refined = out.fma(step, error, rough)
    # The step fails at zero and infinity, where the estimate is exact and x is its own root.
    if kind == "sqrt":
        rough = out.select(out.op("fcmp olt", x, out.float_constant(0)), estimate, x)
    return out.select(out.op("fcmp ogt", error, out.float_constant(-1)), refined, rough)
