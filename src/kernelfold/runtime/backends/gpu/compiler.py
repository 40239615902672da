"""What `GpuDevice` needs of a vendor's compiler, beyond kernels."""

from abc import abstractmethod

from kernelfold.runtime.backends.base import Compiler


class GpuCompiler(Compiler):
    @abstractmethod
    def compile_gate(self) -> bytes:
        """The binary of the kernel that gate.py describes."""
