"""What can be told of a kernel from its object file."""

import importlib.util
from typing import Any

from kernelfold.runtime.backends.cpu import host, loader
from kernelfold.runtime.store import Artifact

_EXECUTABLE = 4
_DECODED = ("Registers", "SpillBytes", "Instructions")


def measure(binary: Artifact, isa: host.Isa) -> dict[str, Any]:
    code = binary.data[: binary.facts["split"]]
    sections, _ = loader.read_elf(code)
    text = b"".join(loader.content(code, section) for section in sections if section.flags & _EXECUTABLE)
    counts = {"SharedBytes": binary.facts["declared_shared"], "CodeBytes": len(text), "reasons": {}}
    if isa.architecture == "x86_64":
        if importlib.util.find_spec("iced_x86"):
            return counts | _decode(text)
        reasons = dict.fromkeys(_DECODED, "there is no disassembler; run `pip install iced-x86`")
        return counts | dict.fromkeys(_DECODED) | {"reasons": reasons}
    unknown = ("Registers", "SpillBytes")
    reasons = dict.fromkeys(unknown, "kernelfold does not disassemble Arm code")
    return counts | dict.fromkeys(unknown) | {"Instructions": len(text) // 4, "reasons": reasons}


def _decode(text: bytes) -> dict[str, int]:
    """Registers are the vector ones. Spills are the bytes of stack that are written at fixed places."""
    from iced_x86 import Decoder, MemorySizeExt, Mnemonic, OpKind, Register, RegisterExt

    instructions = [each for each in Decoder(64, text) if each.mnemonic != Mnemonic.NOP]
    registers = {
        RegisterExt.number(each.op_register(at))
        for each in instructions
        for at in range(each.op_count)
        if each.op_kind(at) == OpKind.REGISTER and RegisterExt.is_vector_register(each.op_register(at))
    }
    spilled: set[int] = set()
    for each in instructions:
        writes = each.op_count > 1 and each.op0_kind == OpKind.MEMORY
        if writes and each.memory_base == Register.RSP and each.memory_index == Register.NONE:
            start = each.memory_displacement
            spilled.update(range(start, start + MemorySizeExt.size(each.memory_size)))
    return {"Registers": len(registers), "SpillBytes": len(spilled), "Instructions": len(instructions)}
