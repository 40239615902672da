"""Which statements of Numba's IR get `markers`, and what those say.

`lower` is a package's lowering of one function.
"""

import dis
import linecache
import re
from typing import Any

from kernelfold import environment, variables
from kernelfold.compiler.markers import INDEX_BITS, Site, exceptions, sites
from kernelfold.frontends.common import statements
from kernelfold.frontends.common.callees import GENERATORS
from kernelfold.frontends.common.compilation import under_way
from kernelfold.frontends.common.numba_objects import is_a
from kernelfold.user_code import is_users

#: An index with more axes is not packed.
MOST_AXES = 7
_MEMORY = ("Array", "Record", "CPointer", "ArrayIterator", "NumpyFlatType")

_numbers: dict[Site, int] = {}


def gets_markers(function: Any) -> bool:
    """Mark only what Numba can be made to forget, or it would put markers into later units."""
    compilation = under_way()
    if not (compilation and compilation.marked_for):
        return False
    if environment.users_variable(variables.SANITIZE):
        # Such a process compiles nothing without markers.
        return True
    is_ours = any(
        each.spec.function is function for each in (compilation.kernel, *compilation.dispatchers) if each
    )
    return is_ours or function.__module__ == GENERATORS or (compilation.knows_callees and is_users(function))


def is_for_counts() -> bool:
    compilation = under_way()
    return compilation is not None and compilation.marked_for == "counts"


def number_of(site: Site) -> int:
    if site not in _numbers:
        _numbers[site] = len(sites)
        sites.append(site)
    return _numbers[site]


def number_of_exception(name: str | None, arguments: Any) -> int:
    exceptions.append(": ".join([name or "an exception", *map(str, arguments or ())]))
    return len(exceptions) - 1


def packing(axes: int) -> tuple[int, int]:
    """Return the bits of a packed index that count its axes, and how many bits each axis gets."""
    return axes << INDEX_BITS, INDEX_BITS // axes


def callee_of(lower: Any, statement: Any) -> Any:
    """Return the function that the statement calls, or None."""
    call: Any = getattr(statement, "value", None)
    return (
        getattr(lower.typeof(call.func.name), "typing_key", None)
        if getattr(call, "op", "") == "call"
        else None
    )


def makes_addresses(lower: Any, statement: Any) -> bool:
    """Whether it reaches memory by a way that has no bounds."""
    if is_a(statement, "Assign") and not is_a(statement.value, "Expr") or is_a(statement, "Del"):
        return False
    used = statement.value.list_vars() if is_a(statement, "Assign") else statement.list_vars()
    callee, kinds = callee_of(lower, statement), [lower.typeof(variable.name) for variable in used]
    is_intrinsic = hasattr(callee, "_defn") and is_users(callee._defn)
    return any(
        is_a(kind, "CPointer") or kind.name == "void*" or (is_intrinsic and is_a(kind, *_MEMORY))
        for kind in kinds
    )


def sites_of(lower: Any, statement: Any) -> list[Site]:
    site = _site_to_check(lower, statement)
    if not is_for_counts():
        return [site] if site else []
    own = statements.describe(lower, statement, site.array if site else "")
    return statements.silent_sites(lower, statement) + ([own] if own else [])


def _site_to_check(lower: Any, statement: Any) -> Site | None:
    place, kind = (statement.loc.filename, statement.loc.line), type(statement).__name__
    if kind == "Return":
        last = max(line for _, line in dis.findlinestarts(lower.func_ir.func_id.code) if line)
        is_spelt_out = re.search(r"\breturn\b", linecache.getline(*place).partition("#")[0])
        return Site(*place, returns_early=bool(is_spelt_out) and place[1] < last)
    if kind == "Assign":
        statement = statement.value
        if not hasattr(statement, "op"):
            return None
    elif kind not in ("SetItem", "StaticSetItem", "SetAttr", "Print"):
        return None
    used = [variable for variable in statement.list_vars() if is_a(lower.typeof(variable.name), *_MEMORY)]
    is_call = getattr(statement, "op", "") == "call"
    return Site(*place, _spell(lower.func_ir, used[0]) if used else "") if used or is_call else None


def _spell(function: Any, variable: Any) -> str:
    """Follow the compiler's temporaries back to a name of the source."""
    suffix, seen = "", set()
    while variable.is_temp and variable.name not in seen:
        seen.add(variable.name)
        made: Any = next(iter(function._definitions[variable.name]), None)
        operation = getattr(made, "op", "")
        if is_a(made, "Global", "FreeVar"):
            return made.name + suffix
        if is_a(made, "Var") or operation == "phi":
            variable = made if is_a(made, "Var") else made.incoming_values[0]
        elif operation in ("getattr", "getitem", "static_getitem", "getiter"):
            step = f".{made.attr}" if operation == "getattr" else "" if operation == "getiter" else "[…]"
            variable, suffix = made.value, step + suffix
        if not is_a(variable, "Var"):
            return ""
    return "" if variable.is_temp else statements.source_name(function, variable) + suffix
