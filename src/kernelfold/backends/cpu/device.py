"""The host as a device. Launches and copies finish before they return, so streams are trivially in order."""

import contextlib
import ctypes
import functools
import glob
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kernelfold.backends import cpuinfo
from kernelfold.backends.base import Device, Direction, Launch, Program, Recorder
from kernelfold.backends.cpu import loader, native, worker
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.backends.cpu.contention import Contention, Sharing
from kernelfold.backends.cpu.pool import Pool
from kernelfold.compiler import abi, versions
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.store import Store
from kernelfold.compiler.unit import Unit
from kernelfold.environment import Settings
from kernelfold.errors import KernelfoldError, LaunchError
from kernelfold.files import digest

#: As on a GPU, where a kernel that reads a little too far gets away with it.
_ALIGNMENT = 256
_PAGE = 4096

_FAULTS = {
    abi.DEADLOCK: "threads wait at a barrier or a warp operation for others that will never come",
    abi.DIVERGENT_BARRIER: "threads of one block wait at different barriers, so that none can complete",
    abi.TRAP: "a thread reached a trap",
}


class HostAllocation:
    def __init__(self, size: int, number: int) -> None:
        # Large arrays would all start at one offset in a page, and so compete for the same sets of the cache.
        period = _PAGE if size >= 16 * _PAGE else _ALIGNMENT
        self._bytes = np.empty(size + period + 2 * _ALIGNMENT, np.uint8)
        start = self._bytes.ctypes.data + _ALIGNMENT
        self.address = start + (number * 5 * _ALIGNMENT - start) % period
        # A GPU's memory is there once allocated. Page faults are no part of a kernel's time.
        self._bytes.fill(0)


class CpuStream:
    def synchronize(self) -> None:
        """All its work is done already."""


class CpuDevice(Device):
    host_memory = True
    compiler: CpuCompiler

    def __init__(self, settings: Settings, compiler: CpuCompiler) -> None:
        self.name = cpuinfo.name()
        self.compiler = compiler
        self._settings = settings
        self.threads = settings.threads
        self._allocations = 0
        self._counters = None
        self._contention = Contention()
        if settings.counters:
            from kernelfold.backends.cpu.counters import Counters

            # This comes before the pool starts, so that its threads inherit them.
            self._counters = Counters(settings.counters)

    def counter_reasons(self) -> dict[str, str]:
        return self._counters.reasons if self._counters else {}

    def allocate(self, size: int) -> HostAllocation:
        self._allocations += 1
        return HostAllocation(size, self._allocations)

    def copy(self, destination: int, source: int, size: int, direction: Direction, stream: Any) -> None:
        ctypes.memmove(destination, source, size)

    def adopt(self, interface: dict[str, Any], stream: Any) -> None:
        if all(interface["shape"]) and not _is_readable(interface["data"][0]):
            raise LaunchError("an argument is in a GPU's memory, but the machine is cpu; copy it to the host")

    def synchronize(self) -> None:
        pass

    def idle(self) -> contextlib.AbstractContextManager[object]:
        return _launching

    def stream(self) -> CpuStream:
        return CpuStream()

    def flush_cache(self) -> None:
        self._ballast[::64] += 1

    @functools.cached_property
    def _ballast(self) -> np.ndarray:
        sizes = [
            Path(path).read_text() for path in glob.glob("/sys/devices/system/cpu/cpu0/cache/index*/size")
        ]
        return np.zeros(2 * max((int(size.strip("K\n")) << 10 for size in sizes), default=32 << 20), np.uint8)

    def load(self, binary: Binary, record: Recorder) -> Program:
        unit, (code, metadata) = binary.unit, binary.code
        pool = _shared_pool(self._support, self._settings.threads)
        entry = loader.load(code, pool.functions)[worker.ENTRY]
        run_shared = functools.partial(pool.launch, pool.address, entry)
        run_alone = functools.partial(pool.launch_alone, pool.address, entry)
        threads = self._settings.threads
        sharing = Sharing(self._contention, threads, adapts=threads > 1 and not self._settings.threads_named)
        room = abi.MOST_SHARED - metadata["shared"]
        prepare = _preparation(pool, metadata)
        header, clock, counters = worker.HEADER.pack, time.perf_counter_ns, self._counters

        def program(launch: Launch, slots: bytes) -> None:
            grid, block, _, shared_bytes = launch
            if shared_bytes > room:
                raise LaunchError(
                    f"{unit.name}: {shared_bytes} bytes of dynamic shared memory is over {room}"
                )
            packed = header(*grid, *block, shared_bytes) + slots
            with _launching:
                if prepare:
                    prepare(launch)
                run = run_alone if sharing.alone else run_shared
                before = counters.read() if counters else {}
                start = clock()
                failed = run(packed, grid[0] * grid[1] * grid[2])
                duration = clock() - start
                record(launch, start, duration, counters.since(before) if counters else None)
                if start >= sharing.next_review:
                    sharing.record(start, duration)
                if failed:
                    raise _error(unit, launch, *pool.take_failure())

        return program

    @functools.cached_property
    def _support(self) -> bytes:
        """The native support code belongs to no kernel. It is compiled once, and kept with the builds."""
        store = Store(self._settings.build_dir, self._settings.store_limit)
        tools = (
            versions.installed("llvmlite"),
            versions.own_code("backends/cpu/native", "backends/cpu/codegen.py"),
        )
        name = f"{digest(tools, self.compiler.isa.architecture)}.support"
        return store.get_or_make(name, lambda: native.compile_support(self.compiler.isa)).data


_shared_pool = functools.cache(Pool)
_launching = threading.Lock()


def _preparation(pool: Pool, metadata: dict[str, Any]) -> Callable[[Launch], None] | None:
    """Return what a kernel needs done before each launch, if anything."""

    def prepare(launch: Launch) -> None:
        if metadata["prints"]:
            sys.stdout.flush()
        pool.need_stacks(frames + stack * math.prod(launch.block))

    frames, stack = metadata.get("frames", 0), metadata.get("stack", 0)
    return prepare if frames or stack or metadata["prints"] else None


def _error(unit: Unit, launch: Launch, status: int, thread: list[int], block: list[int]) -> Exception:
    if status not in _FAULTS:
        return unit.exception(status, thread, block)
    if status != abi.TRAP:
        block = [int(index) for index in np.unravel_index(block[0], launch.grid, order="F")]
    return KernelfoldError(f"{unit.name}, block {tuple(block)}: {_FAULTS[status]}")


def _is_readable(address: int) -> bool:
    """The kernel refuses to write from a bad address, where a read of our own would crash."""
    reading, writing = os.pipe()
    try:
        return ctypes.CDLL(None).write(writing, ctypes.c_void_p(address), ctypes.c_size_t(1)) == 1
    finally:
        os.close(reading)
        os.close(writing)
