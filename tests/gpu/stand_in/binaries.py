"""What a driver reads in a binary. None of the product's code is used, so that the two check each other."""

import ctypes
import io
import math
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

EXECUTABLE, SHARED_OBJECT = 2, 3
EM_CUDA, EM_AMDGPU = 190, 224
OBJECT, FUNCTION = 1, 2


class Symbol(NamedTuple):
    name: str
    kind: int
    other: int
    section: int
    size: int


class Elf:
    """Read by hand, since a GPU node has no pyelftools and the stand-in has to run in such an environment."""

    def __init__(self, image):
        self.abi_version = image[8]
        self.kind, self.machine, table, self.flags, count, names = struct.unpack_from(
            "<HH20xQI8xHH", image, 16
        )
        headers = [struct.unpack_from("<I20xQQ", image, table + 64 * at) for at in range(count)]
        titles = [self._text(image[headers[names][1] :], name) for name, _, _ in headers]
        self.sizes = {title: size for title, (_, _, size) in zip(titles, headers, strict=True)}
        self.data = {
            title: image[at : at + size] for title, (_, at, size) in zip(titles, headers, strict=True)
        }

    def symbols(self, table, strings):
        return [
            Symbol(self._text(self.data[strings], name), info & 0xF, other, section, size)
            for name, info, other, section, size in struct.iter_unpack("<IBBH8xQ", self.data[table])
        ]

    @staticmethod
    def _text(strings, start):
        return strings[start : strings.index(0, start)].decode()


@dataclass
class Kernel:
    name: str
    #: (offset, size) of each parameter
    parameters: list
    most_threads: int
    registers: int
    shared: int
    attributes: dict = field(default_factory=dict)
    #: The bytes of stack that each thread needs.
    stack: int = 0


@dataclass
class Binary:
    arch: str
    kernels: dict
    #: name -> size
    variables: dict


def image_at(address):
    """A driver gets only an address. An ELF file ends with one of its two tables, and PTX with a zero."""
    if ctypes.string_at(address, 4) != b"\x7fELF":
        return ctypes.string_at(address)
    programs, sections, *_, program_count, _, section_count = struct.unpack(
        "<QQIHHHHH", ctypes.string_at(address + 0x20, 30)
    )
    return ctypes.string_at(address, max(programs + 56 * program_count, sections + 64 * section_count))


def _variables(symbols):
    return {symbol.name: symbol.size for symbol in symbols if symbol.kind == OBJECT}


def _attributes(section):
    stream = io.BytesIO(section)
    while head := stream.read(4):
        form, attribute, value = struct.unpack("<BBH", head)
        yield attribute, stream.read(value) if form == 4 else value


def read_cubin(image):
    file = Elf(image)
    assert (file.machine, file.kind) == (EM_CUDA, EXECUTABLE)
    symbols = file.symbols(".symtab", ".strtab")
    registers, stacks = (
        dict(struct.unpack("II", data) for kind, data in _attributes(file.data[".nv.info"]) if kind == wanted)
        for wanted in (0x2F, 0x11)
    )
    number = file.flags >> 8 * (file.abi_version >= 8) & 0xFF
    kernels = {}
    for index, symbol in enumerate(symbols):
        if symbol.kind != FUNCTION or not symbol.other & 0x10:
            continue  # 0x10 marks an entry point
        parameters, most = {}, 1024
        for kind, data in _attributes(file.data[f".nv.info.{symbol.name}"]):
            if kind == 0x17:
                _, ordinal, offset, flags = struct.unpack("IHHI", data)
                parameters[ordinal] = (offset, flags >> 18)
            elif kind == 0x05:
                most = math.prod(struct.unpack("III", data))
        static = max(file.sizes.get(f".nv.shared.{symbol.name}", 0) - 1024 * (number >= 90), 0)
        ordered = [parameters[ordinal] for ordinal in range(len(parameters))]
        kernels[symbol.name] = Kernel(
            symbol.name, ordered, most, registers[index], static, stack=stacks[index]
        )
    return Binary(f"sm_{number}", kernels, _variables(symbols))


def read_code_object(image):
    import msgpack

    file = Elf(image)
    assert (file.machine, file.kind) == (EM_AMDGPU, SHARED_OBJECT), "not a linked code object"
    symbols = file.symbols(".dynsym", ".dynstr")
    assert not [symbol.name for symbol in symbols if symbol.name and not symbol.section]
    # One note: its sizes and type, the name "AMDGPU" in eight bytes, and the metadata.
    (size,) = struct.unpack_from("<I", file.data[".note"], 4)
    metadata = msgpack.unpackb(file.data[".note"][20 : 20 + size])
    variables, kernels = _variables(symbols), {}
    for each in metadata["amdhsa.kernels"]:
        assert each[".symbol"] in variables, "the kernel's descriptor is not exported"
        arguments = each.get(".args", [])
        kernels[each[".name"]] = Kernel(
            each[".name"],
            [
                (given[".offset"], given[".size"])
                for given in arguments
                if "hidden" not in given[".value_kind"]
            ],
            each[".max_flat_workgroup_size"],
            each[".vgpr_count"],
            each[".group_segment_fixed_size"],
            each,
        )
    return Binary(metadata["amdhsa.target"].rpartition("-")[2], kernels, variables)
