"""The special functions that the C library lacks, on doubles."""

import math

from kernelfold.compiler.nvvm_library.terms import Term

_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def _inverse_error(inner: Term, tail: Term) -> Term:
    """Return the x >= 0 with erf(x) = inner and erfc(x) = tail. The smaller of the two is the precise one."""
    # Abramowitz and Stegun's 26.2.23 gives three digits, and each step of Halley's method triples them.
    t = (2 * (math.log(2) - tail.llvm("log"))).llvm("sqrt")
    ratio = (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    x = (inner < 0.1).choose(inner * _HALF_ROOT_PI, (t - ratio) * math.sqrt(0.5))
    for _ in range(3):
        residue = (inner < 0.5).choose(x.libm("erf") - inner, tail - x.libm("erfc"))
        newton = residue / (-x * x).llvm("exp") * _HALF_ROOT_PI
        x = x - newton / (1 + x * newton)
    return tail.equals(0).choose(math.inf, x)


def erfinv(y: Term) -> Term:
    return _inverse_error(abs(y), 1 - abs(y)).llvm("copysign", y)


def erfcinv(y: Term) -> Term:
    return _inverse_error(abs(1 - y), (y > 1).choose(2 - y, y)).llvm("copysign", 1 - y)


def erfcx(x: Term) -> Term:
    square = (x * x).fenced()
    near = square.llvm("exp") * x.libm("erfc") * (1 + x.llvm("fma", x, -square))
    series, ratio = x.like(1), 0.5 / square
    for odd in range(15, 0, -2):
        series = 1 - odd * ratio * series
    return (x > 25).choose(series / x * (1 / math.sqrt(math.pi)), (x < -27).choose(math.inf, near))


def normcdf(x: Term) -> Term:
    return 0.5 * (x * -math.sqrt(0.5)).libm("erfc")


def normcdfinv(p: Term) -> Term:
    return erfcinv(2 * p) * -math.sqrt(2)


def _turned(x: Term, quarters: int) -> Term:
    """Return sin(pi * x + quarters * pi / 2), reduced exactly to within an eighth of a turn of an axis."""
    turn = x - 2 * (x * 0.5).llvm("trunc")
    halves = (2 * turn).llvm("rint")
    angle = (turn - 0.5 * halves) * math.pi
    quadrant = x.body.call("i32", "llvm.fptosi.sat.i32.f64", halves) + quarters
    value = (quadrant & 1).equals(0).choose(angle.llvm("sin"), angle.llvm("cos"))
    return (quadrant & 2).equals(0).choose(value, 0 - value)


def sinpi(x: Term) -> Term:
    value = _turned(x, 0)
    return value.equals(0).choose(value.llvm("copysign", x), value)


def cospi(x: Term) -> Term:
    return _turned(x, 1)


def rcbrt(x: Term) -> Term:
    return 1 / x.libm("cbrt")


FUNCTIONS = {
    function.__name__: function
    for function in (erfinv, erfcinv, erfcx, normcdf, normcdfinv, sinpi, cospi, rcbrt)
}
