"""The units that profilers scale to suit each value."""

import re
from decimal import Decimal

_NANOSECONDS = {
    f"{prefix}{second}": Decimal(10) ** power
    for prefix, power in {"": 9, "m": 6, "u": 3, "\u00b5": 3, "\u03bc": 3, "n": 0}.items()
    for second in ("s", "sec", "second", "seconds")
}
_PREFIXED = re.compile(r"([KMGTP]?)(byte|bytes|B|hz|Hz)")


def is_time(unit: str) -> bool:
    return unit in _NANOSECONDS


def base_unit(unit: str, kilo: int = 1000) -> tuple[str, Decimal]:
    """`Gbyte/second` is 10**9 of `byte/s`. Times are nanoseconds, but rates are per second."""
    top, _, bottom = unit.partition("/")
    factor = Decimal(1)
    if is_time(top):
        top, factor = "ns", _NANOSECONDS[top]
    elif prefixed := _PREFIXED.fullmatch(top):
        top = "hz" if prefixed[2].lower() == "hz" else "byte"
        factor = Decimal(kilo) ** ("KMGTP".index(prefixed[1]) + 1 if prefixed[1] else 0)
    if is_time(bottom):
        bottom, factor = "s", factor * _NANOSECONDS["s"] / _NANOSECONDS[bottom]
    return f"{top}/{bottom}" if bottom else top, factor


def in_base_unit(value: Decimal, unit: str, kilo: int = 1000) -> int | float:
    if unit:
        value *= base_unit(unit, kilo)[1]
    return int(value) if value == value.to_integral_value() else float(value)
