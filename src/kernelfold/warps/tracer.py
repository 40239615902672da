"""Compiling a kernel with counters, and running chosen warps of a launch on the host."""

import ctypes
import functools
import math
import pickle
import time
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from kernelfold import environment
from kernelfold.backends.base import Launch
from kernelfold.backends.cpu import host, worker
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.backends.cpu.fold import compile_folded
from kernelfold.backends.cpu.prepare import prepare
from kernelfold.backends.cpu.run import loader, memory
from kernelfold.backends.cpu.run.device import CpuDevice, launch_error
from kernelfold.backends.cpu.run.pool import word
from kernelfold.compiler import abi, markers, versions
from kernelfold.compiler.markers import Site
from kernelfold.compiler.roles import ANY_LAUNCH, NOTHING_FOLDED, Frontend, Signature
from kernelfold.compiler.store import Artifact, Store
from kernelfold.compiler.unit import Unit
from kernelfold.environment import Settings
from kernelfold.extents import Extent, merged, view_at
from kernelfold.files import digest
from kernelfold.sanitizer.checker import native
from kernelfold.warps.counts import Counts
from kernelfold.warps.layout import Layout
from kernelfold.warps.state import CHOICE, PROBE, REGION, STATE, Space, Sum

ALL_WARPS = -1
#: A row that is out of bounds goes to the sink, and may reach this far either way.
_SINK_BYTES = 1 << 30


class Instrumented(NamedTuple):
    code: Artifact
    layout: Layout
    #: Whether the source reaches memory by a way that has no bounds.
    makes_addresses: bool


class Tracer(CpuDevice):
    """The CPU with one thread, and the reader of the log."""

    def __init__(self, settings: Settings) -> None:
        compiler = CpuCompiler(host.chosen(environment.cpu_isa()), "scalar")
        super().__init__(settings._replace(threads=1, counters="", report=None), compiler)
        self._store = Store(settings.build_dir, settings.store_limit)
        address = memory.reserve(STATE.itemsize)
        self.state = view_at(address, (1,), STATE)[0]
        self.state["sink"] = memory.reserve(2 * _SINK_BYTES) + _SINK_BYTES
        self.choice = np.zeros(1, CHOICE)
        reader = native.COUNTER.load(compiler, self._store)
        self.read_log = functools.partial(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(reader), address)
        self.symbols = self.pool.functions | {
            "kf_log": address,
            native.ENTRY: reader,
            "kf_choice": self.choice.ctypes.data,
        }

    def allocate(self, size: int) -> Any:
        """A sample leaves most of an array untouched, and then it takes no memory."""
        array = np.empty(size, np.uint8)
        return SimpleNamespace(address=array.ctypes.data, array=array)

    def instrumented(
        self, frontend: Frontend, signature: Signature, key: str | None, axes: tuple[int, ...] | None
    ) -> Instrumented:
        """`key` covers the kernel's plain code, if anything does. With `axes`, it is remapped to them."""
        make = functools.partial(self._compile, frontend, signature, axes)
        if key is None:
            return pickle.loads(make().data)
        own = self.compiler.identity, versions.own_code("sanitizer", "warps")
        name = f"{digest(key, frontend.key(signature, has_lines=True), axes, own)}.counted"
        return pickle.loads(self._store.get_or_make(name, make).data)

    def _compile(self, frontend: Frontend, signature: Signature, axes: tuple[int, ...] | None) -> Artifact:
        from kernelfold.compiler.remap.rewrite import rewritten
        from kernelfold.warps.instrument import link_with_counters

        unit, isa = frontend.compile_marked(signature, self.compiler.target, "counts"), self.compiler.isa
        unit = rewritten(unit, axes) if axes else unit
        code, layout = frontend.spec.function.__code__, Layout()
        linker = functools.partial(link_with_counters, layout, Site(code.co_filename, code.co_firstlineno))
        prepared = prepare(unit, isa, ANY_LAUNCH, vectorise=False, linker=linker)
        makes_addresses = any(markers.MAKES_ADDRESSES in module for module in unit.modules)
        found = Instrumented(compile_folded(unit, prepared, NOTHING_FOLDED, isa), layout, makes_addresses)
        return Artifact(pickle.dumps(found), {})


