"""The atomic operations that Numba leaves to NVVM, or declares and fills in later."""

import re

_OPERATIONS = {"add": "fadd", "sub": "fsub", "inc": "uinc_wrap", "dec": "udec_wrap"}
# fmax and fmin prefer a number to a NaN.
_OPERATIONS |= {"nanmax": "fmax", "nanmin": "fmin"}


def body(name: str, result: str, parameters: list[str]) -> str | None:
    match = re.fullmatch(r"nvvm\.atomic\.load\.(\w+)\..*|___numba_atomic_[a-z0-9]+_([a-z]+)", name)
    if not match:
        return None
    operation = match[1] or match[2]
    if operation in _OPERATIONS:
        return f"%old = atomicrmw {_OPERATIONS[operation]} ptr %a, {result} %b monotonic\nret {result} %old"
    # Numba's max and min leave the memory as it is if either number is a NaN.
    return f"""
        %seen = load volatile {result}, ptr %a
        %better = fcmp {"olt" if operation == "max" else "ogt"} {result} %seen, %b
        br i1 %better, label %swap, label %done
    swap:
        %old = atomicrmw f{operation} ptr %a, {result} %b monotonic
        ret {result} %old
    done:
        ret {result} %seen"""
