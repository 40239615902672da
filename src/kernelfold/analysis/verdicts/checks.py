"""What a variant's output was held against."""

from kernelfold.analysis.folder import Contrast
from kernelfold.text import printable

#: The weakest comes first.
_CHECKS = {
    "": "output not checked",
    "pattern": "output matches its pattern",
    "aot": "output matches AOT's",
    "reference": "output verified",
}


def check(contrast: Contrast, *, in_full: bool = True) -> str:
    """Return the weakest check among its runs, or nothing if none of them counts."""
    runs, order = contrast.kernels.group.good, list(_CHECKS)
    if not runs:
        return ""
    # Of equal checks, the one with the most qualifications speaks for all.
    weakest = min(
        runs, key=lambda run: (order.index(run.verified) if run.verified in order else 0, -len(run.compared))
    )
    words = _CHECKS.get(weakest.verified, _CHECKS[""])
    if not in_full:
        return words
    words += f" ({weakest.compared})" if weakest.compared else ""
    sanitized = {run.sanitized for run in runs}
    if len(sanitized) == 1 and all(sanitized):
        words += f"; the sanitiser {sanitized.pop()}"
    return printable(words)


def common_check(contrasts: list[Contrast]) -> str:
    """Return the check, if all have the same."""
    checks = set(map(check, contrasts)) - {""}
    return checks.pop() if len(checks) == 1 else ""
