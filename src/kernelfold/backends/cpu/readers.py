"""The functions through which a kernel's code gets the launch's values. Defining them last folds them in."""

import re

from kernelfold.backends.cpu.worker import HEADER, HEADER_FIELDS
from kernelfold.compiler import abi
from kernelfold.compiler.nvvm_library.primitives import PURE, register_range
from kernelfold.compiler.roles import Folding

PREFIX = "kf.read."


def folded_bits(folding: Folding) -> dict[str, int]:
    """Return the bits of what is folded, by the name of the register or the slot."""
    bits = {f"slot.{at}": value for at, value in folding.constants}
    for register, sizes in (("nctaid", folding.grid), ("ntid", folding.block)):
        bits |= {f"{register}.{axis}": size for axis, size in zip("xyz", sizes or (), strict=False)}
    return bits


def declared(module: str, slots: str) -> str:
    """Return the module with readers that LLVM may move, and cannot see into."""
    heads = (head for head, *_ in _used(module, slots).values())
    return "\n".join([module, *(f"declare noundef {head} {PURE}" for head in heads)])


def defined(module: str, slots: str, folding: Folding) -> str:
    """Return the module with readers that give constants for what is folded, and else load."""
    module = re.sub(rf"(?m)^declare .*@{re.escape(PREFIX)}.*", "", module)
    folded, definitions = folded_bits(folding), []
    for name, (head, kind, offset) in _used(module, slots).items():
        if name in folded:
            body = f"%value = {abi.constant(kind, folded[name])}"
        else:
            body = f"%at = getelementptr i8, ptr %launch, i64 {offset}\n%value = load {kind}, ptr %at"
            if name in HEADER_FIELDS:
                body += ", !range !{{i32 {}, i32 {}}}".format(*register_range(name))
        definitions.append(f"define internal {head} alwaysinline {{\n{body}\nret {kind} %value\n}}")
    return "\n".join([module, *definitions])


def _used(module: str, slots: str) -> dict[str, tuple[str, str, int]]:
    """By its value's name, return each reader's head, and that value's type and offset."""
    places = {name: ("i32", 4 * at) for at, name in enumerate(HEADER_FIELDS)}
    for at, (letter, offset) in enumerate(zip(slots, abi.slot_offsets(slots), strict=True)):
        places[f"slot.{at}"] = abi.SLOT_TYPES[letter], HEADER.size + offset
    found = {}
    for name in dict.fromkeys(re.findall(rf"@{re.escape(PREFIX)}([\w.]+)\(", module)):
        kind, offset = places[name]
        bounds = "range(i32 {}, {}) ".format(*register_range(name)) if name in HEADER_FIELDS else ""
        found[name] = f"{bounds}{kind} @{PREFIX}{name}(ptr %launch)", kind, offset
    return found
