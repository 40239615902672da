"""sw4ck: SW4's curvilinear elastic wave operator (Petersson and Sjögreen, J. Comput. Phys. 299, 2015).

Each repeat resets `out` and subtracts Lu from it, on an n × n × K grid with n ≥ 5 and K ≥ 18. A file has a
line for each grid, in the original's format; the name sw4ck.in finds the bundled one if there is none here.

The original checks only Σout² (202.05127473935 for 749 × 749 × 24), which would hardly change if the operator
were left out. So one more application, to zeros, gives Lu itself. Every point must agree with the reference
to 1e-9 of its plane's largest value; past 10⁶ points it takes evenly spaced strips. The one-sided
coefficients are dummies, as in the original, so only the interior converges at fourth order.
"""

import argparse
from pathlib import Path

import numpy as np
import reference
from kernels import Operator
from problem import MIN_DEPTH, MIN_WIDTH, dummy_problem, read_sizes

import kernelfold as kf

KEEP, SIGN = 1.0, -1.0

#: The reference covers about this many points of a grid; past that it takes evenly spaced strips, not all.
REFERENCE_POINTS = 1_000_000


def run(n: int, depth: int, repeat: int) -> None:
    problem = dummy_problem(n, depth)
    operator, start, label = Operator(problem), problem.u, f"{n}x{n}x{depth}"

    # Lu is so much smaller than out that adding the two rounds it away; one application to zeros shows it.
    out = kf.to_device(np.zeros(start.size))
    operator.apply(out, KEEP, SIGN)
    lu = out.copy_to_host().reshape(start.shape) / SIGN
    for _ in range(repeat):
        out.copy_to_device(start.ravel())
        operator.apply(out, KEEP, SIGN)
    end = out.copy_to_host().reshape(start.shape)

    planes = np.einsum("ckji,ckji->k", lu, lu)
    kf.check(f"{label} sum of out^2", float(np.square(end).sum()))
    kf.check(f"{label} sum of (Lu)^2", float(planes.sum()))
    kf.check(f"{label} sum of (Lu)^2 away from the surfaces", float(planes[9:-9].sum()))
    if kf.verifying():
        chosen = reference.sample(problem, REFERENCE_POINTS)
        expected = reference.operator(problem, chosen=chosen)
        if not chosen.all():
            kf.note(f"the reference covers {chosen.sum()} of the {n} rows of each plane of {label}")
            expected, lu, start, end = (each[:, :, chosen] for each in (expected, lu, start, end))
        scale = np.abs(expected).max(axis=(2, 3), keepdims=True) + np.finfo(float).tiny  # planes differ a lot
        kf.verify(f"{label} Lu", lu / scale, expected / scale, rtol=1e-9, atol=1e-9)
        kf.verify(f"{label} out", end, KEEP * start + SIGN * expected, rtol=1e-9, atol=1e-9 * scale.max())


def main() -> None:
    usage = "%(prog)s [-h] (FILE | n K) repeat"
    parser = argparse.ArgumentParser(
        prog="sw4ck", usage=usage, description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "grid", nargs="+", help="a file of grids, as the bundled sw4ck.in; or one, n by n by K"
    )
    parser.add_argument("repeat", type=int, help="applications of the operator to each grid")
    args = parser.parse_args()

    if len(args.grid) == 1:
        path = Path(args.grid[0])
        if path == Path("sw4ck.in") and not path.exists():
            path = Path(__file__).with_name("sw4ck.in")
        try:
            sizes = read_sizes(path)
        except (OSError, ValueError) as error:
            parser.error(f"{path}: {getattr(error, 'strerror', error)}")
    elif len(args.grid) == 2 and all(word.isdecimal() for word in args.grid):
        sizes = [(int(args.grid[0]), int(args.grid[1]))]
    else:
        parser.error(f"expected a file or two positive integers before repeat, not {' '.join(args.grid)}")
    if args.repeat < 1 or any(n < MIN_WIDTH or depth < MIN_DEPTH for n, depth in sizes):
        parser.error(f"n must be at least {MIN_WIDTH}, K at least {MIN_DEPTH} and repeat at least 1")

    for n, depth in sizes:
        run(n, depth, args.repeat)


if __name__ == "__main__":
    main()
