"""What `GpuDevice` needs of a vendor's compiler, beyond kernels."""

from abc import abstractmethod

from kernelfold.compiler.roles import Compiler


class GpuCompiler(Compiler):
    @abstractmethod
    def compile_gate(self) -> bytes:
        """Return the binary of the kernel that gate.py describes."""
