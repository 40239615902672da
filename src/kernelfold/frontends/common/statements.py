"""What a profile needs to know of a statement of Numba's IR: how the source spells it, and where it leads."""

import ast
import dis
import itertools
import operator
import re
from collections import defaultdict
from typing import Any

from kernelfold.compiler.markers import Site
from kernelfold.frontends.common.numba_objects import is_a

_WIDE = ("float64", "complex128")
_SYMBOLS = {
    operator.add: ast.Add, operator.sub: ast.Sub, operator.mul: ast.Mult, operator.truediv: ast.Div,
    operator.floordiv: ast.FloorDiv, operator.mod: ast.Mod, operator.pow: ast.Pow,
    operator.lshift: ast.LShift, operator.rshift: ast.RShift,
    operator.and_: ast.BitAnd, operator.or_: ast.BitOr, operator.xor: ast.BitXor,
}  # fmt: skip
_WEIGHTS = dict.fromkeys(("binop", "inplace_binop", "unary", "call", "iternext", "Branch"), 1)
_WEIGHTS |= dict.fromkeys(("getitem", "static_getitem", "SetItem", "StaticSetItem"), 2)
_DEEPEST = 7
_UNKNOWN = ast.Constant(...)


def describe(lower: Any, statement: Any, array: str) -> Site | None:
    """Return None for a statement that the source does not have."""
    kind = type(statement).__name__
    value: Any = getattr(statement, "value", None)
    operation = getattr(value, "op", type(value).__name__) if kind == "Assign" else kind
    if operation in ("Del", "Arg", "null"):
        return None
    site = Site(statement.loc.filename, statement.loc.line, array, weight=_WEIGHTS.get(operation, 0))
    function = lower.func_ir
    if operation == "static_getitem" and not array:
        return site._replace(weight=0)
    if kind == "Branch":
        labels = statement.truebr, statement.falsebr
        return site._replace(targets=tuple(_next_line(function, label, site.line) for label in labels))
    if kind in ("SetItem", "StaticSetItem"):
        index = statement.index if kind == "SetItem" else statement.index_var or statement.index
        return site._replace(text=ast.unparse(ast.Subscript(*_trees(function, [statement.target, index], 0))))
    if kind != "Assign":
        return site
    is_wide = lower.typeof(statement.target.name).name in _WIDE
    if operation == "Var" and widens(lower, statement):
        # This is a phi's copy, as after `total = 0`.
        made = function._definitions[value.name]
        return site._replace(text=_spelling(function, made[0] if len(made) == 1 else value))
    if widens(lower, statement) or (array and operation != "Var") or (is_wide and _is_cast(lower, value)):
        return site._replace(text=_spelling(function, value))
    if is_wide and operation in ("binop", "inplace_binop", "call"):
        operands = value.args if operation == "call" else [value.lhs, value.rhs]
        if operation != "call" and value.fn in (operator.pow, operator.ipow):
            operands = [value.lhs]
        integers = (each for each in operands if _is_long(lower.typeof(each.name)))
        return site._replace(integers=tuple(_spelling(function, each) for each in integers))
    return site


def silent_sites(lower: Any, statement: Any) -> list[Site]:
    """Return a site for each line that runs just before the statement and has no IR, as `pass` has none."""
    function = lower.func_ir
    if not hasattr(lower, "silent_lines"):
        lower.silent_lines = defaultdict(list)
        for block in list(function.blocks.values())[1:]:
            if block.loc.filename == block.body[0].loc.filename:
                lower.silent_lines[id(block.body[0])].append(block.loc.line)
        first_of_line = {
            each.loc.line: each for block in function.blocks.values() for each in reversed(block.body)
        }
        for before, nop in itertools.pairwise(dis.get_instructions(function.func_id.code)):
            is_within_block = not nop.is_jump_target and before.opcode not in dis.hasjrel
            if nop.opname == "NOP" and is_within_block and before.positions and nop.positions:
                lower.silent_lines[id(first_of_line.get(before.positions.lineno))].append(
                    nop.positions.lineno
                )
    return [Site(statement.loc.filename, line) for line in lower.silent_lines.get(id(statement), ()) if line]


