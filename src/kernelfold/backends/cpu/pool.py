"""The host threads that run blocks, and their private memory."""

import ctypes
import os

from kernelfold.backends.cpu import loader
from kernelfold.backends.cpu.worker import STACKS_OFFSET, WORKER_BYTES
from kernelfold.compiler import abi
from kernelfold.errors import KernelfoldError

_POINTER = ctypes.c_void_p


class Pool:
    def __init__(self, support: bytes, threads: int) -> None:
        #: What kernels may call.
        self.functions = loader.load(support, {})
        self._bytes = 4096 + 8 * threads
        self.address = loader.reserve(self._bytes)
        self._workers = [loader.reserve(WORKER_BYTES) for _ in range(threads)]
        self._stack_bytes = 0
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, ctypes.c_char_p, ctypes.c_int64)
        #: These take the pool, the entry, the packed launch and the blocks, and say if a thread failed.
        self.launch = prototype(self.functions["kf_launch"])
        self.launch_alone = prototype(self.functions["kf_launch_alone"])
        self._start_threads()
        os.register_at_fork(after_in_child=self._start_threads)

    def _start_threads(self) -> None:
        """A forked child has the pool's memory, and none of its threads."""
        ctypes.memset(self.address, 0, self._bytes)
        add_worker = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER)(self.functions["kf_add_worker"])
        for worker in self._workers:
            if error := add_worker(self.address, worker):
                raise KernelfoldError(
                    f"cannot start {len(self._workers)} threads: {os.strerror(error)}; "
                    "set KERNELFOLD_THREADS lower"
                )

    def need_stacks(self, size: int) -> None:
        """Give each worker at least this much for its fibers' stacks, or its vectors' frames."""
        if size > self._stack_bytes:
            self._stack_bytes = max(size, 2 * self._stack_bytes)
            for worker in self._workers:
                _POINTER.from_address(worker + STACKS_OFFSET).value = loader.reserve(self._stack_bytes)

    def take_failure(self) -> tuple[int, list[int], list[int]]:
        """Return the status, thread and block of the failure in the lowest block."""
        failures = []
        for worker in self._workers:
            status, *place = abi.FAULT_RECORD.unpack(ctypes.string_at(worker, abi.FAULT_RECORD.size))
            ctypes.memset(worker, 0, abi.FAULT_RECORD.size)
            if status:
                failures.append((status, place[:3], place[3:]))
        return min(failures, key=lambda failure: failure[2][::-1])
