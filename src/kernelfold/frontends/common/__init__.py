"""What numba-cuda and numba-cuda-mlir have in common: Numba's types, IR and dispatchers, in two copies."""
