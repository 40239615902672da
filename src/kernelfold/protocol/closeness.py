"""When two versions of an array count as the same output."""

import numpy as np

_SCALE_QUANTILE = 0.1


def close(actual: np.ndarray, expected: np.ndarray, allowed: float) -> np.ndarray:
    """Return which elements agree within this relative error, or with 0 in their bits."""
    if not allowed:
        return actual.view(f"V{actual.itemsize}") == expected.view(f"V{actual.itemsize}")
    wide = complex if expected.dtype.kind == "c" else float
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(wide), expected.astype(wide)
        return np.isclose(actual, expected, rtol=allowed, atol=allowed * _scale(expected), equal_nan=True)


def _scale(values: np.ndarray) -> float:
    """Return the magnitude whose error a value near zero may have, as it would after a cancellation.

    It is a low quantile, so that a few huge values hide no others. No value counts more often than there are
    distinct ones, so that a sentinel which fills the array hides none either.
    """
    magnitudes, counts = np.unique(abs(values[np.isfinite(values)]), return_counts=True)
    if not magnitudes.size:
        return 0.0
    ranks = np.cumsum(np.where(magnitudes == 0, 1, np.minimum(counts, magnitudes.size)))
    return float(magnitudes[np.searchsorted(ranks, _SCALE_QUANTILE * ranks[-1])])
