"""The interfaces of numba-cuda and numba-cuda-mlir on our runtime. See docs/compatibility.md.

`kernels` has `kf.jit`. The rest is for unmodified programs, from `takeover` on.
Each package keeps its own arrays, streams, ufuncs and checks. Two things are replaced:
`cuda.jit` (dispatcher.py), and, on any machine but NVIDIA's, the CUDA driver underneath (driver.py).
"""
