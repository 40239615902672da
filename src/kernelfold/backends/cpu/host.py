"""What the host's processor and C library can do, found without LLVM."""

import ctypes
import functools
import os
from typing import NamedTuple

from kernelfold.backends import cpuinfo
from kernelfold.errors import UsageError
from kernelfold.variables import CPU_ISA


class Isa(NamedTuple):
    name: str
    #: LLVM's names for the architecture and for a processor that has no more than this set.
    architecture: str
    processor: str
    vector_bits: int
    fma: bool
    #: The sizes of element, in bytes, that these instructions take under a mask.
    masked_sizes: tuple[int, ...] = ()
    gather_sizes: tuple[int, ...] = ()
    scatter_sizes: tuple[int, ...] = ()

    @property
    def has_estimates(self) -> bool:
        """Whether `fastmath` takes floats' reciprocals and roots from the hardware's estimates."""
        return self.vector_bits >= 256


AVX512 = Isa("avx512", "x86_64", "x86-64-v4", 512, True, (1, 2, 4, 8), (4, 8), (4, 8))
AVX2 = Isa("avx2", "x86_64", "x86-64-v3", 256, True, (4, 8), (4, 8))
SSE2 = Isa("sse2", "x86_64", "x86-64", 128, False)
NEON = Isa("neon", "aarch64", "generic", 128, True)

_NEEDS = {
    AVX512: {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    AVX2: {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"},
    SSE2: {"sse2"},
    NEON: {"asimd"},
}


def supported() -> list[Isa]:
    """Return the instruction sets that the host has, best first."""
    return [isa for isa, needs in _NEEDS.items() if needs <= cpuinfo.features()]


def has_slow_gathers() -> bool:
    """AMD's are microcode, and take half as long again as the loads and inserts that they stand for."""
    return cpuinfo.cpu_fields().get("vendor_id") == "AuthenticAMD"


def chosen(name: str | None = None) -> Isa:
    """Return the instruction set of this name, or else the best."""
    sets = {isa.name: isa for isa in supported()}
    if not sets:
        raise UsageError(
            f"the cpu back end needs an x86-64 or 64-bit Arm processor, not {os.uname().machine}"
        )
    name = name or next(iter(sets))
    if name not in sets:
        raise UsageError(f"{CPU_ISA}={name!r} is not valid here; set it to one of {', '.join(sets)}")
    return sets[name]


def address_of(symbol: str) -> int | None:
    """Look a function up in the C library, its vector mathematics and the compiler's run-time library."""
    for name in ("libm.so.6", "libc.so.6", "libmvec.so.1", "libgcc_s.so.1"):
        function = getattr(_library(name), symbol, None)
        if function:
            return ctypes.cast(function, ctypes.c_void_p).value
    return None


@functools.cache
def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None
