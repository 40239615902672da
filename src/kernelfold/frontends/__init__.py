"""From Python source to NVVM IR.

common           what the two front ends share, which imports neither package
numba_cuda       for `from numba import cuda`, and for `kf.jit`
numba_cuda_mlir  for `from numba_cuda_mlir import cuda`

Only a front end's `internals` import its package, and only when something compiles, since a built program
must not pay for that.
"""
