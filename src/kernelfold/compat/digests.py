"""Checks for a program that has none: summaries of all that it copies back from the device.

There is one for each line of the program that copies, and for each host array that a kernel is given.
Integers must agree exactly. Reals are summed with irregular weights of both signs, so that rounding errors
cancel as their number grows, while a wrong or misplaced value shows.
"""

import functools
import math
import os
import random
import threading
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cuda.cudadrv import devicearray
from numba.cuda.cudadrv import driver as numba_driver

from kernelfold.frontends.numba_cuda import fingerprint
from kernelfold.frontends.numba_cuda.adapter import NumbaFrontend
from kernelfold.frontends.numba_cuda.libraries import users_frame
from kernelfold.protocol.report import Check
from kernelfold.runtime import session

#: By the size of a real: the error allowed, relative to the root of the sum of squares.
_TOLERANCE = {2: 1e-2, 4: 1e-4, 8: 1e-6}
_TOLERANCE_WITH_ATOMICS = {2: 1e-1, 4: 1e-2, 8: 1e-6}
_PERIOD = 4093
_HUGE = 1e15
_MOST_WATCHED = 64


class _Digest:
    def __init__(self) -> None:
        self.count = self.exact = 0
        self.weighted = self.norm = self.tolerance = 0.0

    def add(self, values: np.ndarray, ordered: bool) -> None:
        if values.dtype.names:
            for name in values.dtype.names:
                self.add(values[name], ordered)
            return
        flat = np.ascontiguousarray(values.T if values.flags.fnc else values).reshape(-1)
        self.count += flat.size
        if flat.dtype.kind == "c":
            flat = flat.view(flat.real.dtype)
        if flat.dtype.kind == "f":
            self._add_reals(flat, ordered)
        elif ordered or flat.itemsize not in (1, 2, 4, 8):
            self.exact += zlib.crc32(flat.view(np.uint8).data)
        else:
            mixed = flat.view(f"u{flat.itemsize}") * np.uint64(0x9E3779B97F4A7C15)
            self.exact += int((mixed ^ (mixed >> np.uint64(29))).sum())

    def _add_reals(self, flat: np.ndarray, ordered: bool) -> None:
        tolerances = _TOLERANCE if ordered else _TOLERANCE_WITH_ATOMICS
        self.tolerance = max(self.tolerance, tolerances[min(flat.itemsize, 8)])
        # einsum, since the threads of BLAS would go on spinning while the next kernel runs.
        squares = np.einsum("i,i", flat, flat, dtype=float)
        if not squares < _HUGE**2:
            # Such values often mark what is missing or unreached, and would hide all others.
            # Infinities and NaNs are counted apart, and huge numbers by their logarithms.
            flat = flat.astype(float)
            if (odd := ~np.isfinite(flat)).any():
                self.add(
                    np.where(odd, np.nan_to_num(flat, nan=2, posinf=1, neginf=-1), 0).astype(int), ordered
                )
            flat = np.where(odd, 0, flat)
            flat = np.where(abs(flat) < _HUGE, flat, np.copysign(np.log(abs(flat) + 1), flat))
            squares = np.einsum("i,i", flat, flat, dtype=float)
        self.norm = math.hypot(self.norm, math.sqrt(squares))
        self.weighted += _weighted_sum(flat if ordered else np.sort(flat))

    def checks(self, label: str) -> dict[str, Check]:
        found = {
            label: Check(value=f"{self.count} values, digest {self.exact % 2**64:x}", rtol=0.0, atol=0.0)
        }
        if self.tolerance:
            found[f"the weighted sum of {label}"] = Check(
                value=self.weighted, rtol=self.tolerance, atol=self.tolerance * self.norm
            )
        return found


@functools.cache
def _weights() -> np.ndarray:
    generator = random.Random(0)
    return np.array([generator.choice((-1, 1)) * generator.uniform(0.5, 1.5) for _ in range(_PERIOD)])


def _weighted_sum(flat: np.ndarray) -> float:
    whole = flat.size - flat.size % _PERIOD
    rest = float(np.einsum("i,i", flat[whole:], _weights()[: flat.size - whole], dtype=float))
    if not whole:
        return rest
    return rest + _weighted_sum(np.einsum("ij,j", flat[:whole].reshape(-1, _PERIOD), _weights(), dtype=float))


_digests: dict[str, _Digest] = {}
_watched: dict[tuple[Any, ...], np.ndarray] = {}
_lock = threading.Lock()
_started = False
#: Atomics make the order of sums, and of what is appended to an array, differ from run to run.
_atomics = False


def add(values: Any, place: tuple[Any, ...] | None = None) -> None:
    """`place` is a kernel's name and the position of an argument; by default, the program's current line."""
    if not _started:
        return
    if place:
        label = f"argument {'.'.join(str(at + 1) for at in place[1:])} of {place[0]}"
    else:
        frame = users_frame()[0]
        label = f"the copy at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    with _lock, np.errstate(all="ignore"):
        _digests.setdefault(label, _Digest()).add(np.asarray(values), not _atomics)


def watch(array: np.ndarray, place: tuple[Any, ...]) -> None:
    """Mapped and managed arrays are never copied, and so are read at the end."""
    if _started and (place in _watched or len(_watched) < _MOST_WATCHED):
        _watched[place] = array


def start() -> None:
    global _started
    _started = True
    _seed_what_is_unseeded()
    base, array = devicearray.DeviceNDArrayBase, devicearray.DeviceNDArray
    base.copy_to_host = _digesting(base.copy_to_host)
    array._do_getitem = _digesting(array._do_getitem)
    state = session.current()
    state.observers.append(_look_for_atomics)
    if state.machine != "cpu":
        manager = numba_driver.NumbaCUDAMemoryManager
        manager.memalloc = _clearing(manager.memalloc)


def finish() -> None:
    report = session.current().report
    if _watched:
        session.synchronize()
    for place, array in _watched.items():
        add(array, place)
    if report.checks:
        return
    for label, digest in sorted(_digests.items()):
        report.checks |= digest.checks(label)
    if not _digests and not report.verified:
        report.note("the script copies nothing back from the device, so that its output is not checked")


def _seed_what_is_unseeded() -> None:
    """Runs can be compared only if they get the same input."""
    seeds = random.Random(0)
    np.random.bit_generator.randbits = seeds.getrandbits  # type: ignore[attr-defined]
    np.random.seed(0)
    random.seed(0)


def _look_for_atomics(frontend: NumbaFrontend, *_: object) -> None:
    global _atomics
    _atomics = _atomics or _uses_atomics(frontend)


@functools.cache
def _uses_atomics(frontend: NumbaFrontend) -> bool:
    return fingerprint.mentions(frontend, "atomic")


def _digesting(copy: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(copy)
    def digesting(array: Any, *arguments: Any, **keywords: Any) -> Any:
        result = copy(array, *arguments, **keywords)
        if isinstance(result, np.ndarray | np.generic):
            if array.stream or keywords.get("stream") or any(arguments[1:]):
                # On a stream, the copy may still be under way.
                session.synchronize()
            add(result)
        return result

    return digesting


def _clearing(allocate: Callable[..., Any]) -> Callable[..., Any]:
    """What a kernel leaves unwritten must not differ from run to run."""

    def clearing(manager: Any, size: int) -> Any:
        memory = allocate(manager, size)
        memory.memset(0, stream=manager.context.get_default_stream())
        return memory

    return clearing
