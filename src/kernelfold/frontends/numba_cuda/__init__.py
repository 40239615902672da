"""The front end for kernels written for numba-cuda: from Python source to NVVM IR.

Only `internals` imports Numba, and only when something compiles, since a built program must not pay for it.
"""
