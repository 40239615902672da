"""Edits to a module's text that several back ends make. llvmlite offers no other way."""

import re

from kernelfold.compiler.ir.reader import FUNCTION, split

#: `normalise` turns inline assembly into a call of the function `<PTX><text>|<constraints>`.
PTX = "ptx "
#: It turns an intrinsic such as llvm.sin into a call of `<MATH>sin`, or for floats `<MATH>sinf`.
MATH = "math."

_NVIDIAS_OWN = re.compile(
    r'^(target |!(llvm|nvvm|numba)[\w.]* =|@"?llvm\.used|\s*(call|declare) void @"llvm\.dbg\.).*$'
    r"|,? !dbg !\d+",
    re.MULTILINE,
)
_ASSEMBLY = re.compile(r'call (.+?) asm [a-z ]*"([^"]*)", "([^"]*)"\s*\((.*)\)')
_MATH_INTRINSIC = re.compile(
    r'declare (float|double) @"(llvm\.(exp2?|log(?:2|10)?|sin|cos|pow)(?:\.f\d\d)?)"'
)
#: Numba clears each local array by one store, which LLVM would split into a store for each element.
_LONG_CLEARING = re.compile(r'store (\[\d{3,} x .*\]) zeroinitializer, \1\* (%"[^"]*")')
_CLEARING = (
    r"call void @llvm.memset.p0.i64(ptr \2, i8 0, "
    r"i64 ptrtoint (ptr getelementptr (\1, ptr null, i32 1) to i64), i1 false)"
)


def normalise(module: str) -> str:
    """Make a unit's module fit for an LLVM other than NVIDIA's.

    The target, annotations and debug information go. NVVM's intrinsics and inline PTX become calls of
    functions that are only declared, and that the back end defines.
    """
    module = _NVIDIAS_OWN.sub("", module).replace('@"llvm.nvvm.', '@"nvvm.')
    module = _LONG_CLEARING.sub(_CLEARING, module)
    for kind, intrinsic, function in _MATH_INTRINSIC.findall(module):
        module = module.replace(f'@"{intrinsic}"', f'@"{MATH}{function}{"f" if kind == "float" else ""}"')
    declarations = set()

    def as_call(assembly: re.Match[str]) -> str:
        result, text, constraints, arguments = assembly.groups()
        name = f'@"{PTX}{text}|{constraints}"'
        types = [argument.rsplit(" ", 1)[0] for argument in split(arguments)]
        parameters = ", ".join(f'{type} %".{number}"' for number, type in enumerate(types, 1))
        declarations.add(f"declare {result} {name}({parameters})")
        return f"call {result} {name}({arguments})"

    module = _ASSEMBLY.sub(as_call, module)
    return "\n".join([module, *sorted(declarations)])


def allocas_first(module: str) -> str:
    """LLVM keeps in registers only what is allocated in a function's entry block."""

    def reorder(function: re.Match[str]) -> str:
        lines = function[0].splitlines()
        start = next(at for at, line in enumerate(lines) if line.endswith(":")) + 1
        return "\n".join(lines[:start] + sorted(lines[start:], key=lambda line: " = alloca " not in line))

    return FUNCTION.sub(reorder, module)


def inline_ptx(function: str) -> str:
    """Return the assembly that a function of `normalise` stands for."""
    return function.removeprefix(PTX).rpartition("|")[0]
