"""What a GPU gives a kernel for free, defined in scalar IR on top of a few primitives and the C library.

A module's function `body(name, result, parameters)` gives the instructions of the function of that name, or
None. They see their arguments as %a, %b, %c and so on, and may call each other. The cpu back end uses them
all, and the amd back end those that call nothing but LLVM's intrinsics.
"""
