"""The front end for kernels written for numba-cuda-mlir. Its private calls are all in `internals`."""
