"""The host's code for the `//` and `%` that `idioms` found, which stay calls until the divisor is known.

%q = call i64 @kf_floordiv(i64 %x, i64 8)        =>        %q = ashr i64 %x, 3
"""

import re

from kernelfold.compiler.ir import FLOOR_DIVISIONS

_QUOTIENT, _REMAINDER = FLOOR_DIVISIONS["floordiv"], FLOOR_DIVISIONS["floorrem"]
_BY_CONSTANT = re.compile(
    rf'^  %("[^"]*"|[-\w.$]+) = (?:tail )?call [^@\n]*@({_QUOTIENT}|{_REMAINDER})'
    r"\(i64 (?:noundef |range\([^)]*\) )*(.*), i64 (?:noundef )?([1-9]\d*)\).*$",
    re.MULTILINE,
)
_DECLARATION = re.compile(rf"^declare .*@({_QUOTIENT}|{_REMAINDER})\(.*$", re.MULTILINE)

#: Numba gives 0 for a divisor of 0, and for the least number over -1. Many dividends are in range already.
_DEFINITIONS = f"""
define internal {{ i64, i64 }} @kf_divmod(i64 %x, i64 %d) alwaysinline {{
    %bound = call i64 @llvm.smax(i64 %d, i64 0)
    %is.within = icmp ult i64 %x, %bound
    br i1 %is.within, label %within, label %beyond
within:
    %itself = insertvalue {{ i64, i64 }} zeroinitializer, i64 %x, 1
    ret {{ i64, i64 }} %itself
beyond:
    %is.zero = icmp eq i64 %d, 0
    %is.least = icmp eq i64 %x, {-(2**63)}
    %is.minus.one = icmp eq i64 %d, -1
    %overflows = and i1 %is.least, %is.minus.one
    %is.undefined = or i1 %is.zero, %overflows
    br i1 %is.undefined, label %undefined, label %divide
undefined:
    ret {{ i64, i64 }} zeroinitializer
divide:
    %truncated = sdiv i64 %x, %d
    %rest = srem i64 %x, %d
    %signs = xor i64 %rest, %d
    %signs.differ = icmp slt i64 %signs, 0
    %is.inexact = icmp ne i64 %rest, 0
    %is.over = and i1 %signs.differ, %is.inexact
    %minus.one = sext i1 %is.over to i64
    %quotient = add i64 %truncated, %minus.one
    %period = and i64 %d, %minus.one
    %remainder = add i64 %rest, %period
    %half = insertvalue {{ i64, i64 }} poison, i64 %quotient, 0
    %pair = insertvalue {{ i64, i64 }} %half, i64 %remainder, 1
    ret {{ i64, i64 }} %pair
}}""" + "".join(
    f"""
define internal i64 @{name}(i64 %x, i64 %d) alwaysinline {{
    %pair = call {{ i64, i64 }} @kf_divmod(i64 %x, i64 %d)
    %result = extractvalue {{ i64, i64 }} %pair, {at}
    ret i64 %result
}}"""
    for at, name in enumerate((_QUOTIENT, _REMAINDER))
)


def expand_by_constants(module: str) -> str:
    """In a module that LLVM printed, spell out the calls whose divisor is a positive constant."""

    def expand(call: re.Match[str]) -> str:
        name, function, dividend, divisor = call[1], call[2], call[3], int(call[4])
        if divisor & divisor - 1 == 0:
            if function == _QUOTIENT:
                return f"  %{name} = ashr i64 {dividend}, {divisor.bit_length() - 1}"
            return f"  %{name} = and i64 {dividend}, {divisor - 1}"
        stem = name.strip('"')
        rest, sign, term, fits = (f'%"{stem} {call.start()} {part}"' for part in range(4))
        lines = [f"{rest} = srem i64 {dividend}, {divisor}", f"{sign} = ashr i64 {rest}, 63"]
        if function == _QUOTIENT:
            lines += [f"{term} = sdiv i64 {dividend}, {divisor}", f"%{name} = add i64 {term}, {sign}"]
        else:
            lines += [f"{term} = and i64 {sign}, {divisor}", f"%{name} = add i64 {term}, {rest}"]
            lines += [f"{fits} = icmp ult i64 %{name}, {divisor}", f"call void @llvm.assume(i1 {fits})"]
        return "\n".join(lines)

    return _BY_CONSTANT.sub(expand, module)


def define(module: str) -> str:
    """Give the remaining calls their scalar code."""
    module = _DECLARATION.sub("", module)
    return (
        module + _DEFINITIONS
        if any(f"@{name}(" in module for name in (_QUOTIENT, _REMAINDER, "kf_divmod"))
        else module
    )
