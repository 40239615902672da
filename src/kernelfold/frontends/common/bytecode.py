"""What a function's code refers to."""

import opcode
import types
from typing import Any, NamedTuple

_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_IMPORT_NAME = opcode.opmap["IMPORT_NAME"]


class References(NamedTuple):
    """These cover the functions that are defined inside the code, too."""

    globals: set[str]
    imports: set[str]
    #: All the names of globals, attributes and modules.
    names: set[str]


def references(code: types.CodeType) -> References:
    found, high = References(set(), set(), set(code.co_names)), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            found.globals.add(code.co_names[(high | low) >> 1])
        elif operation == _IMPORT_NAME:
            found.imports.add(code.co_names[high | low])
        high = (high | low) << 8 if operation == opcode.EXTENDED_ARG else 0
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            for ours, theirs in zip(found, references(inner), strict=True):
                ours.update(theirs)
    return found


def closure_values(function: types.FunctionType) -> list[Any]:
    """Return what the closure holds. None stands for a variable that has no value yet."""
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            values.append(None)
    return values
