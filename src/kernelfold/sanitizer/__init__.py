"""The sanitiser: races, accesses out of bounds, reads of what nothing wrote, and missed barriers.

See docs/sanitizer.md. Kernels take the cpu back end's scalar path, on one host thread, and log `events`.
`marking` has Numba's front end say where each statement is and test its indices, and `instrument` has LLVM's
loads, stores and barriers call the probes of probes.ll. The `checker` reads the log in native code.

The runtime plugs in `device` and `overload` when KERNELFOLD_SANITIZE names a folder. Each process leaves its
`findings` there, in the words of `wording`.
"""
