"""Straight-line IR, written as Python expressions."""

import struct
from collections.abc import Callable
from typing import Any

_REALS = {"half": 16, "float": 32, "double": 64}


def width(kind: str) -> int:
    return _REALS.get(kind) or int(kind[1:])


def _operator(real: str, integer: str, swapped: bool = False) -> Callable[["Term", Any], "Term"]:
    def apply(self: "Term", other: Any) -> "Term":
        left, right = (self.like(other), self) if swapped else (self, self.like(other))
        return self.body.emit(self.kind, f"{real if self.is_real else integer} {left}, {right.text}")

    return apply


def _comparison(real: str, integer: str) -> Callable[["Term", Any], "Term"]:
    return lambda self, other: self.compare(real if self.is_real else integer, other)


class Term:
    """A value. Python's operators take integers as signed, but for `>>`, and are false of a NaN."""

    def __init__(self, body: "Body", kind: str, text: str) -> None:
        self.body, self.kind, self.text = body, kind, text
        self.is_real = kind in _REALS

    def __str__(self) -> str:
        return f"{self.kind} {self.text}"

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add", True)
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul", True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", True)
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rlshift__ = _operator("", "shl"), _operator("", "shl", True)
    __rshift__, signed_shift = _operator("", "lshr"), _operator("", "ashr")
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals, differs = _comparison("oeq", "eq"), _comparison("one", "ne")

    def __neg__(self) -> "Term":
        return self.body.emit(self.kind, f"fneg {self}") if self.is_real else 0 - self

    def __invert__(self) -> "Term":
        return self ^ -1

    def __abs__(self) -> "Term":
        return self.llvm("fabs") if self.is_real else (self < 0).choose(-self, self)

    def like(self, other: Any) -> "Term":
        return other if isinstance(other, Term) else self.body.constant(self.kind, other)

    def compare(self, predicate: str, other: Any) -> "Term":
        return self.body.emit("i1", f"{'if'[self.is_real]}cmp {predicate} {self}, {self.like(other).text}")

    def choose(self, yes: Any, no: Any, kind: str = "i32") -> "Term":
        """`kind` counts if both are Python numbers."""
        model = next((term for term in (yes, no) if isinstance(term, Term)), Term(self.body, kind, ""))
        return self.body.emit(model.kind, f"select {self}, {model.like(yes)}, {model.like(no)}")

    def cast(self, operation: str, kind: str) -> "Term":
        return self if kind == self.kind else self.body.emit(kind, f"{operation} {self} to {kind}")

    def resize(self, kind: str, signed: bool = False) -> "Term":
        grow, shrink = ("fpext", "fptrunc") if self.is_real else ("sext" if signed else "zext", "trunc")
        return self.cast(grow if width(kind) > width(self.kind) else shrink, kind)

    def llvm(self, intrinsic: str, *others: Any) -> "Term":
        """Call an intrinsic whose result has this type."""
        name = f"llvm.{intrinsic}.{'if'[self.is_real]}{width(self.kind)}"
        return self.body.call(self.kind, name, self, *map(self.like, others))

    def libm(self, name: str, *others: "Term", result: str = "") -> "Term":
        return self.body.call(result or self.kind, c_name(name, self.kind), self, *others)

    def bits(self) -> "Term":
        return self.cast("bitcast", f"i{width(self.kind)}")

    def is_nan(self) -> "Term":
        return self.compare("uno", 0)

    def is_finite(self) -> "Term":
        return abs(self) < float("inf")

    def is_infinite(self) -> "Term":
        return abs(self).equals(float("inf"))

    def sign_bit(self) -> "Term":
        return self.bits() < 0

    def fenced(self) -> "Term":
        """Return the same value, which is never fused with what made it or what uses it."""
        return self.llvm("arithmetic.fence")

    def load(self, kind: str) -> "Term":
        return self.body.emit(kind, f"load {kind}, {self}")

    def store(self, value: "Term") -> None:
        self.body.emit("void", f"store {value}, {self}")


class Body:
    def __init__(self, parameters: list[str]) -> None:
        self.arguments = [Term(self, kind, f"%{chr(ord('a') + at)}") for at, kind in enumerate(parameters)]
        self._lines: list[str] = []

    def emit(self, kind: str, text: str) -> Term:
        name = f"%t{len(self._lines)}"
        self._lines.append(text if kind == "void" else f"{name} = {text}")
        return Term(self, kind, name)

    def constant(self, kind: str, value: Any) -> Term:
        if kind not in _REALS:
            return Term(self, kind, str(int(value)))
        if kind == "float":
            (value,) = struct.unpack("f", struct.pack("f", value))
        return Term(self, kind, "0x" + struct.pack(">d", value).hex())

    def call(self, result: str, name: str, *arguments: Term) -> Term:
        return self.emit(result, f"call {result} @{name}({', '.join(map(str, arguments))})")

    def returning(self, value: Term | None, result: str) -> str:
        """Return the instructions. A truth is widened to the result's type."""
        if result == "void" or value is None:
            return "\n".join([*self._lines, "ret void"])
        value = value if value.kind == result else value.resize(result)
        return "\n".join([*self._lines, f"ret {value}"])


def c_name(function: str, kind: str) -> str:
    """Return the C library's name for a function of this type."""
    return f"{function}f" if kind == "float" else function
