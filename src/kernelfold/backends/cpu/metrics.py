"""What can be told of a kernel from its object file."""

import importlib.util

from kernelfold.backends.cpu import host
from kernelfold.compiler import elf
from kernelfold.compiler.store import Artifact
from kernelfold.protocol.report import CodeMetrics


def measure(code: Artifact, isa: host.Isa) -> CodeMetrics:
    sections = elf.Elf(code.data).sections
    text = b"".join(section.data for section in sections if section.flags & elf.EXECUTABLE)
    metrics = CodeMetrics(
        SharedBytes=code.metadata["declared_shared"],
        CodeBytes=len(text),
        reasons={},
        Registers=None,
        SpillBytes=None,
        Instructions=None,
    )
    if isa.architecture != "x86_64":
        metrics["Instructions"] = len(text) // 4
        metrics["reasons"] = dict.fromkeys(
            ("Registers", "SpillBytes"), "kernelfold does not disassemble Arm code"
        )
    elif importlib.util.find_spec("iced_x86"):
        metrics.update(_decode(text))
    else:
        why = "there is no disassembler; run `pip install iced-x86`"
        metrics["reasons"] = dict.fromkeys(("Registers", "SpillBytes", "Instructions"), why)
    return metrics


def _decode(text: bytes) -> CodeMetrics:
    """Registers are the vector ones. Spills are the bytes of stack that are written at fixed places."""
    from iced_x86 import Decoder, MemorySizeExt, Mnemonic, OpKind, Register, RegisterExt

    instructions = [inst for inst in Decoder(64, text) if inst.mnemonic != Mnemonic.NOP]
    registers = {
        RegisterExt.number(inst.op_register(at))
        for inst in instructions
        for at in range(inst.op_count)
        if inst.op_kind(at) == OpKind.REGISTER and RegisterExt.is_vector_register(inst.op_register(at))
    }
    spilled: set[int] = set()
    for inst in instructions:
        writes = inst.op_count > 1 and inst.op0_kind == OpKind.MEMORY
        if writes and inst.memory_base == Register.RSP and inst.memory_index == Register.NONE:
            start = inst.memory_displacement
            spilled.update(range(start, start + MemorySizeExt.size(inst.memory_size)))
    return {"Registers": len(registers), "SpillBytes": len(spilled), "Instructions": len(instructions)}
