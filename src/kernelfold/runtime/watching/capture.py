"""One launch with its input and its code, in a file from which another process can make it again."""

import pickle
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelfold.backends.base import Device, Launch, Memory
from kernelfold.compiler.abi import data_slots
from kernelfold.compiler.pipeline import Binary, Pipeline
from kernelfold.compiler.roles import LaunchClass
from kernelfold.environment import Settings
from kernelfold.runtime.foldables import Foldables
from kernelfold.runtime.loans import Extent
from kernelfold.runtime.operands import Operand, merged

#: An array keeps its place within a page, which decides its alignment and its sets in the cache.
_PAGE = 4096


class Capture(NamedTuple):
    """In its file, the content of each of its `pieces` comes after it."""

    settings: Settings
    pipeline: Pipeline
    launch_class: LaunchClass
    generic: Binary
    foldables: Foldables
    launch: Launch
    packed: bytes
    operands: list[Operand]

    @property
    def pieces(self) -> list[Extent]:
        return merged(operand.extent for operand in self.operands)

    @property
    def size(self) -> int:
        return sum(high - low for low, high in self.pieces)

    def save(self, path: Path, device: Device) -> None:
        # Other streams may still be writing the input.
        device.synchronize()
        with open(path, "wb") as file:
            pickle.dump(self._replace(launch=self.launch._replace(stream=0)), file)
            for piece in self.pieces:
                file.write(device.download(*piece, self.launch.stream).data)


def describe(path: Path) -> Capture:
    """Return a capture without its input. Its addresses are another process's."""
    with open(path, "rb") as file:
        return pickle.load(file)


def load(path: Path, device: Device) -> tuple[Capture, list[Memory]]:
    """Put a capture's input on the device. The memory must be kept for as long as the capture is used."""
    memory, shifts = [], {}
    with open(path, "rb") as file:
        capture: Capture = pickle.load(file)
        for low, high in capture.pieces:
            memory.append(device.allocate(high - low + _PAGE))
            address = memory[-1].address + (low - memory[-1].address) % _PAGE
            content = np.frombuffer(file.read(high - low), np.uint8)
            device.copy(address, content.ctypes.data, content.size, "to_device", 0)
            shifts[range(low, high)] = address - low

    unit, operands = capture.pipeline.unit, []
    values: list[Any] = list(struct.unpack(capture.foldables.unsigned, capture.packed))
    for (extent, dtype), slot in zip(capture.operands, data_slots(unit.parameters), strict=True):
        shift = next(shift for piece, shift in shifts.items() if extent[0] in piece) if extent else 0
        values[slot] += shift
        operands.append(Operand(extent and (extent[0] + shift, extent[1] + shift), dtype))
    packed = struct.pack(capture.foldables.unsigned, *values)
    return capture._replace(packed=packed, operands=operands), memory
