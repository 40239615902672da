"""Which library code a cache key can cover by its name alone."""

from kernelfold.user_code import is_library

#: Python code that the compiler runs, such as an overload's, is covered by a key only if it keeps to these,
_PURE = {
    "numba", "numba_cuda", "numba_cuda_mlir", "llvmlite", "numpy", "ml_dtypes", "builtins", "math", "cmath",
    "operator", "_operator", "functools", "_functools", "itertools", "collections", "enum", "typing",
}  # fmt: skip
#: and avoids these members, which reach files, chance, addresses or state that the code does not name.
_IMPURE = {
    "open", "input", "eval", "exec", "globals", "vars", "getattr", "attrgetter", "id", "hash", "__import__",
    "__dict__", "__globals__", "random", "loadtxt", "genfromtxt", "fromfile", "memmap", "config", "ctypes",
}  # fmt: skip


def is_pure(module: str | None, name: str = "") -> bool:
    """Whether a library's module, or this member of it, is known to depend on nothing but its arguments."""
    parts = [*(module or "").split("."), name]
    return parts[0] in _PURE and is_library(module) and _IMPURE.isdisjoint(parts)


def names_the_impure(names: set[str]) -> bool:
    return not _IMPURE.isdisjoint(names)
