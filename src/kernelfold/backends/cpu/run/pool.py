"""The host threads that run blocks, and their private memory."""

import ctypes
import functools
import os
import signal
import threading
from collections.abc import Callable
from typing import Any, NewType, cast

from kernelfold.backends.cpu.run import loader, memory
from kernelfold.backends.cpu.worker import OWN_STACK_OFFSET, STACKS_OFFSET, WORKER_BYTES
from kernelfold.compiler import abi
from kernelfold.errors import KernelfoldError

_POINTER = ctypes.c_void_p
#: A block of a cooperative grid needs less stack, since a kernel with barriers keeps its local arrays
#: elsewhere.
_STACK, _GRID_WORKERS_STACK = 8 << 20, 1 << 20
#: A local array may be overrun by this much without a crash.
_ABOVE_STACK = 64 << 10

#: After a pause of this many nanoseconds, the SIGINT handler is installed again: a notebook replaces it in
#: each cell.
_BETWEEN_CATCHES = 2_000_000

Word = NewType("Word", object)
#: Makes a 64-bit argument of a native call.
word = cast(Callable[[int], Word], _POINTER.from_param)
#: Takes the packed launch and the number of blocks, and says whether a thread failed.
Run = Callable[[bytes, Word], int]


class Worker:
    def __init__(self, stack: int) -> None:
        self.address, self._stack_bytes = memory.reserve(WORKER_BYTES), 0
        low = memory.reserve(stack + _ABOVE_STACK)
        _POINTER.from_address(self.address + OWN_STACK_OFFSET).value = low + stack
        #: Local arrays lie within these bounds: on its own stack, or on those of its fibers.
        self.stacks = [(low, low + stack)]

    def need_stacks(self, size: int) -> None:
        if size > self._stack_bytes:
            larger = max(size, 2 * self._stack_bytes)
            _POINTER.from_address(self.address + STACKS_OFFSET).value = low = memory.reserve(larger)
            self._stack_bytes, self.stacks[1:] = larger, [(low, low + larger)]


class Pool:
    def __init__(self, support: bytes, threads: int) -> None:
        #: What kernels may call.
        self.functions = loader.load(support, {})
        ctypes.CFUNCTYPE(None)(self.functions["kf_catch_crashes"])()
        self._bytes = 4096 + 8 * threads
        self._address = memory.reserve(self._bytes)
        self.workers = [Worker(_STACK) for _ in range(threads)]
        self._stack_bytes = 0
        #: One worker for each block of a cooperative grid.
        self.grid_workers: list[Worker] = []
        self._table = (_POINTER * (abi.MULTIPROCESSORS * abi.MOST_RESIDENT_BLOCKS))()
        #: `catch_interrupts` is next due then, in nanoseconds.
        self.next_catch = 0
        self._catch = ctypes.CFUNCTYPE(None, _POINTER)(self.functions["kf_catch_interrupts"])
        self._start_threads()
        os.register_at_fork(after_in_child=self._start_threads)

    def _start_threads(self) -> None:
        """A forked child has the pool's memory, and none of its threads."""
        ctypes.memset(self._address, 0, self._bytes)
        add_worker = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER)(self.functions["kf_add_worker"])
        for worker in self.workers:
            if error := add_worker(self._address, worker.address):
                raise KernelfoldError(
                    f"cannot start {len(self.workers)} threads: {os.strerror(error)}; "
                    "set KERNELFOLD_THREADS lower"
                )

    def catch_interrupts(self, now: int) -> None:
        """Have Ctrl-C stop a launch, unless the program handles it. Each `signal.signal` undoes this."""
        if threading.current_thread() is threading.main_thread():
            self.next_catch = now + _BETWEEN_CATCHES
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                self._catch(ctypes.pythonapi.PyErr_SetInterrupt)

    def runner(self, entry: int, is_alone: bool, is_cooperative: bool) -> Run:
        """Return what launches a kernel: on the calling thread alone, or on all."""
        function = self.functions["kf_launch_alone" if is_alone else "kf_launch"]
        given = [self._address, entry]
        if is_cooperative:
            given[:0] = function, ctypes.addressof(self._table)
            function = self.functions["kf_launch_together"]
        # ctypes takes twice as long if it has to convert the arguments by a prototype.
        unchecked: Any = ctypes.CFUNCTYPE(ctypes.c_int)(function)
        unchecked.argtypes = None
        return functools.partial(unchecked, *map(word, given))

    def runner_of_part(self, entry: int) -> Callable[[bytes, int, int], int]:
        """Return what runs the blocks from one number up to another, on the calling thread."""
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, ctypes.c_char_p, *[ctypes.c_int64] * 2)
        return functools.partial(prototype(self.functions["kf_launch_part"]), self._address, entry)

    def need_stacks(self, size: int) -> None:
        """Give each worker at least this much for its fibers' stacks, or its vectors' frames."""
        if size > self._stack_bytes:
            for worker in self.workers:
                worker.need_stacks(size)
            self._stack_bytes = size

    def need_grid_workers(self, blocks: int, size: int) -> None:
        """Give each block a worker of its own, with that much memory for stacks or frames."""
        for block in range(len(self.grid_workers), blocks):
            self.grid_workers.append(Worker(_GRID_WORKERS_STACK))
            self._table[block] = self.grid_workers[block].address
        for worker in self.grid_workers[:blocks]:
            worker.need_stacks(size)

    def take_failure(self) -> tuple[int, list[int], list[int]]:
        """Return the status, thread and block of the failure in the lowest block. Ctrl-C leaves none."""
        failures = []
        for worker in (*self.workers, *self.grid_workers):
            status, *place = abi.FAULT_RECORD.unpack(ctypes.string_at(worker.address, abi.FAULT_RECORD.size))
            ctypes.memset(worker.address, 0, abi.FAULT_RECORD.size)
            if status:
                failures.append((status, place[:3], place[3:]))
        if not failures:
            raise KeyboardInterrupt
        return min(failures, key=lambda failure: failure[2][::-1])
