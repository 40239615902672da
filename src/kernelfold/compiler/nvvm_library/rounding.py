"""Arithmetic and conversions in CUDA's rounding modes, on a processor that stays in round-to-nearest.

Each finds the nearest result and on which side of it the exact one lies, and steps to a neighbour if it must.
The modes are "rn", "rz", "ru" and "rd", and "odd", after which a second rounding to fewer bits is exact.
"""

from kernelfold.compiler.nvvm_library.terms import Term, width

_TO_WHOLE = {"rn": "rint", "rz": "trunc", "ru": "ceil", "rd": "floor"}


def step(bits: Term, above: Term, below: Term, mode: str) -> Term:
    """Return the bits of the result, from those of the nearest one."""
    if mode == "rn":
        return bits
    negative = bits < 0
    if mode in ("ru", "rd"):
        outwards = negative.choose(-1, 1, bits.kind)
        return above.choose(bits + outwards, bits) if mode == "ru" else below.choose(bits - outwards, bits)
    truncated = bits - negative.choose(above, below).resize(bits.kind)
    return truncated if mode == "rz" else truncated | (above | below).resize(bits.kind)


def _settle(near: Term, above: Term, below: Term, mode: str) -> Term:
    return step(near.bits(), above, below, mode).cast("bitcast", near.kind)


def _sides(x: Term, y: Term, z: Term) -> tuple[Term, Term]:
    """Whether x * y + z is above and below zero. A residue that underflows keeps its sign; a true 0 is +0."""
    residue = x.llvm("fma", y, z)
    known = ~residue.is_nan()
    return known & (-x).llvm("fma", y, -z).sign_bit(), known & residue.sign_bit()


def _two_sum(x: Term, y: Term) -> tuple[Term, Term]:
    total, ordered = x + y, abs(x) >= abs(y)
    return total, ordered.choose(y, x) - (total - ordered.choose(x, y))


def _settle_sum(near: Term, error: Term, finite: Term, mirrored: Term, mode: str) -> Term:
    """`mirrored` is the sum of the negated terms: terms that cancel give -0 when rounding down."""
    error = (finite & near.is_infinite()).choose(-near.resize(error.kind), error)
    result = _settle(near, error > 0, error < 0, mode)
    return (near.equals(0) & error.equals(0)).choose(-mirrored, result) if mode == "rd" else result


def add(x: Term, y: Term, mode: str) -> Term:
    x, y = x.fenced(), y.fenced()
    if mode == "rn":
        return x + y
    return _settle_sum(*_two_sum(x, y), x.is_finite() & y.is_finite(), -x - y, mode)


def multiply(x: Term, y: Term, mode: str) -> Term:
    near = (x * y).fenced()
    return _settle(near, *_sides(x, y, -near), mode)


def divide(x: Term, y: Term, mode: str) -> Term:
    near = x / y
    more, less = _sides(-near, y, x)
    return _settle(near, (y < 0).choose(less, more), (y < 0).choose(more, less), mode)


def root(x: Term, mode: str) -> Term:
    near = x.llvm("sqrt")
    return _settle(near, *_sides(-near, near, x), mode)


def fma(x: Term, y: Term, z: Term, mode: str) -> Term:
    """The error is found as by Boldo and Muller, in doubles: exactly, unless x * y leaves their range."""
    near = x.llvm("fma", y, z)
    if mode == "rn":
        return near
    a, b, c = (term.resize("double") for term in (x, y, z))
    product = (a * b).fenced()
    small, smallest = _two_sum(c, a.llvm("fma", b, -product))
    large, rest = _two_sum(product, small)
    error = ((large - near.resize("double")) + rest) + smallest
    finite = x.is_finite() & y.is_finite() & z.is_finite()
    return _settle_sum(near, error, finite, (-x).llvm("fma", y, -z), mode)


def to_whole(x: Term, mode: str) -> Term:
    return x.llvm(_TO_WHOLE[mode])


def to_integer(x: Term, kind: str, signed: bool, mode: str) -> Term:
    """The conversion saturates.

    As in PTX, a NaN becomes 0, or the sign bit alone if either type has 64 bits.
    """
    name = f"llvm.fpto{'us'[signed]}i.sat.{kind}.f{width(x.kind)}"
    result = x.body.call(kind, name, to_whole(x, mode))
    return x.is_nan().choose(-1 << width(kind) - 1, result) if 64 in (width(kind), width(x.kind)) else result


def to_real(x: Term, kind: str, signed: bool, mode: str) -> Term:
    """Convert a real or an integer to a float or a double."""
    if x.is_real:
        near = x.resize(kind)
        if width(kind) >= width(x.kind):
            return near
        back = near.resize(x.kind)
        return _settle(near, x > back, x < back, mode)
    sign = "us"[signed]
    near = x.cast(f"{sign}itofp", kind)
    if mode == "rn" or width(x.kind) <= 16:
        return near
    back = to_integer(near, x.kind, signed, "rz")
    beyond = near >= 2.0 ** (width(x.kind) - signed)
    return _settle(near, x.compare(f"{sign}gt", back), x.compare(f"{sign}lt", back) | beyond, mode)
