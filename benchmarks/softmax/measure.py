"""The host side that the family shares: inputs, sampling, the check and the library baseline.

The check is against float64. For softmax the tolerance is relative only: in a long row every probability is
below the half-precision tolerances, so zeros would pass an absolute one. A row of only −inf gives NaN, or
−inf for logsumexp; a row with +inf gives NaN, or +inf for logsumexp. layernorm needs a variance within
float32's range. Past 2·10⁸ elements the check takes evenly spaced rows, and SciPy is no baseline.

The library has the kernel's sampler, clock, input and cache flush. PyTorch gets as many threads, and writes
into an existing tensor where it can. SciPy, or NumPy for layernorm, has one thread.
"""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from manifest import Case

import kernelfold as kf

#: Elements that the float64 reference works on at a time, which bounds its memory.
PIECE = 1 << 18

#: The reference follows about this many elements through the layers; past that it takes evenly spaced rows.
#: SciPy, which would take as long for each of its samples, is then left out.
REFERENCE_ELEMENTS = 200_000_000


@dataclass(frozen=True)
class Library:
    """The operation as each library spells it. Both get their module first; torch also gets an output."""

    torch: Callable
    scipy: Callable


def element_type(name: str) -> np.finfo:
    """The limits of a type, and in `dtype` the type. NumPy has no bfloat16 of its own."""
    if name != "bfloat16":
        return np.finfo(name)
    if not importlib.util.find_spec("ml_dtypes"):
        kf.skip("bfloat16 needs ml_dtypes; run `pip install 'ml_dtypes<0.7'`")
    import ml_dtypes

    return ml_dtypes.finfo(ml_dtypes.bfloat16)


