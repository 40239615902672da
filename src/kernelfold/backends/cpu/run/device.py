"""The host as a device. Launches and copies finish before they return, so streams are trivially in order."""

import contextlib
import ctypes
import functools
import glob
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kernelfold.backends import cpuinfo
from kernelfold.backends.base import Device, Direction, Launch, Program, Recorder
from kernelfold.backends.cpu import worker
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.backends.cpu.run import loader, memory, native
from kernelfold.backends.cpu.run.contention import Contention, Sharing
from kernelfold.backends.cpu.run.guards import GuardedHeap
from kernelfold.backends.cpu.run.pool import Pool, Word, word
from kernelfold.compiler import abi, versions
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.store import Store
from kernelfold.compiler.unit import Unit
from kernelfold.environment import Settings
from kernelfold.errors import Deadlock, KernelCrash, KernelfoldError, LaunchError
from kernelfold.files import digest

_FAULTS = {
    abi.DEADLOCK: "threads wait at a barrier or a warp operation for others that will never come",
    abi.DIVERGENT_BARRIER: "threads of one warp wait at different barriers, so that none can complete",
    abi.DESERTED_GRID: "it has returned, while other blocks wait for it at the grid's sync",
    abi.ENDLESS_WAIT: (
        "a thread waits in a loop for a value that no running thread changes. The cpu back end runs threads "
        "and blocks in turn, so that none can wait for a later one but at cuda.syncthreads() or "
        "cuda.cg.this_grid().sync()"
    ),
    abi.TRAP: "a thread reached a trap",
}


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
        self._heap = GuardedHeap() if settings.is_untimed_run and not settings.sanitize else memory.Heap()
        self._counters = None
        self._contention = Contention()
        if settings.counters:
            from kernelfold.backends.cpu.run.counters import Counters

            # This comes before the pool starts, so that its threads inherit them.
            self._counters = Counters(settings.counters)

    def counter_reasons(self) -> dict[str, str]:
        return self._counters.reasons if self._counters else {}

    def allocate(self, size: int) -> memory.Allocation:
        return self._heap.allocate(size)

    def overruns(self) -> list[str]:
        return self._heap.overruns() if isinstance(self._heap, GuardedHeap) else []

    def allocations_in_kernels(self) -> tuple[int, int]:
        allocated, freed = (ctypes.c_int64 * 2).from_address(self.pool.functions["kf_heap_counts"])
        return allocated, freed

    def copy(self, destination: int, source: int, size: int, direction: Direction, stream: Any) -> None:
        ctypes.memmove(destination, source, size)

    def require_reachable(self, address: int) -> None:
        if not memory.is_readable(address):
            raise LaunchError("an argument is in a GPU's memory, but the machine is cpu; copy it to the host")

    def order(self, earlier: Any, later: Any) -> None:
        pass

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

    def _load(self, binary: Binary, record: Recorder) -> Program:
        unit, (code, metadata) = binary.unit, binary.code
        if metadata["has_breakpoint"]:
            self.notify(
                f"{unit.name}: breakpoint() stops only under cuda-gdb, and does nothing on the cpu machine"
            )
        pool = self.pool
        entry = loader.load(code, pool.functions)[worker.ENTRY]
        run_shared, run_alone = (pool.runner(entry, is_alone, unit.cooperative) for is_alone in (False, True))
        threads = self._settings.threads
        sharing = Sharing(self._contention, threads, adapts=threads > 1 and not self._settings.threads_named)
        room = abi.MOST_SHARED - metadata["shared"]
        prepare = self.preparation(unit, metadata)
        clock, counters = time.perf_counter_ns, self._counters
        #: The last launch, its packed header and its number of blocks.
        last: tuple[Launch | None, bytes, Word] = None, b"", word(0)

        def program(launch: Launch, slots: bytes) -> None:
            nonlocal last
            known, header, blocks = last
            if launch is not known:
                if launch.shared_bytes > room:
                    raise LaunchError(
                        f"{unit.name}: {launch.shared_bytes} bytes of dynamic shared memory is over {room}"
                    )
                header = worker.HEADER.pack(*launch.grid, *launch.block, launch.shared_bytes)
                last = launch, header, (blocks := word(math.prod(launch.grid)))
            packed = header + slots
            with _launching:
                if prepare:
                    prepare(launch)
                run = run_alone if sharing.alone else run_shared
                if (start := clock()) >= pool.next_catch or counters:
                    pool.catch_interrupts(start)
                    before = counters.read() if counters else {}
                    start = clock()
                failed = run(packed, blocks)
                duration = clock() - start
                record(launch, start, duration, counters.since(before) if counters else None)
                if start >= sharing.next_review:
                    sharing.record(start, duration)
                if failed:
                    raise launch_error(unit, launch, *pool.take_failure())

        return program

    def preparation(self, unit: Unit, metadata: dict[str, Any]) -> Callable[[Launch], None] | None:
        """Return what a kernel needs done before each launch, if anything."""

        def prepare(launch: Launch) -> None:
            if metadata["prints"]:
                sys.stdout.flush()
            threads, blocks = math.prod(launch.block), math.prod(launch.grid)
            if not unit.cooperative:
                self.pool.need_stacks(frames + stack * threads)
                return
            shared = metadata["declared_shared"] + launch.shared_bytes
            if blocks > (most := abi.MULTIPROCESSORS * abi.resident_blocks(threads, shared)):
                raise LaunchError(
                    f"{unit.name}: the blocks of a cooperative grid must all fit on a GPU at once, and an "
                    f"H100 holds {most} such blocks, not {blocks} (CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE); "
                    "launch at most max_cooperative_grid_blocks"
                )
            self.pool.need_grid_workers(blocks, frames + stack * threads)

        frames, stack = metadata.get("frames", 0), metadata.get("stack", 0)
        return prepare if frames or stack or metadata["prints"] or unit.cooperative else None

    @functools.cached_property
    def pool(self) -> Pool:
        return _shared_pool(self._support, self._settings.threads)

    @functools.cached_property
    def _support(self) -> bytes:
        """The native support code belongs to no kernel. It is compiled once, and kept with the builds."""
        store = Store(self._settings.build_dir, self._settings.store_limit)
        tools = (
            versions.installed("llvmlite"),
            versions.own_code("backends/cpu/run/native", "backends/cpu/codegen.py"),
        )
        name = f"{digest(tools, self.compiler.isa.architecture)}.support"
        return store.get_or_make(name, lambda: native.compile_support(self.compiler.isa)).data


_shared_pool = functools.cache(Pool)
_launching = threading.Lock()


def launch_error(unit: Unit, launch: Launch, status: int, thread: list[int], block: list[int]) -> Exception:
    if status == abi.CRASH:
        return KernelCrash(signal.strsignal(thread[0]))
    if status not in _FAULTS:
        return unit.exception(status, thread, block)
    if status == abi.TRAP:
        return KernelfoldError(f"{unit.name}, block {tuple(block)}: {_FAULTS[status]}")
    place = tuple(map(int, np.unravel_index(block[0], launch.grid, order="F")))
    error = Deadlock(f"{unit.name}, block {place}: {_FAULTS[status]}")
    error.status, error.block = status, place
    return error