def widens(lower: Any, statement: Any) -> bool:
    """Whether the assignment makes a float64 of a literal, a global or an integer."""
    value = statement.value
    if lower.typeof(statement.target.name).name not in _WIDE:
        return False
    match getattr(value, "op", type(value).__name__):
        case "Const" | "Global" | "FreeVar":
            return True
        case "Var":
            return is_a(lower.typeof(value.name), "Integer")
        case "getattr":
            return is_a(lower.typeof(value.value.name), "Module")
        case "call":
            return getattr(lower.typeof(value.func.name), "typing_key", None) is float
    return False


def _is_cast(lower: Any, value: Any) -> bool:
    return getattr(value, "op", "") == "call" and is_a(lower.typeof(value.func.name), "NumberClass")


def _is_long(kind: Any) -> bool:
    """Numba computes in float64 where a float32 meets such an integer."""
    return is_a(kind, "Integer") and kind.bitwidth >= 32


def _next_line(function: Any, label: int, line: int) -> int:
    for _ in function.blocks:
        block = function.blocks[label]
        if block.loc.line != line:
            return block.loc.line
        # A phi's copies come first, and have the line of the block's last statement.
        own = (each for each in block.body if not is_a(getattr(each, "value", None), "Var", "str"))
        if other := next((each.loc.line for each in own if each.loc.line != line), 0):
            return other
        kind = type(block.terminator).__name__
        if block.terminator.loc.line != line:
            return block.terminator.loc.line
        if kind != "Jump":
            return -function.func_id.code.co_firstlineno if kind == "Return" else 0
        label = block.terminator.target
    return 0


def source_name(function: Any, variable: Any) -> str:
    """Inlining puts the callee's name and a number before the names of its variables."""
    name, code = variable.unversioned_name.partition(".")[0], function.func_id.code
    return name if name in (*code.co_varnames, *code.co_cellvars) else re.sub(r"^\w+_v\d+_", "", name)


def _spelling(function: Any, value: Any) -> str:
    return ast.unparse(_tree(function, value, 0))


def _trees(function: Any, values: Any, depth: int) -> list[Any]:
    return [_tree(function, value, depth + 1) for value in values]


def _tree(function: Any, value: Any, depth: int) -> ast.expr:
    """Follow the compiler's temporaries back to the source's expression."""
    if depth > _DEEPEST:
        return _UNKNOWN
    match getattr(value, "op", type(value).__name__):
        case "Var":
            if not value.is_temp:
                return ast.Name(source_name(function, value))
            made = function._definitions[value.name]
            return _tree(function, made[0], depth) if len(made) == 1 and made[0] is not value else _UNKNOWN
        case "Const":
            return _tree(function, value.value, depth)
        case "Global" | "FreeVar":
            return ast.Name(value.name)
        case "int" | "float" | "complex" | "str" | "bool":
            return ast.Constant(value)
        case "tuple" | "build_tuple":
            return ast.Tuple(_trees(function, getattr(value, "items", value), depth))
        case "getattr":
            return ast.Attribute(_tree(function, value.value, depth + 1), value.attr)
        case "getitem" | "static_getitem":
            index = value.index if value.op == "getitem" else value.index_var or value.index
            return ast.Subscript(*_trees(function, [value.value, index], depth))
        case "binop" if value.fn in _SYMBOLS:
            left, right = _trees(function, [value.lhs, value.rhs], depth)
            return ast.BinOp(left, _SYMBOLS[value.fn](), right)
        case "call":
            callee, *arguments = _trees(function, [value.func, *value.args], depth)
            return ast.Call(callee, arguments, [])
    return _UNKNOWN
