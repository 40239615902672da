"""Transformations from scalar IR to scalar IR, which make more of a kernel uniform or contiguous.

`merges` and `rewrites` are local. `regions` is loop fission at barriers. `versioning` takes the tests out of
most vectors, by the rules of `pieces`, which `piecewise` follows through a function. `interleaving` joins a
thread's neighbouring accesses, and `unrolling` gives it more of them.
"""
