"""The only part of kernelfold that imports numba-cuda-mlir.

package     what the shared code asks of it
compile     runs its compiler as far as LLVM 7's IR, which is the dialect that numba-cuda writes
lowering    hooks into that compiler, for `operations` and `marking`
spelling    makes that IR's text read as a unit's
entry       gives the kernel a unit's arguments and status, and `temporaries` has it free what it allocates
stock       its own code: to compare with, and to answer `inspect_asm` and the like
"""
