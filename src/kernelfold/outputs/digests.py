"""Cheap summaries of what a script copies back, by which each timed run is held against the untimed one.

Integers have a checksum. Reals are summed with irregular weights of both signs, so that rounding errors
cancel as their number grows. Summaries add up in any order, as those of threads and of worker processes must.
"""

import functools
import math
import random
import zlib

import numpy as np

from kernelfold.outputs.tolerances import Nondeterminism, tolerance
from kernelfold.protocol.report import Check

_PERIOD = 4093
_HUGE = 1e15


class Digest:
    def __init__(self) -> None:
        self.count = self.checksum = 0
        self.weighted = self.norm = self.tolerance = 0.0
        self.nondeterminism = Nondeterminism.NONE

    def add(self, values: np.ndarray, nondeterminism: Nondeterminism = Nondeterminism.NONE) -> None:
        """Add an array that has no fields."""
        flat = np.ascontiguousarray(values.T if values.flags.fnc else values).reshape(-1)
        self.count += flat.size
        self.nondeterminism |= nondeterminism
        if allowed := tolerance(_name(flat.dtype), nondeterminism):
            self.tolerance = max(self.tolerance, allowed)
            self._add_reals(
                flat.view(flat.real.dtype) if flat.dtype.kind in "cf" else flat.astype(np.float32)
            )
        else:
            self.checksum += zlib.crc32(flat.view(np.uint8).data)

    def _add_reals(self, flat: np.ndarray) -> None:
        # einsum, since the threads of BLAS would go on spinning while the next kernel runs.
        squares = np.einsum("i,i", flat, flat, dtype=float)
        if not squares < _HUGE**2:
            # Such values often mark what is missing or unreached, and would hide all others.
            # Infinities and NaNs are counted apart, and huge numbers by their logarithms.
            flat = flat.astype(float)
            if (odd := ~np.isfinite(flat)).any():
                self.add(np.where(odd, np.nan_to_num(flat, nan=2, posinf=1, neginf=-1), 0).astype(int))
            flat = np.where(odd, 0, flat)
            flat = np.where(abs(flat) < _HUGE, flat, np.copysign(np.log(abs(flat) + 1), flat))
            squares = np.einsum("i,i", flat, flat, dtype=float)
        self.norm = math.hypot(self.norm, math.sqrt(squares))
        self.weighted += _weighted_sum(flat)

    def checks(self, label: str) -> dict[str, Check]:
        found = {f"the number of values in {label}": Check(value=self.count, rtol=0.0, atol=0.0)}
        found[f"the checksum of {label}"] = Check(value=self.checksum, rtol=0.0, atol=0.0)
        if self.tolerance:
            found[f"the weighted sum of {label}"] = Check(
                value=self.weighted, rtol=self.tolerance, atol=self.tolerance * self.norm
            )
        for index, check in enumerate(found.values()):
            check["copy"] = label
            if index and self.nondeterminism & Nondeterminism.ORDER:
                check["is_free"] = True
        return found


@functools.cache
def _name(dtype: np.dtype) -> str:
    """NumPy takes microseconds to work it out."""
    return dtype.name


@functools.cache
def weights() -> np.ndarray:
    generator = random.Random(0)
    return np.array([generator.choice((-1, 1)) * generator.uniform(0.5, 1.5) for _ in range(_PERIOD)])


def _weighted_sum(flat: np.ndarray) -> float:
    whole = flat.size - flat.size % _PERIOD
    rest = float(np.einsum("i,i", flat[whole:], weights()[: flat.size - whole], dtype=float))
    if not whole:
        return rest
    return rest + _weighted_sum(np.einsum("ij,j", flat[:whole].reshape(-1, _PERIOD), weights(), dtype=float))
