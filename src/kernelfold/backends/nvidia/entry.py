"""Turning the front end's function into a kernel.

    define i32 @entry(i8** %result, i64 %n)          define void @symbol(i64 %"folded slot 0")
      ...                                     =>       %n = bitcast i64 1024 to i64
      ret i32 0                                        ...
                                                       ret void

It is changed in place, as stock Numba does it, and as text: llvmlite would rewrite the typed pointers that
libNVVM needs.
"""

import re
from typing import NamedTuple

from kernelfold.backends.gpu import ir
from kernelfold.compiler import abi
from kernelfold.compiler.roles import Folding
from kernelfold.compiler.unit import Unit

_RETURN = re.compile(r'^  ret (i32 (?:%"[^"]*"|-?\d+))(.*)$', re.MULTILINE)
_SPECIAL_REGISTER = re.compile(r'call i32 @"llvm\.nvvm\.read\.ptx\.sreg\.(n?)(tid|ctaid)\.([xyz])"\(\)')
_PARAMETER = re.compile(r'(.+?) (%"[^"]*")(?:, |$)')
_BOUNDS = ("maxntidx", "minctasm", "cluster_max_blocks")


class IrParameter(NamedTuple):
    type: str
    name: str


class FunctionText(NamedTuple):
    """A module's text, cut around one function."""

    before: str
    #: These are all but the first, which points to the result.
    parameters: list[IrParameter]
    result: IrParameter
    #: What stands between the parameters and the body: attributes and debug information.
    attributes: str
    #: From the first label to the last instruction.
    body: str
    after: str


def _cut_out(module: str, name: str) -> FunctionText:
    found = re.search(rf'^define [^@\n]*@"{re.escape(name)}"\((.*")\)(.*)\n\{{\n', module, re.MULTILINE)
    assert found, f"the front end did not define {name}"
    end = module.index("\n}\n", found.end())
    result, *parameters = map(IrParameter._make, _PARAMETER.findall(found[1]))
    return FunctionText(
        module[: found.start()], parameters, result, found[2], module[found.end() : end], module[end + 3 :]
    )


def fold_dimensions(module: str, folding: Folding) -> str:
    """Sizes of the grid and the block become constants, and indices may get their range."""

    def fold(read: re.Match[str]) -> str:
        sizes = folding.block if read[2] == "tid" else folding.grid
        if sizes is None or not (read[1] or folding.index_ranges):
            return read[0]
        size = sizes["xyz".index(read[3])]
        if read[1] or size == 1:
            return abi.constant("i32", size if read[1] else 0)
        return f"{read[0]}, !range !{{i32 0, i32 {size}}}"

    return _SPECIAL_REGISTER.sub(fold, module) if folding.grid or folding.block else module


def as_kernel(module: str, unit: Unit, folding: Folding, symbol: str) -> str:
    function = _cut_out(module, unit.entry)
    parameters = list(function.parameters)
    constants = []
    for slot, bits in folding.constants:
        kind, name = parameters[slot]
        parameters[slot] = IrParameter(kind, f'%"folded slot {slot}"')
        constants.append(f"  {name} = {abi.constant(kind, bits)}")

    debug = unit.options["debug"]
    recorded = r"  call void @kernelfold_record(\1)\2\n" if debug else ""
    label, *lines = _RETURN.sub(recorded + r"  ret void\2", function.body).split("\n")
    result = f", {function.result.type} {function.result.name}"
    lines = [line for line in lines if not (line.startswith("  store ") and result in line)]
    attributes = function.attributes.replace("noinline", "")
    head = f'define void @"{symbol}"({", ".join(map(" ".join, parameters))}){attributes}'
    after = function.after.replace(f'linkageName: "{unit.entry}"', f'linkageName: "{symbol}"')
    module = "\n".join([function.before + head, "{", label, *constants, *lines, "}", after])

    kernel = f'void ({", ".join(kind for kind, _ in parameters)})* @"{symbol}"'
    used = [f"i8* bitcast ({kernel} to i8*)"]
    if debug:
        prefix = "llvm.nvvm.read.ptx.sreg."
        needed = [f'declare i32 @"{prefix}{name}"()' for name in ir.INDICES]
        module = "\n".join(
            [module, *(line for line in needed if line not in module), ir.fault_recorder(prefix)]
        )
        used.append(f"i8* addrspacecast ([7 x i32] addrspace(1)* @{ir.FAULT} to i8*)")
    kept = f'@llvm.used = appending global [{len(used)} x i8*] [{", ".join(used)}], section "llvm.metadata"'
    return "\n".join([module, kept, *_annotations(module, kernel, _properties(unit, folding))])


def _properties(unit: Unit, folding: Folding) -> dict[str, int]:
    declared = unit.options["launch_bounds"] or []
    bounds = dict(zip(_BOUNDS, [declared] if isinstance(declared, int) else declared, strict=False))
    if folding.bounds:
        if (most_registers := unit.options["max_registers"]) and not bounds:
            # ptxas ignores its option -maxrregcount for a kernel that has launch bounds.
            bounds["maxnreg"] = most_registers
        bounds["maxntidx"] = folding.bounds
    return {"kernel": 1, **bounds}


def _annotations(module: str, kernel: str, properties: dict[str, int]) -> list[str]:
    first = 1 + max(map(int, re.findall(r"^!(\d+) = ", module, re.MULTILINE)))
    nodes = {
        f"!{at}": f'!{{{kernel}, !"{k}", i32 {v}}}' for at, (k, v) in enumerate(properties.items(), first)
    }
    return [f"!nvvm.annotations = !{{{', '.join(nodes)}}}", *(f"{k} = {v}" for k, v in nodes.items()), ""]
