"""Defining the functions that a kernel calls, from `nvvm_library` and the host's C library."""

import re
import string

from kernelfold.backends.cpu.passes.effects import is_c_math
from kernelfold.compiler.ir.edits import PTX, inline_ptx
from kernelfold.compiler.nvvm_library import arrays, atomics, libdevice, nvvm, ptx, shims
from kernelfold.compiler.nvvm_library.primitives import INEXACT, PURE, REGISTERS, register_range
from kernelfold.compiler.nvvm_library.terms import c_name
from kernelfold.compiler.unit import Unit

_MODULES = (nvvm, atomics, libdevice, ptx, arrays)
_INEXACT_INTRINSIC = re.compile(rf"@llvm\.({'|'.join(INEXACT)})\.(?:(f32)|f64)\b")


def define(name: str, result: str, parameters: list[str], unit: Unit) -> str | None:
    body = next(filter(None, (part.body(name, result, parameters) for part in _MODULES)), None)
    if not body and not is_provided(name):
        body = shims.body(name, parameters, unit.shims)
    if not body:
        return None
    body = _INEXACT_INTRINSIC.sub(
        lambda found: "@" + c_name(found[1], "float" if found[2] else "double"), body
    )
    listed = ", ".join(
        f"{kind} %{letter}" for kind, letter in zip(parameters, string.ascii_lowercase, strict=False)
    )
    quoted = "".join(c if c.isprintable() and c not in '"\\' else f"\\{ord(c):02X}" for c in name)
    return f'define {result} @"{quoted}"({listed}) alwaysinline {{\nstart:\n{body}\n}}'


def module(definitions: list[str]) -> str:
    """Return the definitions, with a declaration of whatever else they call."""
    text = "\n".join(definitions)
    known = set(re.findall(r'(?m)^\s*(?:define|declare) .*?@"?([^"(]+)"?\(', text))
    declarations = []
    for result, name, arguments in re.findall(r"call (?:afn )?(\{[^}]*\}|\w+) @([\w.]+)\((.*)\)", text):
        if name not in known and not name.startswith("llvm."):
            known.add(name)
            kinds = [argument.split()[0] for argument in arguments.split(",") if argument]
            declarations.append(declaration(name, result, kinds))
    return "\n".join([text, *declarations])


def is_provided(name: str) -> bool:
    return name.startswith(("llvm.", "kf.", "kf_")) or is_c_math(name)


def describe(name: str, unit: Unit) -> str:
    """Say what the user wrote, for the refusal of a function that has no definition."""
    if name.startswith(PTX):
        return f"the inline PTX `{inline_ptx(name).strip()}`"
    if name.startswith("__nv_"):
        return f"the libdevice function {name}"
    if name.startswith("nvvm."):
        return f"the intrinsic llvm.{name}"
    if name.startswith("NRT_"):
        return f"this kind of allocation inside a kernel ({name})"
    if any(f"{name}(" in source for source in unit.shims):
        return (
            f"the function {name} of CUDA's headers (packed pairs of 16-bit or 8-bit reals are not supported)"
        )
    files = ", ".join(link.name for link in unit.links if not link.is_shim)
    return f"linked CUDA C++ or PTX (the function {name}{f' of {files}' if files else ''})"


def declaration(name: str, result: str, parameters: list[str]) -> str:
    attributes = "nounwind"
    if name.removeprefix("kf.") in REGISTERS:
        least, beyond = register_range(name.removeprefix("kf."))
        result, attributes = f"noundef range(i32 {least}, {beyond}) {result}", PURE
    elif is_c_math(name):
        # LLVM would work a call on constants out with another library, and get other bits.
        attributes = f"{PURE} nobuiltin"
    elif name.startswith("kf.barrier"):
        # Each copy of a barrier, as from unrolling, would be one more loop over the threads.
        attributes += " convergent noduplicate"
    elif name == "kf.warp.sync":
        attributes += " convergent"
    elif name.startswith("kf.warp."):
        attributes += " convergent willreturn memory(inaccessiblemem: readwrite)"
    elif name in ("kf.escape", "kf.fail"):
        attributes += " willreturn memory(inaccessiblemem: readwrite)"
    return f"declare {result} @{name}({', '.join(parameters)}) {attributes}"
