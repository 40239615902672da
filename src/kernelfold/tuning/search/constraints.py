"""The expressions that rule variants out."""

import ast
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from kernelfold.sweep.config.table import TomlTable
from kernelfold.text import shorten, suggest

_MOST_NODES = 300
_MOST_BITS = 4096
_FUNCTIONS = {"min": min, "max": max, "abs": abs}
_SYNTAX = (
    ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.List, ast.Call, ast.IfExp,
    ast.BoolOp, ast.boolop, ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop, ast.Compare, ast.cmpop,
)  # fmt: skip
#: These operators can make a huge value of small ones.
_GROWING = {"Pow": operator.pow, "LShift": operator.lshift, "Mult": operator.mul, "Mod": operator.mod}


@dataclass(frozen=True)
class Constraint:
    text: str
    code: CodeType
    table: TomlTable

    def holds(self, values: Mapping[str, object]) -> bool:
        try:
            return bool(eval(self.code, _SCOPE, values))
        except (ArithmeticError, TypeError, ValueError) as error:
            where = ", ".join(f"{name}={value!r}" for name, value in values.items())
            self.table.fail("constraints", f"{self.text!r} cannot be worked out for {where}: {error}")


def read_constraints(table: TomlTable, names: Sequence[str]) -> list[Constraint]:
    """They are Python expressions with no attributes, subscripts or calls but of min, max and abs."""
    constraints = []
    for text in table.texts("constraints"):
        try:
            tree = ast.parse(" ".join(text.split()), mode="eval")
        except SyntaxError:
            example = '"THREADS * ITEMS <= 4096"'
            table.fail("constraints", f"{shorten(text, 200)!r} is not an expression, such as {example}")
        except (RecursionError, MemoryError):
            tree = None
        if tree is None or sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > _MOST_NODES:
            problem = f"the limit is {_MOST_NODES} operands and operators; split it into several"
            table.fail("constraints", f"{shorten(text, 200)!r}: {problem}")
        for node in ast.walk(tree):
            if not isinstance(node, _SYNTAX):
                table.fail(
                    "constraints", f"{text!r}: use arithmetic, comparisons, and, or, not, min, max, abs"
                )
            if isinstance(node, ast.Name) and node.id not in (*names, *_FUNCTIONS):
                problem = f"{node.id} is not a parameter, a {{ct}} axis or `machine`"
                table.fail("constraints", f"{text!r}: {problem}; {suggest(node.id, names)}")
        bounded = ast.fix_missing_locations(_Bounding().visit(tree))
        constraints.append(Constraint(text, compile(bounded, "constraint", "eval"), table))
    return constraints


class _Bounding(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = type(node.op).__name__
        if name not in _GROWING:
            return node
        return ast.Call(ast.Name(_BOUNDED, ast.Load()), [ast.Constant(name), node.left, node.right], [])


def _bounded(name: str, left: Any, right: Any) -> Any:
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        raise TypeError("arithmetic needs numbers")
    if isinstance(left, int) and isinstance(right, int):
        bits = max(left.bit_length() - 1, 0)
        if {"Pow": bits * right, "LShift": bits + right}.get(name, 0) > _MOST_BITS:
            raise OverflowError(f"a value is over the limit of {_MOST_BITS} bits")
    return _GROWING[name](left, right)


#: No parameter can have this name.
_BOUNDED = "bounded operator"
_SCOPE = {"__builtins__": {**_FUNCTIONS, _BOUNDED: _bounded}}