def make_input(case: Case) -> np.ndarray:
    generator = np.random.default_rng(2024)
    draw = generator.random if case.values == "uniform" else generator.standard_normal
    x = draw((case.rows, case.n), np.float32)
    limits = element_type(case.dtype)
    if case.values == "hard":
        # Of every twelve rows, two stay ordinary.
        x[0::12] += 10_000
        x[1::12] -= 10_000
        x[2::12] = 3
        x[3::12, 1::2] = -np.inf
        x[4::12, :-1] = -np.inf
        x[5::12] = -np.inf
        x[6::12, case.n // 2] = np.inf
        x[7::12, case.n // 3] = np.nan
        if case.operation != "layernorm":  # whose variance would leave float32's range
            largest = float(limits.max)
            x[8::12] = np.where(x[8::12] > 0, largest, -largest)
            x[9::12] = -largest
    return x.astype(limits.dtype, copy=False)


def checksum(out: np.ndarray) -> float:
    """Magnitudes weighted by column, since the plain sum of a softmax or a normalised row is a constant."""
    columns = np.abs(out.astype(np.float32, copy=False))
    columns[~np.isfinite(columns)] = 1
    return float((columns.sum(axis=0, dtype=np.float64) * (1 + np.arange(out.shape[1]) % 7)).sum())


def expected_output(case: Case, x: np.ndarray, reference: Callable) -> np.ndarray:
    """Each layer computed in float64 and stored in the case's type, as the kernel stores it."""

    def chain(piece: np.ndarray) -> np.ndarray:
        for _ in range(case.layers):
            piece = reference(piece.astype(np.float64)).astype(x.dtype)
        return piece

    step = max(1, PIECE // case.n)
    with np.errstate(all="ignore"):
        return np.concatenate([chain(x[first : first + step]) for first in range(0, len(x), step)])


def verify(case: Case, x: np.ndarray, out: np.ndarray, reference: Callable, atol: float) -> None:
    count = min(case.rows, max(2, REFERENCE_ELEMENTS // (case.n * case.layers)))
    if count < case.rows:
        kf.note(f"the reference covers {count} of {case.rows} rows")
        rows = np.linspace(0, case.rows - 1, count, dtype=int)
        x, out = x[rows], out[rows]
    # Below this the type has lost digits, or float32 arithmetic has underflowed.
    underflow = max(float(element_type(case.dtype).smallest_subnormal), float(np.finfo(np.float32).tiny))
    actual, expected = (array.astype(np.float32) for array in (out, expected_output(case, x, reference)))
    kf.verify("out", actual, expected, rtol=case.tolerance, atol=max(atol, underflow))


def torch_call(case: Case, x: np.ndarray, columns: int, operation: Callable) -> tuple[str, Callable]:
    """On a GPU the call only queues its work, on the default stream."""
    import torch

    torch.set_num_threads(kf.host_threads())
    on_gpu = kf.target().machine != "cpu"
    first = torch.from_numpy(x.astype(np.float32)).to("cuda" if on_gpu else "cpu", getattr(torch, case.dtype))
    out = first.new_empty((case.rows, columns))  # allocated once, as the kernel's is

    def call() -> None:
        result = first
        for _ in range(case.layers):
            result = operation(torch, result, out)

    return f"PyTorch on the {'GPU' if on_gpu else 'CPU'}", call


def scipy_call(case: Case, x: np.ndarray, operation: Callable) -> tuple[str, Callable]:
    import scipy

    def call() -> None:
        result = x
        with np.errstate(all="ignore"):
            for _ in range(case.layers):
                wide = result.astype(np.float32, copy=False)
                result = operation(scipy, wide).astype(x.dtype, copy=False)

    return "SciPy/NumPy, 1 CPU thread", call


def has_torch_for(machine: str) -> bool:
    if not importlib.util.find_spec("torch"):
        return False
    import torch

    return machine == "cpu" or torch.cuda.is_available()


def sample(case: Case, name: str, call: Callable, *, library: bool = False) -> int:
    """Time `call` from a cold cache, print its line of the table, and return the number of calls made."""
    counts = {"min_samples": case.calls, "max_samples": case.calls} if case.calls else {}
    work = {"flops": case.flops, "bytes": case.bytes}
    samples = kf.sample(name, call, flush=True, library=library, stream=0, **work, **counts)
    seconds = samples.median
    print(
        f"{name:25} {seconds * 1e6:12.1f} µs {case.flops / seconds / 1e12:10.4f} TFLOP/s "
        f"{case.bytes / seconds / 1e9:10.2f} GB/s   median of {len(samples.times)}"
    )
    return samples.calls


def measure(
    case: Case, kernel, reference: Callable, library: Library, *, atol: float, columns: int | None = None
) -> None:
    """Sample `kernel(out, x, n)` and check its output; in a run that is not timed, sample the library too."""
    columns = columns or case.n
    x = make_input(case)
    d_x = kf.to_device(x)
    # Layers alternate between two outputs, and never overwrite the input.
    outputs = [kf.device_array((case.rows, columns), x.dtype) for _ in range(min(case.layers, 2))]
    launch = kernel[case.rows, case.threads]

    def call() -> None:
        source = d_x
        for layer in range(case.layers):
            launch(outputs[layer % 2], source, case.n)
            source = outputs[layer % 2]

    print(f"{case.rows} rows of {case.n} {case.dtype}, {case.threads} threads × {case.items} items")
    calls = sample(case, case.operation, call)
    kf.work(kernel, flops=calls * case.flops, bytes=calls * case.bytes)

    out = outputs[(case.layers - 1) % 2].copy_to_host()
    kf.check("out", checksum(out), rtol=1e-6)
    if not kf.verifying():
        return
    verify(case, x, out, reference, atol)
    if not case.library:
        return
    machine = kf.target().machine
    if has_torch_for(machine):
        sample(case, *torch_call(case, x, columns, library.torch), library=True)
    elif machine != "cpu":
        kf.note("there is no library baseline: it takes a PyTorch that runs on this GPU")
    elif x.size * case.layers > REFERENCE_ELEMENTS:
        kf.note("there is no library baseline: at this size it takes PyTorch")
    else:
        sample(case, *scipy_call(case, x, library.scipy), library=True)
