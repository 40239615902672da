"""The host as a device. Launches and copies finish before they return, so streams are trivially in order."""

import ctypes
import functools
import glob
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kernelfold.errors import KernelfoldError, LaunchError
from kernelfold.runtime import detect, versions
from kernelfold.runtime.backends.base import Device, Launch, Program, Recorder
from kernelfold.runtime.backends.cpu import abi, loader, native
from kernelfold.runtime.backends.cpu.compiler import CpuCompiler
from kernelfold.runtime.backends.cpu.contention import Contention, Sharing
from kernelfold.runtime.backends.cpu.pool import Pool
from kernelfold.runtime.settings import Settings
from kernelfold.runtime.store import Artifact, Store, digest
from kernelfold.runtime.unit import Unit

#: As on a GPU, where a kernel that reads a little too far gets away with it.
_ALIGNMENT = 256
_PAGE = 4096

_FAULTS = {
    abi.DEADLOCK: "threads wait at a barrier or a warp operation for others that will never come",
    abi.DIVERGENT_BARRIER: "threads of one block wait at different barriers, so that none can complete",
    abi.TRAP: "a thread reached a trap",
}


class Allocation:
    def __init__(self, size: int, number: int) -> None:
        # Large arrays would all start at one offset in a page, and so compete for the same sets of the cache.
        period = _PAGE if size >= 16 * _PAGE else _ALIGNMENT
        self._bytes = np.empty(size + period + 2 * _ALIGNMENT, np.uint8)
        start = self._bytes.ctypes.data + _ALIGNMENT
        self.address = start + (number * 5 * _ALIGNMENT - start) % period
        # A GPU's memory is there once allocated. Page faults are no part of a kernel's time.
        self._bytes.fill(0)


class Stream:
    def synchronize(self) -> None:
        """All its work is done already."""


class CpuDevice(Device):
    host_memory = True
    compiler: CpuCompiler

    def __init__(self, settings: Settings, compiler: CpuCompiler) -> None:
        self.name = detect.device_name("cpu")
        self.compiler = compiler
        self._settings = settings
        self._allocations = 0
        self._contention = Contention()
        if settings.counters:
            from kernelfold.runtime.counters import Counters

            # Before the pool starts, so that its threads inherit them.
            self.counters = Counters(settings.counters)

    def allocate(self, size: int) -> Allocation:
        self._allocations += 1
        return Allocation(size, self._allocations)

    def copy(self, destination: int, source: int, size: int, direction: str, stream: Any) -> None:
        ctypes.memmove(destination, source, size)

    def adopt(self, interface: dict[str, Any], stream: Any) -> None:
        if all(interface["shape"]) and not _is_readable(interface["data"][0]):
            raise LaunchError("an argument is in a GPU's memory, but the machine is cpu; copy it to the host")

    def synchronize(self) -> None:
        pass

    def stream(self) -> Stream:
        return Stream()

    def flush_cache(self) -> None:
        self._ballast[::64] += 1

    @functools.cached_property
    def _ballast(self) -> np.ndarray:
        sizes = [
            Path(path).read_text() for path in glob.glob("/sys/devices/system/cpu/cpu0/cache/index*/size")
        ]
        return np.zeros(2 * max((int(size.strip("K\n")) << 10 for size in sizes), default=32 << 20), np.uint8)

    def load(self, unit: Unit, binary: Artifact, symbol: str, record: Recorder) -> Program:
        facts = binary.facts
        pool = _shared_pool(self._support, self._settings.threads)
        code, rare = binary.data[: facts["split"]], binary.data[facts["split"] :]
        known = pool.functions | (loader.load(rare, pool.functions) if rare else {})
        entry = loader.load(code, known)[abi.ENTRY]
        run_shared = functools.partial(pool.launch, pool.address, entry)
        run_alone = functools.partial(pool.launch_alone, pool.address, entry)
        threads = self._settings.threads
        sharing = Sharing(self._contention, threads, adapts=threads > 1 and not self._settings.threads_named)
        room = abi.MOST_SHARED - facts["shared"]
        prepare = _preparation(pool, facts)
        header, clock, counters = abi.HEADER.pack, time.perf_counter_ns, self.counters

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
                before = counters and counters.read()
                start = clock()
                failed = run(packed, grid[0] * grid[1] * grid[2])
                duration = clock() - start
                record(launch, start, duration, *([counters.since(before)] if counters else ()))
                if start >= sharing.next_review:
                    sharing.record(start, duration)
                if failed:
                    raise _error(unit, launch, *pool.take_failure())

        return program

    @functools.cached_property
    def _support(self) -> bytes:
        """Part of the runtime, not of any kernel: compiled once, and kept with the builds."""
        store = Store(self._settings.build_dir)
        tools = versions.installed("llvmlite"), versions.own_code("backends/cpu/native")
        name = f"{digest(tools, self.compiler.isa.architecture)}.support"
        return store.get_or_make(name, lambda: native.compile_support(self.compiler.isa)).data


_shared_pool = functools.cache(Pool)
_launching = threading.Lock()


def _preparation(pool: Pool, facts: dict[str, Any]) -> Callable[[Launch], None] | None:
    """What a kernel needs before each launch, if anything."""

    def prepare(launch: Launch) -> None:
        if facts["prints"]:
            sys.stdout.flush()
        sizes = dict(zip("xyz", launch.block, strict=True))
        sizes[facts["axis"]] = -(-sizes[facts["axis"]] // facts["lanes"])
        pool.need_stacks(facts["stack"] * sizes["x"] * sizes["y"] * sizes["z"])

    return prepare if facts["stack"] or facts["prints"] else None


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
