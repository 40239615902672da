"""The front end for kernels written for numba-cuda."""
