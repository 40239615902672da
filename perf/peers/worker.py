"""Runs in each peer's own process, so that thread pools and LLVM libraries never meet.

A peer is a module `with_<name>.py` that has `describe()` and a generator for each problem. The generator
yields a `Version`, on fresh data, for each way in which the peer's users might write the kernel. All are
checked, and the fastest counts.
"""

import importlib
import os
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Version(NamedTuple):
    name: str
    #: Does the work once, and waits for it.
    run: Callable[[], object]
    output: Callable[[], Any]


class Unavailable(Exception):
    """The peer cannot run on this machine."""


peer: Any = None
versions: dict[str, Version] = {}


def start(module: str, environment: dict[str, str]) -> str:
    """Load the peer and return its description."""
    global peer
    os.environ.update(environment)
    try:
        peer = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed") from None
    return peer.describe()


def folds() -> bool:
    """Whether this peer builds its kernels with the problem's sizes and coefficients as constants."""
    return "PEER_FOLDS" in os.environ


def prepare(problem: str, inputs: dict) -> dict[str, Any]:
    """Compile the problem's versions and return the output of each one's first call."""
    versions.clear()
    outputs = {}
    for version in getattr(peer, problem)(**inputs) if hasattr(peer, problem) else ():
        version.run()
        versions[version.name], outputs[version.name] = version, version.output().copy()
    return outputs


def measure(name: str, seconds: float) -> float:
    """The median time of a call. A first call wakes the threads and fills the caches, unless it is long."""
    run, times = versions[name].run, []
    while sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def aligned(array: Any) -> Any:
    """A copy that starts on a cache line, as the device arrays of the other peers do."""
    import numpy as np

    raw = np.empty(array.nbytes + 64, np.uint8)
    copy = raw[-raw.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
