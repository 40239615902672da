"""The LLVM that the cpu and amd back ends need. The nvidia back end uses none of llvmlite's."""

from kernelfold.errors import KernelfoldError

#: They write IR in this release's syntax, and read what it prints.
_OLDEST = 22


def require(machine: str) -> str:
    """The version of llvmlite's LLVM, if it serves."""
    import llvmlite.binding

    version = llvmlite.binding.llvm_version_info
    if version[0] < _OLDEST:
        raise KernelfoldError(
            f"the {machine} back end needs LLVM {_OLDEST}, and llvmlite {llvmlite.__version__} has LLVM "
            f"{version[0]}; run `pip install 'numba>=0.67,<0.69'`"
        )
    return ".".join(map(str, version))
