"""libdevice's functions of integers, by their names without the marks of width ("ll", "64")."""

from collections.abc import Callable

from kernelfold.compiler.nvvm_library.terms import Term, width


def _high_product(x: Term, y: Term, signed: bool) -> Term:
    if width(x.kind) < 64:
        return ((x.resize("i64", signed) * y.resize("i64", signed)) >> width(x.kind)).resize(x.kind)
    # In halves, since no vector holds integers of 128 bits.
    low = 0xFFFFFFFF
    first = (x >> 32) * (y & low) + (((x & low) * (y & low)) >> 32)
    second = (x & low) * (y >> 32) + (first & low)
    high = (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32)
    return high - (x < 0).choose(y, 0) - (y < 0).choose(x, 0) if signed else high


def _count(x: Term, intrinsic: str) -> Term:
    return x.llvm(intrinsic, x.body.constant("i1", 0))


def _average(x: Term, y: Term, signed: bool, bias: int) -> Term:
    return (x.resize("i64", signed) + y.resize("i64", signed) + bias) >> 1


def _permute_bytes(x: Term, y: Term, selector: Term) -> Term:
    both, result = x.resize("i64") | (y.resize("i64") << 32), x.like(0)
    for at in range(4):
        shift = (((selector >> 4 * at) & 7) << 3).resize("i64")
        result |= ((both >> shift).resize("i32") & 0xFF) << 8 * at
    return result


FUNCTIONS: dict[str, Callable[..., Term]] = {
    "abs": abs,
    "brev": lambda x: x.llvm("bitreverse"),
    "popc": lambda x: x.llvm("ctpop"),
    "clz": lambda x: _count(x, "ctlz"),
    "ffs": lambda x: x.equals(0).choose(0, _count(x, "cttz") + 1),
    "byte_perm": _permute_bytes,
    "max": lambda x, y: x.llvm("smax", y),
    "min": lambda x, y: x.llvm("smin", y),
    "umax": lambda x, y: x.llvm("umax", y),
    "umin": lambda x, y: x.llvm("umin", y),
    "hadd": lambda x, y: _average(x, y, True, 0),
    "rhadd": lambda x, y: _average(x, y, True, 1),
    "uhadd": lambda x, y: _average(x, y, False, 0),
    "urhadd": lambda x, y: _average(x, y, False, 1),
    "mul24": lambda x, y: (x << 8).signed_shift(8) * (y << 8).signed_shift(8),
    "umul24": lambda x, y: (x & 0xFFFFFF) * (y & 0xFFFFFF),
    "mulhi": lambda x, y: _high_product(x, y, True),
    "umulhi": lambda x, y: _high_product(x, y, False),
    "sad": lambda x, y, z: x.llvm("smax", y) - x.llvm("smin", y) + z,
    "usad": lambda x, y, z: x.llvm("umax", y) - x.llvm("umin", y) + z,
}
