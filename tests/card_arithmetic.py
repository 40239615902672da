"""What a card makes of the operations that LLVM leaves undefined, from the PTX manual, in plain Python."""

import functools
import math
import operator

import numpy as np

LEAST = -(2**63)
INTEGERS = [
    0,
    1,
    -1,
    2,
    7,
    31,
    32,
    63,
    64,
    65,
    127,
    -64,
    -9,
    2**31,
    2**32,
    2**32 + 3,
    2**62,
    2**63 - 1,
    LEAST,
]
REALS = [0.0, -0.0, 0.75, -0.75, -1.0, -40.0, 127.5, 128.0, 255.5, 300.0, -129.0, 32768.0, 65536.0, -32769.0]
REALS += [2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**63), 2.0**64, 2.0**100, -(2.0**100)]
REALS += [math.inf, -math.inf, math.nan]

_limits = functools.cache(np.iinfo)


def wrap(kind, value):
    limits = _limits(kind)
    return (int(value) - limits.min) % (1 << limits.bits) + limits.min


def convert(kind, real, value):
    """To this type of integer. `real` is the type that the value has, if it is a float."""
    if not isinstance(value, float):
        return wrap(kind, value)
    limits = _limits(kind.replace("int8", "int16"))
    if math.isnan(value):
        return wrap(kind, 1 << limits.bits - 1 if limits.bits == 64 or real is np.float64 else 0)
    return wrap(kind, max(limits.min, min(value, limits.max)))


_OPERATORS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "BitXor": operator.xor,
    "Abs": abs,
    "Negate": operator.neg,
    "LShift": lambda x, y: x << min(y % 2**32, 64),
    "RShift": lambda x, y: x >> min(y % 2**32, 64),
    # Numba gives 0 for these two cases, and the card never sees them.
    "FloorDiv": lambda x, y: 0 if y == 0 or (x, y) == (LEAST, -1) else x // y,
    "Mod": lambda x, y: x % y if y else 0,
}


def operate(name, *operands):
    result = _OPERATORS[name.removeprefix("Unsigned")](*operands)
    return result if isinstance(result, float) else wrap("uint64" if "Unsigned" in name else "int64", result)
