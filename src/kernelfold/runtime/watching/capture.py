"""One launch with its input and its code, in a file from which another process can make it again."""

import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernelfold.backends.base import Device, Launch
from kernelfold.compiler.pipeline import Binary, Pipeline
from kernelfold.compiler.roles import LaunchClass
from kernelfold.environment import Settings
from kernelfold.runtime.foldables import Foldables
from kernelfold.runtime.loans import Extent
from kernelfold.runtime.operands import Operand, Relocation, merged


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


def load(path: Path, device: Device) -> tuple[Capture, Relocation]:
    """Put a capture's input on the device. The relocation must be kept for as long as the capture is used."""
    with open(path, "rb") as file:
        capture: Capture = pickle.load(file)
        memory = Relocation(device, capture.pieces)
        for low, high in map(memory.extent, capture.pieces):
            content = np.frombuffer(file.read(high - low), np.uint8)
            device.copy(low, content.ctypes.data, content.size, "to_device", 0)
    packed, operands = memory.packed(capture.pipeline.unit, capture.packed, capture.operands)
    return capture._replace(packed=packed, operands=operands), memory
