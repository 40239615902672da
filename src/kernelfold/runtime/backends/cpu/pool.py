"""The host threads that run blocks, and their private memory."""

import ctypes
import os

from kernelfold.errors import KernelfoldError
from kernelfold.runtime.backends.cpu import abi, loader

_POINTER = ctypes.c_void_p


class Pool:
    def __init__(self, support: bytes, threads: int) -> None:
        #: What kernels may call.
        self.functions = loader.load(support, {})
        self.address = loader.reserve(4096 + 8 * threads)
        self._workers = [loader.reserve(abi.WORKER_BYTES) for _ in range(threads)]
        self._stack_bytes = 0
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, ctypes.c_char_p, ctypes.c_int64)
        #: (pool, entry, packed launch, blocks) -> whether a thread failed
        self.launch = prototype(self.functions["kf_launch"])
        self.launch_alone = prototype(self.functions["kf_launch_alone"])
        add_worker = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER)(self.functions["kf_add_worker"])
        for worker in self._workers:
            if error := add_worker(self.address, worker):
                raise KernelfoldError(
                    f"cannot start {threads} threads: {os.strerror(error)}; set KERNELFOLD_THREADS lower"
                )

    def need_stacks(self, size: int) -> None:
        """Give each worker at least this much for its fibers' stacks."""
        if size > self._stack_bytes:
            self._stack_bytes = max(size, 2 * self._stack_bytes)
            for worker in self._workers:
                _POINTER.from_address(worker + abi.STACKS_OFFSET).value = loader.reserve(self._stack_bytes)

    def take_failure(self) -> tuple[int, list[int], list[int]]:
        """Status, thread and block of the failure in the lowest block."""
        failures = []
        for worker in self._workers:
            status, *place = abi.FAILURE.unpack(ctypes.string_at(worker, abi.FAILURE.size))
            ctypes.memset(worker, 0, abi.FAILURE.size)
            if status:
                failures.append((status, place[:3], place[3:]))
        return min(failures, key=lambda failure: failure[2][::-1])
