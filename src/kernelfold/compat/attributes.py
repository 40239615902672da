"""What a device that is not NVIDIA's answers to NVIDIA's questions. The figures are about an H100's."""

from kernelfold.compiler import abi
from kernelfold.frontends.common.compilation import DEFAULT_CAPABILITY

#: Programs size their grids by this, so that it must not vary with the host. An H100's would waste time.
MULTIPROCESSORS = 16

_NUMBERS = {
    "MAX_THREADS_PER_BLOCK": abi.MOST_THREADS,
    **{f"MAX_BLOCK_DIM_{axis}": size for axis, size in zip("XYZ", abi.LARGEST_BLOCK, strict=True)},
    **{f"MAX_GRID_DIM_{axis}": size for axis, size in zip("XYZ", abi.LARGEST_GRID, strict=True)},
    "MAX_SHARED_MEMORY_PER_BLOCK": abi.MOST_STATIC_SHARED,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": abi.MOST_SHARED,
    "MAX_OVERSIZED_SHARED_MEMORY_PER_BLOCK": abi.MOST_SHARED,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": abi.SHARED_OF_MULTIPROCESSOR,
    "RESERVED_SHARED_MEMORY_PER_BLOCK": abi.RESERVED_SHARED,
    "WARP_SIZE": 32,
    "MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
    "LOCALITY_DOMAIN_MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
    "LOCALITY_DOMAIN_COUNT": 1,
    "MAX_THREADS_PER_MULTIPROCESSOR": abi.MOST_RESIDENT_THREADS,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": abi.MOST_RESIDENT_BLOCKS,
    "MAX_REGISTERS_PER_BLOCK": abi.REGISTERS,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": abi.REGISTERS,
    "TOTAL_CONSTANT_MEMORY": 64 << 10,
    "L2_CACHE_SIZE": 50 << 20,
    "MAX_PERSISTING_L2_CACHE_SIZE": 30 << 20,
    "MAX_ACCESS_POLICY_WINDOW_SIZE": 128 << 20,
    "MAX_PITCH": 2**31 - 1,
    "TEXTURE_ALIGNMENT": 512,
    "SURFACE_ALIGNMENT": 512,
    "TEXTURE_PITCH_ALIGNMENT": 32,
    "CLOCK_RATE": 1_980_000,
    "MEMORY_CLOCK_RATE": 2_619_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 5120,
    "ASYNC_ENGINE_COUNT": 3,
    "MEM_SYNC_DOMAIN_COUNT": 4,
    "COMPUTE_CAPABILITY_MAJOR": DEFAULT_CAPABILITY[0],
    "COMPUTE_CAPABILITY_MINOR": DEFAULT_CAPABILITY[1],
    "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2,
}
#: No kernel of Numba's can use textures or surfaces, whose many limits all get this answer.
_TEXTURE_LIMIT = 2048
_EVERYWHERE = (
    "MANAGED_MEMORY", "GPU_OVERLAP", "CONCURRENT_KERNELS", "HOST_REGISTER_SUPPORTED",
    "GLOBAL_L1_CACHE_SUPPORTED", "LOCAL_L1_CACHE_SUPPORTED",
)  # fmt: skip
_ON_THE_HOST = (
    "CAN_MAP_HOST_MEMORY", "UNIFIED_ADDRESSING", "CONCURRENT_MANAGED_ACCESS", "INTEGRATED",
    "COOPERATIVE_LAUNCH",
)  # fmt: skip


def attribute(name: str, is_host: bool) -> int:
    """What is not listed is a feature that the device lacks, or an identifier."""
    if name.startswith("MAXIMUM_"):
        return _TEXTURE_LIMIT
    return _NUMBERS.get(name, int(name in _EVERYWHERE or (is_host and name in _ON_THE_HOST)))
