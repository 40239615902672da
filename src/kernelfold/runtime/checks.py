"""What a program says of its own output and work."""

import sys
from typing import Any, NoReturn

import numpy as np

from kernelfold.runtime import session


def _checking() -> session.Session:
    state = session.current()
    state.checks_itself = True
    return state


def verifying() -> bool:
    """Whether to compare with a costly reference: true when run alone and in the driver's untimed run."""
    return _checking().settings.verify


def check(name: str, value: Any, rtol: float | None = None, atol: float = 0.0) -> None:
    """Print and report a cheap summary of the output. Timed runs must agree on it with the verified run.

    `rtol` is 1e-9 by default. On a GPU, a real number gets that of the narrowest type that kernels write.
    """
    if not isinstance(value, str):
        value = int(value) if isinstance(value, int | np.integer) else float(value)
    checks = _checking().report.checks
    key, count = name, 1
    while key in checks:
        count += 1
        key = f"{name} #{count}"
    checks[key] = {"value": value, "rtol": 1e-9 if rtol is None else float(rtol), "atol": float(atol)}
    if rtol is None and isinstance(value, float):
        checks[key]["is_default"] = True
    print(f"{name} = {value}")


def verify(name: str, actual: Any, expected: Any, rtol: float = 1e-7, atol: float = 0.0) -> None:
    """Compare with an independent reference, as `numpy.allclose` does, and exit with 1 on a mismatch.

    Shapes must be equal, unless `expected` is one number. NaN matches only NaN, and integers match exactly.
    """
    report = _checking().report
    fault = _mismatch(np.asarray(actual), np.asarray(expected), rtol, atol)
    if fault:
        report.wrong.append(f"{name}: {fault}")
        print(f"kernelfold: wrong answer: {name}: {fault}", file=sys.stderr)
        sys.exit(1)
    report.verified = True
    print(f"{name}: verified")


def _mismatch(actual: np.ndarray, expected: np.ndarray, rtol: Any, atol: Any) -> str | None:
    if expected.ndim and actual.shape != expected.shape:
        return f"the shape is {actual.shape}, but the reference's is {expected.shape}"
    if actual.dtype.kind in "biu" and expected.dtype.kind in "biu":
        good = actual == expected
    else:
        wide = complex if "c" in (actual.dtype.kind, expected.dtype.kind) else float
        good = np.isclose(actual.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)
    if good.all():
        return None
    at = tuple(map(int, np.unravel_index(np.argmin(good), good.shape)))
    wanted = np.broadcast_to(expected, actual.shape)[at]
    where = f"{good.size - good.sum()} of {good.size} values differ; at {list(at)}, " if at else ""
    return f"{where}got {actual[at]}, expected {wanted}"


def skip(reason: str) -> NoReturn:
    """End the program because this case cannot run here. Its row has the status `skipped`."""
    session.current().report.skipped = reason
    print(f"kernelfold: skipped: {reason}", file=sys.stderr)
    sys.exit(0)


def note(text: str) -> None:
    """Attach a remark to this run's results."""
    report = session.current().report
    if text not in report.notes:
        report.note(text)
        report.remarks.append(text)


def work(kernel: Any, flops: float | None = None, bytes: float | None = None) -> None:
    """Add to the floating-point operations and bytes of memory traffic declared for a kernel in this run."""
    totals = session.current().report.work.setdefault(getattr(kernel, "__name__", kernel), {})
    for key, amount in (("flops", flops), ("bytes", bytes)):
        if amount is not None:
            totals[key] = totals.get(key, 0) + float(amount)
