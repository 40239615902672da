"""memcpy-async: one block of 32×8 threads streams a float32 array through shared memory, window by window.

An option that is not given comes from the variable of its name in capitals, so a TOML file can sweep it.

The strategies are those of cubek's benchmark. From the third on they are asynchronous only on NVIDIA's sm_80
and later; elsewhere a request is a plain loop, and the run's note says "synchronous stand-in". Any window
that fits 48 KiB works. Inputs are whole numbers, so the output must equal the reference exactly.
"""

import argparse
import os

import numpy as np
from strategies import LANES, STRATEGIES, WARPS
from stream import SHIFT, make_kernel

import kernelfold as kf

#: The float32 values that fit CUDA's 48 KiB of static shared memory.
SHARED_ELEMENTS = 12288

#: float32 adds whole numbers exactly up to here.
EXACT = 2**24


def options() -> argparse.Namespace:
    names = "\n".join(f"{number:4} {name}" for number, (name, _, _) in STRATEGIES.items())
    parser = argparse.ArgumentParser(
        prog="memcpy_async",
        description=__doc__,
        epilog=f"strategies:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--strategy", type=int, help="1 to 11 (default 2)")
    parser.add_argument("--buffers", type=int, help="1 or 2: single or double buffering (default 2)")
    parser.add_argument("--window", type=int, help="elements in a window (default 2048)")
    parser.add_argument(
        "--elements", type=int, default=os.environ.get("ELEMENTS") or 10_000_000, help="(default 10000000)"
    )
    parser.add_argument("--calls", type=int, help="samples to take (default: until the timing is steady)")
    given = parser.parse_args()
    for name, default in (("strategy", 2), ("buffers", 2), ("window", 2048)):
        if getattr(given, name) is None:
            setattr(given, name, kf.parameter(name.upper(), default))
    if given.strategy not in STRATEGIES:
        parser.error(f"the strategy must be 1 to 11, not {given.strategy}")
    if given.buffers not in (1, 2):
        parser.error(f"there must be 1 or 2 buffers, not {given.buffers}")
    for name in ("window", "elements", "calls"):
        if getattr(given, name) is not None and getattr(given, name) < 1:
            parser.error(f"--{name} must be 1 or more, not {getattr(given, name)}")
    return given


def reference(x: np.ndarray, window: int) -> np.ndarray:
    windows = np.pad(x, (0, -x.size % window)).reshape(-1, window)
    return np.roll(windows.sum(axis=0, dtype=np.float64), -SHIFT)


def main(strategy: int, buffers: int, window: int, elements: int, calls: int | None) -> None:
    name, copy, asks_for_async = STRATEGIES[strategy]
    if buffers * window > SHARED_ELEMENTS:
        kf.skip(f"{buffers} × {window} float32 values do not fit in 48 KiB of shared memory")
    largest = min(1000, EXACT // -(-elements // window))
    if largest < 2:
        kf.skip(f"float32 cannot sum {elements} elements exactly in windows of {window}")
    if not asks_for_async:
        kind = "synchronous"
    elif kf.has_async_copy():
        kind = "asynchronous"
    else:
        kind = "synchronous stand-in: this machine has no asynchronous copy"
    buffering = "single" if buffers == 1 else "double"
    kf.note(f"{name}, {buffering} buffered, window {window}, {elements} elements ({kind})")

    # Whole numbers above zero: the sums are exact, and one element lost or counted twice changes them.
    x = np.random.default_rng(2024).integers(1, largest + 1, elements, np.int16).astype(np.float32)
    d_x, d_out = kf.to_device(x), kf.device_array(window, np.float32)
    kernel = make_kernel(copy, window, buffers)
    launch = kernel[1, (LANES, WARPS)]
    moved = x.nbytes + window * x.itemsize
    counts = {"min_samples": calls, "max_samples": calls} if calls else {}
    samples = kf.sample(
        "memcpy_async", lambda: launch(d_out, d_x, elements), flops=elements, bytes=moved, **counts
    )
    kf.work(kernel, flops=samples.calls * elements, bytes=samples.calls * moved)
    seconds = samples.median
    print(f"{seconds * 1e6:.1f} µs, {moved / seconds / 1e9:.2f} GB/s, median of {len(samples.times)}")

    out = d_out.copy_to_host()
    kf.check("out", float((out * np.arange(1.0, window + 1)).sum()), rtol=0)
    if kf.verifying():
        kf.verify("out", out, reference(x, window), rtol=0, atol=0)


if __name__ == "__main__":
    main(**vars(options()))
