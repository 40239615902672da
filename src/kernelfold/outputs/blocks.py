"""Summaries of each small block of an array, for a copy that a recording has no room for."""

import zlib

import numpy as np

from kernelfold.outputs.digests import weights

#: Elements in a block. One wrong element stands out once its error is about 64 times the tolerance.
SIZE = 1024
#: A checksum of what must be exact, a sum with irregular weights of both signs, and a norm.
SUMMARY = np.dtype([("exact", np.uint32), ("sum", float), ("norm", float)])


def summarise(values: np.ndarray, is_real: bool) -> np.ndarray:
    """Return a `SUMMARY` for each block of a flat array."""
    summaries = np.zeros(-(-values.size // SIZE), SUMMARY)
    exact = values
    if is_real:
        parts = values.astype(complex if values.dtype.kind == "c" else float).view(float)
        rows = np.zeros((summaries.size, SIZE * parts.size // max(values.size, 1)))
        rows.reshape(-1)[: parts.size] = parts
        is_finite = np.isfinite(rows)
        exact = np.where(is_finite, 0, np.nan_to_num(rows, nan=2, posinf=1, neginf=-1)).astype(np.int8)
        rows[~is_finite] = 0
        # Scaled by a power of two, so that no square overflows.
        scale = np.ldexp(0.5, np.frexp(abs(rows).max(axis=1, initial=0))[1])
        rows /= scale[:, None] * SIZE
        summaries["sum"] = scale * np.einsum("ij,j", rows, weights()[: rows.shape[1]])
        summaries["norm"] = scale * np.sqrt(np.einsum("ij,ij->i", rows, rows))
    blocks = exact if is_real else (exact[start : start + SIZE] for start in range(0, exact.size, SIZE))
    summaries["exact"] = [zlib.crc32(block.tobytes()) for block in blocks]
    return summaries


def agree(actual: np.ndarray, expected: np.ndarray, allowed: float) -> np.ndarray:
    """Return which blocks could have every element within this relative error."""
    is_close = abs(actual["sum"] - expected["sum"]) <= 2 * allowed * expected["norm"]
    has_same_norm = abs(actual["norm"] - expected["norm"]) <= 2 * allowed * expected["norm"]
    return (actual["exact"] == expected["exact"]) & is_close & has_same_norm