class TracedKernel:
    """Between `begin` and the last `take`, the caller holds `Tracer.idle`."""

    def __init__(self, tracer: Tracer, unit: Unit, instrumented: Instrumented) -> None:
        self._tracer, self.unit, self.layout = tracer, unit, instrumented.layout
        self._metadata, layout = instrumented.code.metadata, instrumented.layout
        self._runs = np.zeros(len(layout.counters) + len(layout.lines) + 1, np.int64)
        self.probes = np.zeros(len(layout.probes), PROBE)
        self._counter_of = np.array([probe.counter for probe in layout.probes], int)
        threads = abi.MULTIPROCESSORS * abi.MOST_RESIDENT_THREADS if unit.cooperative else abi.MOST_THREADS
        self._seen = np.zeros(threads * max(len(layout.lines), 1), np.uint8)
        own = {"kf_counts": self._runs.ctypes.data, "kf_seen": self._seen.ctypes.data}
        entry = loader.load(instrumented.code.data, tracer.symbols | own)[worker.ENTRY]
        self._run_part, self._run_grid = (
            tracer.pool.runner_of_part(entry),
            tracer.pool.runner(entry, True, True),
        )
        self._prepare = tracer.preparation(unit, self._metadata)

    def begin(self, launch: Launch, packed: bytes, extents: list[Extent | None]) -> None:
        """`packed` points to the host's memory, and to copies of all that the kernel writes."""
        tracer, state, is_cooperative = self._tracer, self._tracer.state, self.unit.cooperative
        tracer.pool.catch_interrupts(time.perf_counter_ns())
        if self._prepare:
            self._prepare(launch)
        self.launch, self._packed = (
            launch,
            worker.HEADER.pack(*launch.grid, *launch.block, launch.shared_bytes) + packed,
        )
        regions = [(*extent, Space.GLOBAL) for extent in merged(extents)]
        regions.append((state["sink"] - _SINK_BYTES, state["sink"] + _SINK_BYTES, Space.OTHER))
        for each in (
            tracer.pool.grid_workers[: math.prod(launch.grid)] if is_cooperative else tracer.pool.workers
        ):
            regions += [(*stack, Space.LOCAL) for stack in each.stacks]
            regions.append(
                (each.address + worker.SHARED_OFFSET, each.address + worker.WORKER_BYTES, Space.SHARED)
            )
        self._regions = np.array(sorted(regions), REGION)
        state["regions"], state["region_count"] = self._regions.ctypes.data, len(regions)
        state["other_space"] = Space.GLOBAL if self.unit.may_alias else Space.OTHER
        state["interleaves"] = self.layout.has_barrier or self.layout.has_warp_operation
        state["probes"], state["events_read"] = self.probes.ctypes.data, 0
        tracer.choice["rows_for_block"] = math.prod(launch.block) if is_cooperative else 0
        self.probes.view(np.int64).fill(0)
        self._runs.fill(0)

    def run(self, blocks: range, warps: int, most_rank: int) -> None:
        """Run the warps whose bits are set in each of these blocks. A cooperative grid runs whole."""
        tracer, state = self._tracer, self._tracer.state
        tracer.choice["most_rank"], tracer.choice["warps"] = most_rank, warps
        state["is_last"] = False
        if self.unit.cooperative:
            failed = self._run_grid(self._packed, word(len(blocks)))
        else:
            failed = self._run_part(self._packed, blocks.start, blocks.stop)
        state["is_last"] = True
        tracer.read_log()
        if failed:
            status, *place = tracer.pool.take_failure()
            # The program's own launch raises its exceptions.
            if status < 0:
                raise launch_error(self.unit, self.launch, status, *place)

    @property
    def work(self) -> int:
        """Return the cost of the runs since the last `take`, in events of the log."""
        return int(self._tracer.state["events_read"] + self._runs.sum() // 16)

    def take(self) -> Counts:
        """Return the counts since the last call. What was not logged is estimated from what was."""
        runs, sums = self._runs[:-1].astype(float), self.probes["sums"].astype(float)
        made, logged = runs[self._counter_of], sums[:, :, Sum.LANES].sum(axis=1)
        is_partial = (logged > 0) & (logged < made)
        sums[is_partial] *= (made[is_partial] / logged[is_partial])[:, None, None]
        self._runs[:] = self.probes["sums"] = self._tracer.state["events_read"] = 0
        return Counts(runs, sums, bool(is_partial.any()))
