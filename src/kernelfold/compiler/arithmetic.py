"""Giving the card's meaning to the operations that LLVM leaves undefined.

LLVM may delete whatever depends on such an operation, and does once folding shows it the operands. Each is
therefore rewritten to select the result that PTX defines, wherever its operands are at the edge.
"""

import re
from collections.abc import Callable

_VALUE = r'%"[^"]*"|[-\w.+]+'
_BINARY = re.compile(
    rf'^  %"([^"]*)" = (shl|lshr|ashr|sdiv|srem) (i\d+) ({_VALUE}), (%"[^"]*"|-?\d+)(, !dbg !\d+)?$',
    re.MULTILINE,
)
_CONVERSION = re.compile(
    rf'^  %"([^"]*)" = (fpto[su]i) (float|double) ({_VALUE}) to (i\d+)(, !dbg !\d+)?$', re.MULTILINE
)
_NO_SIGNED_WRAP = re.compile(r'^(  %"[^"]*" = (?:add|sub|mul)) nsw ', re.MULTILINE)
_IS_CONSTANT = 'declare i1 @"llvm.is.constant.i1"(i1)'


def define_edges(module: str, is_native: bool) -> str:
    """Rewrite a unit's module. If the target `is_native`, its own instructions give these results.

    Only what the compiler can work out then needs the select, and other code stays as stock Numba's is.
    """

    def rewriter(rule: Callable[..., None]) -> Callable[[re.Match[str]], str]:
        def rewrite(found: re.Match[str]) -> str:
            name, *operands, location = found.groups("")
            code = _Replacement(name, is_native)
            rule(code, *operands)
            return "\n".join(f"  {line}{location}" for line in code.lines) or found[0]

        return rewrite

    # Signed sums and products wrap on the card.
    module = _NO_SIGNED_WRAP.sub(r"\1 ", module)
    module = _CONVERSION.sub(rewriter(_conversion), _BINARY.sub(rewriter(_binary), module))
    return f"{module}\n{_IS_CONSTANT}\n" if "llvm.is.constant" in module else module


class _Replacement:
    """The instructions that take the place of one, whose name the last of them gets."""

    def __init__(self, name: str, is_native: bool) -> None:
        self._name, self._is_native = name, is_native
        self.lines: list[str] = []

    def emit(self, text: str) -> str:
        value = f'%"{self._name} edge {len(self.lines)}"'
        self.lines.append(f"{value} = {text}")
        return value

    def edge(self, test: str) -> str:
        """Return whether the select has to step in."""
        at_edge = self.emit(test)
        if not self._is_native:
            return at_edge
        is_known = self.emit(f'call i1 @"llvm.is.constant.i1"(i1 {at_edge})')
        return self.emit(f"select i1 {is_known}, i1 {at_edge}, i1 false")

    def select(self, condition: str, kind: str, yes: object, no: str) -> str:
        return self.emit(f"select i1 {condition}, {kind} {yes}, {kind} {no}")

    def finish(self, text: str) -> None:
        self.lines.append(f'%"{self._name}" = {text}')


def _binary(code: _Replacement, op: str, kind: str, left: str, right: str) -> None:
    is_literal, width = not right.startswith("%"), int(kind[1:])
    if op in ("sdiv", "srem"):
        if not is_literal or int(right) == -1:
            _division(code, op, kind, left, right)
    elif not (is_literal and 0 <= int(right) < width):
        _shift(code, op, kind, left, right)


def _shift(code: _Replacement, op: str, kind: str, value: str, amount: str) -> None:
    """PTX reads the low 32 bits of the amount, unsigned. From the width on, every bit is shifted out."""
    width = int(kind[1:])
    low = code.emit(f"and {kind} {amount}, {2**32 - 1}") if width > 32 else amount
    has_high_bits = code.edge(f"icmp ne {kind} {amount}, {low}")
    amount = code.select(has_high_bits, kind, low, amount)
    too_far = code.edge(f"icmp uge {kind} {low}, {width}")
    shifted = f"{op} {kind} {value}, {code.select(too_far, kind, width - 1, amount)}"
    code.finish(shifted if op == "ashr" else f"select i1 {too_far}, {kind} 0, {kind} {code.emit(shifted)}")


def _division(code: _Replacement, op: str, kind: str, dividend: str, divisor: str) -> None:
    """The least number over -1 wraps to itself. Numba already branches round every divisor of zero."""
    least = -(1 << int(kind[1:]) - 1)
    is_least, is_minus_one = (
        code.emit(f"icmp eq {kind} {dividend}, {least}"),
        code.emit(f"icmp eq {kind} {divisor}, -1"),
    )
    overflows = code.edge(f"and i1 {is_least}, {is_minus_one}")
    divided = f"{op} {kind} {code.select(overflows, kind, 0, dividend)}, {divisor}"
    code.finish(
        divided if op == "srem" else f"select i1 {overflows}, {kind} {least}, {kind} {code.emit(divided)}"
    )


def _conversion(code: _Replacement, op: str, real: str, value: str, kind: str) -> None:
    """`cvt.rzi` saturates. It has no 8-bit form, so a byte is the low half of the 16-bit result.

    A NaN becomes the sign bit alone if either type has 64 bits, and otherwise 0.
    """
    width = max(int(kind[1:]), 16)
    wide, sign_bit = f"i{width}", -(1 << width - 1)
    least, beyond = (sign_bit, -sign_bit) if op == "fptosi" else (0, 1 << width)
    result = code.emit(f"{op} {real} {value} to {wide}")
    for test, limit, saturated in (
        ("olt", least, least),
        ("oge", beyond, beyond - 1 if op == "fptosi" else -1),
        ("uno", 0, sign_bit if width == 64 or real == "double" else 0),
    ):
        result = code.select(code.edge(f"fcmp {test} {real} {value}, {limit}.0"), wide, saturated, result)
    code.finish(f"{'bitcast' if wide == kind else 'trunc'} {wide} {result} to {kind}")
