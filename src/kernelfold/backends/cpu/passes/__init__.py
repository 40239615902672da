"""Passes over the scalar kernel, in this order:

    link, library     inline everything, and define NVVM's intrinsics and libdevice
    simplify          runs LLVM's optimiser
    rounding          settles every result's bits, before anything is folded
    flattening        finds the axes along which blocks mean nothing to the kernel
    placement         makes parameters of the special registers, and places shared arrays
    waits             lets a spin loop report a deadlock
    wraparound        takes negative indices out of a plain loop
    floor_division    defines `//` and `%`

`effects` answers what they, and the vectoriser, ask about memory.
"""
