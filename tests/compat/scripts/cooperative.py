"""A grid as large as the device holds, sized by the queries that programs use for that."""

import numpy as np
from numba import cuda


@cuda.jit("void(int64[::1], int64[::1])")
def reverse(out, scratch):
    box = cuda.shared.array(4096, np.int64)
    box[cuda.threadIdx.x] = cuda.grid(1)
    cuda.syncthreads()
    scratch[cuda.grid(1)] = box[cuda.threadIdx.x]
    cuda.cg.this_grid().sync()
    out[cuda.grid(1)] = scratch[out.size - 1 - cuda.grid(1)]


context, gpu = cuda.current_context(), cuda.get_current_device()
(compiled,) = reverse.overloads.values()
function = compiled.library.get_cufunc()
blocks = compiled.max_cooperative_grid_blocks(64)
# Six blocks of 32 KB fit into a multiprocessor's 228 KB, and three with as much again.
assert gpu.COOPERATIVE_LAUNCH and blocks == 6 * gpu.MULTIPROCESSOR_COUNT
assert context.get_active_blocks_per_multiprocessor(function, 64, 32 << 10) == 3
assert context.get_active_blocks_per_multiprocessor(function, 1024, 0) == 2
assert context.get_max_potential_block_size(function, 0, 0, 1024)[1] == 1024
assert gpu.ASYNC_ENGINE_COUNT and gpu.L2_CACHE_SIZE and gpu.MEMORY_CLOCK_RATE * gpu.GLOBAL_MEMORY_BUS_WIDTH

out = np.zeros(blocks * 64, np.int64)
reverse[blocks, 64](out, np.zeros_like(out))
assert (out == np.arange(out.size)[::-1]).all()
