"""What the RAJAPerf kernels share: the command line, launch shapes, inputs and the check of an output.

The options and their defaults are RAJAPerf's. Data are random float64, so the checksums are not, and every
entry of an output is compared with NumPy to 1e-10. A kernel folds its sizes and scalar coefficients, and
never a loop counter of the host.
"""

import argparse
import math
from collections.abc import Callable

import numpy as np

import kernelfold as kf

#: RAJAPerf's block sizes, for launches over one and over two dimensions.
BLOCK = 256
BLOCK_2D = (32, 8)

#: Bytes of a float64. Declared traffic is the least a launch can move: each value read once, written once.
WORD = 8

#: Kernels and references add in different orders, and only kernels fuse a multiply with an add.
TOLERANCE = 1e-10


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0 and finite, not {text}")
        return value

    number.__name__ = kind.__name__  # argparse's word for a value it cannot read
    return number


def options(description: str | None, *, reps: int, size: int = 1_000_000) -> tuple[int, int]:
    """Read RAJAPerf's command line, given this kernel's defaults; return the size and the repetitions."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--size", type=positive(int), help=f"work items, roughly (default {size})")
    sizes.add_argument("--sizefact", type=positive(float), default=1, help="multiple of the default size")
    counts = parser.add_mutually_exclusive_group()
    counts.add_argument("--reps", "--checkrun", type=positive(int), help=f"repetitions (default {reps})")
    counts.add_argument("--repfact", type=positive(float), default=1, help="multiple of the default reps")
    given = parser.parse_args()
    return (
        given.size or max(1, round(size * given.sizefact)),
        given.reps or max(1, round(reps * given.repfact)),
    )


def edge(size: int, dimensions: int = 2) -> int:
    """The side of the square or cube nearest to `size` points."""
    return round(size ** (1 / dimensions))


def grid(n: int) -> tuple[int, int]:
    """Blocks and threads for a thread per item."""
    return math.ceil(n / BLOCK), BLOCK


def striding_grid(n: int) -> tuple[int, int]:
    """For threads that stride over the items: a few waves of blocks fill any device and keep atomics rare."""
    return min(math.ceil(n / BLOCK), 512), BLOCK


def grid_2d(rows: int, columns: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Blocks and threads for a thread per matrix entry; x runs along a row, so that loads coalesce."""
    return (math.ceil(columns / BLOCK_2D[0]), math.ceil(rows / BLOCK_2D[1])), BLOCK_2D


def uniform(*shapes: int | tuple[int, ...]) -> list[np.ndarray]:
    """An array of each shape, uniform on [0, 1) and the same in every run."""
    generator = np.random.default_rng(2024)
    return [generator.random(shape) for shape in shapes]


def checksum(values: np.ndarray) -> float:
    """A sum of magnitudes in which position counts, so that a shifted or transposed output differs."""
    flat = np.abs(values.ravel(), dtype=np.float64)
    return float(sum((1 + k) * flat[k::7].sum() for k in range(7)))


def check(outputs: dict[str, np.ndarray], reference: Callable[[], list[np.ndarray]]) -> None:
    """Report each output's checksum and, unless this run is timed, compare every entry with NumPy's."""
    for name, actual in outputs.items():
        kf.check(name, checksum(actual), rtol=TOLERANCE)
    if kf.verifying():
        for (name, actual), expected in zip(outputs.items(), reference(), strict=True):
            if expected.dtype.kind == "f":
                # An entry that cancels to nearly nothing keeps the rounding error of its terms.
                floor = TOLERANCE * float(np.abs(expected).mean())
                kf.verify(name, actual, expected, rtol=TOLERANCE, atol=floor)
            else:
                kf.verify(name, actual, expected, rtol=0, atol=0)
