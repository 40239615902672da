"""CuPy's device, pointers and pools. All pools share one account."""

import ctypes
from typing import Any, NamedTuple, Self

import numpy as np

from kernelfold.compiler import abi
from kernelfold.extents import address_of
from kernelfold.stand_ins import device

#: CUDA's. With NumPy's 16 bytes, a profile's count of sectors would vary from run to run.
_ALIGNMENT = 256
in_use = device.MemoryInUse()


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class Device:
    id = 0
    compute_capability = "{}{}".format(*abi.CAPABILITY)
    synchronize = __exit__ = device.nothing

    def __init__(self, device: Any = None) -> None:
        self.id = int(device or 0)

    def use(self) -> Self:
        if self.id:
            raise CUDARuntimeError(f"cudaErrorInvalidDevice: kernelfold's stand-in has no device {self.id}")
        return self

    __enter__ = use

    @property
    def mem_info(self) -> tuple[int, int]:
        self.use()
        return device.free_and_total_memory()

    @property
    def attributes(self) -> dict[str, int]:
        found = device.properties()
        named = {
            "MultiProcessorCount": "multiProcessorCount",
            "WarpSize": "warpSize",
            "MaxThreadsPerBlock": "maxThreadsPerBlock",
            "MaxThreadsPerMultiProcessor": "maxThreadsPerMultiProcessor",
            "MaxSharedMemoryPerBlock": "sharedMemPerBlock",
            "MaxSharedMemoryPerBlockOptin": "sharedMemPerBlockOptin",
            "MaxRegistersPerBlock": "regsPerBlock",
        }
        limits = {"MaxBlockDim": found["maxThreadsDim"], "MaxGridDim": found["maxGridSize"]}
        return {name: found[key] for name, key in named.items()} | {
            name + axis: size
            for name, sizes in limits.items()
            for axis, size in zip("XYZ", sizes, strict=True)
        }

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>"


class UnownedMemory(NamedTuple):
    ptr: int
    size: int
    owner: object
    device_id: int = 0


class MemoryPointer:
    device, device_id = Device(), 0

    def __init__(self, mem: UnownedMemory, offset: int) -> None:
        self.mem, self.ptr = mem, int(mem.ptr) + offset

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> "MemoryPointer":
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def memset(self, value: int, size: int) -> None:
        ctypes.memset(self.ptr, value, size)


class PinnedMemoryPool:
    free_all_blocks = device.nothing

    def __init__(self, allocator: Any = None) -> None:
        pass

    def n_free_blocks(self) -> int:
        return 0

    def malloc(self, size: int) -> bytearray:
        return bytearray(size)


class MemoryPool:
    """It keeps no free blocks, and enforces no limit."""

    free_all_blocks = device.nothing

    def __init__(self, allocator: Any = None) -> None:
        self._limit = 0

    def malloc(self, size: int) -> MemoryPointer:
        memory = np.zeros(size + _ALIGNMENT, np.uint8)
        in_use.add(memory, size)
        start = address_of(memory) + -address_of(memory) % _ALIGNMENT
        return MemoryPointer(UnownedMemory(start, size, memory), 0)

    def used_bytes(self) -> int:
        return in_use.now

    def free_bytes(self) -> int:
        return 0

    total_bytes, n_free_blocks = used_bytes, free_bytes

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        self._limit = size or int((fraction or 0) * device.free_and_total_memory()[1])

    def get_limit(self) -> int:
        return self._limit


pool, pinned_pool = MemoryPool(), PinnedMemoryPool()
