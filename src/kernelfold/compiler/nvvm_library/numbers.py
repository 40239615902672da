"""Conversions among all of CUDA's numbers, by PTX's names. Reals of 8 and 16 bits are kept as integers."""

from kernelfold.compiler.nvvm_library import rounding
from kernelfold.compiler.nvvm_library.terms import Term

KINDS = {
    **{f"{sign}{bits}": f"i{bits}" for sign in "sub" for bits in (8, 16, 32, 64)},
    "f16": "i16", "bf16": "i16", "f32": "float", "f64": "double",
    **dict.fromkeys(("e5m2", "e4m3", "e8m0", "bool"), "i8"),
}  # fmt: skip
SMALL_REALS = ("f16", "bf16", "e5m2", "e4m3", "e8m0")
_NAN = float("nan")
#: Each has its bits of fraction, the exponent's bias, and the code of the greatest finite number.
_EIGHT_BITS = {"e5m2": (2, 15, 0x7B), "e4m3": (3, 7, 0x7E)}


def widen(x: Term, name: str) -> Term:
    """Return a small real as a float, which is exact. Any other number stays as it is."""
    if name == "f16":
        return x.cast("bitcast", "half").resize("float")
    if name == "bf16":
        return (x.resize("i32") << 16).cast("bitcast", "float")
    if name == "e5m2":
        return widen(x.resize("i16") << 8, "f16")
    if name == "e4m3":
        scaled = widen((x.resize("i16", signed=True) << 7) & ~0x4000, "f16")
        return (x & 0x7F).equals(0x7F).choose(_NAN, scaled * 256)
    if name == "e8m0":
        power = (x.resize("i32") << 23).cast("bitcast", "float")
        return x.equals(-1).choose(_NAN, x.equals(0).choose(2.0**-127, power))
    return x


def narrow(x: Term, name: str, mode: str = "rn") -> Term:
    """Return a float as a small real. Any other number stays as it is."""
    if name in _EIGHT_BITS:
        return to_eight_bits(x, name, None)
    if name == "e8m0":
        return to_exponent(x, None, None)
    if name not in SMALL_REALS:
        return x
    if name == "f16":
        near = x.resize("half").bits()
    else:
        near = x.is_nan().choose(0x7FFF, _drop_bits(x.bits(), 16)).resize("i16")
    back = widen(near, name)
    return rounding.step(near, x > back, x < back, mode)


def _drop_bits(bits: Term, count: int) -> Term:
    """Round to the nearest, and ties to even."""
    return (bits + ((bits >> count) & 1) + ((1 << count - 1) - 1)) >> count


def to_eight_bits(x: Term, name: str, saturates: Term | None) -> Term:
    """None saturates, as the constructors do."""
    fraction, bias, greatest = _EIGHT_BITS[name]
    size = abs(x)
    normal = _drop_bits(size.bits(), 23 - fraction) - ((127 - bias) << fraction)
    subnormal = rounding.to_integer(size * 2.0 ** (bias - 1 + fraction), "i32", True, "rn")
    limit = greatest if saturates is None else saturates.choose(greatest, greatest + 1)
    code = (size < 2.0 ** (1 - bias)).choose(subnormal, normal).llvm("umin", limit)
    return x.is_nan().choose(0x7F, code | x.sign_bit().choose(0x80, 0)).resize("i8")


def to_exponent(x: Term, saturates: Term | None, upwards: Term | None) -> Term:
    """Convert to the format e8m0, which is a power of two.

    None saturates and rounds up, as the constructors do.
    """
    bits = abs(x).bits()
    inexact = (bits & 0x7FFFFF).differs(0) & (bits > 0x400000)
    code = (bits >> 23) + (inexact if upwards is None else inexact & upwards).resize("i32")
    limit = 254 if saturates is None else saturates.choose(254, 255)
    return x.is_nan().choose(255, code.llvm("umin", limit)).resize("i8")


def convert(x: Term, source: str, target: str, mode: str) -> Term:
    if source == target:
        return x
    x, signed = widen(x, source), source[0] == "s"
    if target == "bool":
        return (~x.equals(0)).resize("i8")
    if target in SMALL_REALS:
        return narrow(rounding.to_real(x, "float", signed, "odd"), target, mode)
    if target[0] == "f":
        return rounding.to_real(x, KINDS[target], signed, mode)
    if x.is_real:
        return rounding.to_integer(x, KINDS[target], target[0] == "s", mode)
    return x.resize(KINDS[target], signed)


def saturate(x: Term) -> Term:
    """Clamp between 0 and 1; a NaN becomes 0."""
    return (x > 0).choose((x < 1).choose(x, 1), 0)
