"""Static metrics, read from a code object with one kernel."""

import struct
from typing import Any

import msgpack

from kernelfold.compiler import elf
from kernelfold.protocol.report import CodeMetrics

_NOTE_HEADER = struct.Struct("<III")
#: On gfx9, operands that add a word to an instruction: a literal, and for vectors SDWA and DPP too.
_LITERAL, _VECTOR_EXTENSIONS = 255, (249, 250, 255)
#: v_madmk, v_madak, v_fmamk and v_fmaak, and s_setreg_imm32_b32, always have a literal.
_VECTOR_WITH_LITERAL, _SET_REGISTER = (23, 24, 36, 37), 20


def metrics(image: bytes, arch: str) -> CodeMetrics:
    """Registers and spills are those of the vector unit, which each thread has to itself."""
    file = elf.Elf(image)
    kernel, text = _kernel_metadata(file.by_name[".note"].data), file.by_name[".text"]
    functions = [symbol for symbol in file.symbols if symbol.is_function and symbol.size]
    code = [text.data[symbol.value - text.address :][: symbol.size] for symbol in functions]
    countable = arch.startswith("gfx9")
    return {
        "Registers": kernel[".vgpr_count"],
        "SpillBytes": 4 * kernel[".vgpr_spill_count"],
        "SharedBytes": kernel[".group_segment_fixed_size"],
        "Instructions": sum(map(_instructions, code)) if countable else None,
        "CodeBytes": sum(map(len, code)),
        "reasons": {} if countable else {"Instructions": "instructions are counted only for gfx9"},
    }


def _kernel_metadata(note: bytes) -> dict[str, Any]:
    """The note has a header, its owner's name padded to four bytes, and then a MessagePack document."""
    name_size, size, _ = _NOTE_HEADER.unpack_from(note)
    start = _NOTE_HEADER.size + name_size + -name_size % 4
    return msgpack.unpackb(note[start : start + size])["amdhsa.kernels"][0]


def _instructions(code: bytes) -> int:
    words = memoryview(code).cast("I")
    count = at = 0
    while at < len(words):
        at += 1 + _has_second_word(words[at])
        count += 1
    return count


def _has_second_word(word: int) -> bool:
    """This follows the encodings of the Vega and CDNA manuals, which their leading bits tell apart."""
    first, second = word & 0xFF, word >> 8 & 0xFF
    if word >> 31 == 0:  # VOP1, VOP2, VOPC
        return word & 0x1FF in _VECTOR_EXTENSIONS or word >> 25 in _VECTOR_WITH_LITERAL
    if word >> 30 == 0b11:  # VOP3 and all that touches memory
        return True
    match word >> 23:
        case 0b101111111:  # SOPP
            return False
        case 0b101111101:  # SOP1
            return first == _LITERAL
        case kind if kind >> 5 == 0b1011 and kind != 0b101111110:  # SOPK
            return kind & 0x1F == _SET_REGISTER
    return _LITERAL in (first, second)  # SOP2, SOPC
