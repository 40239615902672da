"""WSM5: WRF's five-class cloud microphysics (Hong, Dudhia, Chen, Mon. Wea. Rev. 132, 2004).

The original sets every input to 0.001 and checks nothing. This keeps its columns and its time step, and fills
them with a realistic front, so there are no outside values to compare with. Each repeat starts afresh.

Each column's water must be conserved to 2e-6, no amount may be negative, and every field must agree with a
float64 reference, to about 1e-4 at the default step. The scheme jumps at thresholds such as 0 °C, so columns
within rounding of one are left out of that comparison, and a note counts them.
"""

import argparse
import math
from dataclasses import replace

import numpy as np
import reference
from kernels import MAX_LEVELS, wsm5
from sounding import Atmosphere, sounding

import kernelfold as kf

BLOCK = (8, 8)
CLASSES = ("vapour", "cloud", "ice", "rain", "snow")
MAX_DT = 1800

#: Distinct operations in a cell and a minor step: the sounding's mean, with one step of fallout.
FLOPS_PER_CELL = 230


def step(start: Atmosphere, dt: float, repeat: int = 1) -> Atmosphere:
    """Take one time step from `start`, `repeat` times over."""
    rows, levels, columns = start.theta.shape
    host = [field.ravel() for field in vars(start).values()]
    arrays = [kf.to_device(field) for field in host]
    bounds = 3 * (1, columns, 1, rows, 1, levels)  # one patch is the whole domain, and has no halo
    launch = wsm5[(math.ceil(columns / BLOCK[0]), math.ceil(rows / BLOCK[1])), BLOCK]
    for _ in range(repeat):
        for changed in range(3):
            arrays[changed].copy_to_device(host[changed])
        launch(*arrays, np.float32(dt), *bounds)

    cells, minor_steps = start.theta.size, max(int(dt / 120 + 0.5), 1)
    traffic = sum(field.nbytes for field in host + host[:3])
    kf.work(wsm5, flops=repeat * cells * minor_steps * FLOPS_PER_CELL, bytes=repeat * traffic)
    shapes = {name: getattr(start, name).shape for name in ("theta", "water", "fallen")}
    ends = {
        name: array.copy_to_host().reshape(shapes[name]) for name, array in zip(shapes, arrays, strict=False)
    }
    return replace(start, **ends)


def verify(start: Atmosphere, end: Atmosphere, dt: float) -> None:
    kf.verify("water in each column", end.column_water(), start.column_water(), rtol=2e-6, atol=0)
    kf.verify("negative amounts", np.count_nonzero(end.water < 0), 0, rtol=0, atol=0)

    expected, doubtful = reference.advance(start, dt)
    if doubtful.any():
        kf.note(
            f"{doubtful.sum()} of {doubtful.size} columns are within rounding of a threshold of the scheme"
        )

    def compare(name: str, found: np.ndarray, wanted: np.ndarray, rtol: float, atol: float) -> None:
        """Both have the shape [j, any, i]."""
        found, wanted = (field.swapaxes(1, 2)[~doubtful] for field in (found, wanted))
        kf.verify(name, found, wanted, rtol=rtol, atol=atol)

    # Rounding a temperature to float32 moves saturation, and so vapour and cloud, by about 1e-8. It moves
    # the rates of melting and growth too, whose errors add up over the step.
    slack = 1 + dt / 30
    compare("theta", end.theta, expected.theta, rtol=2e-6 * slack, atol=0)
    for name, found, wanted in zip(CLASSES, end.water, expected.water, strict=True):
        compare(name, found, wanted, rtol=1e-4 * slack, atol=slack * (2e-7 if name in CLASSES[:2] else 1e-8))
    compare("precipitation", end.fallen.swapaxes(0, 1), expected.fallen.swapaxes(0, 1), 1e-4 * slack, 1e-7)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="wsm5", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("repeat", type=int, help="launches, each of the same time step")
    add("--columns", type=int, nargs=2, default=(60, 46), metavar=("NI", "NJ"), help="default 60 46")
    add("--levels", type=int, default=32, help="default %(default)s")
    add("--dt", type=float, default=10, help="the time step in seconds (default %(default)s)")
    args = parser.parse_args()
    if min(args.repeat, *args.columns) < 1 or not 1 <= args.levels <= MAX_LEVELS:
        parser.error(f"repeat and --columns must be at least 1, and --levels between 1 and {MAX_LEVELS}")
    if not 0 < args.dt <= MAX_DT:
        parser.error(f"--dt must be above 0 and at most {MAX_DT}")

    start = sounding(*args.columns, args.levels)
    end = step(start, args.dt, args.repeat)
    mass = start.density * start.depth.astype(float)
    for name, amounts in zip(CLASSES, end.water, strict=True):
        kf.check(f"mean {name} in kg/m2", float((mass * amounts).sum(axis=1).mean()), rtol=1e-4, atol=1e-6)
    kf.check(
        "mean precipitation in kg/m2", float(end.fallen.sum(axis=0, dtype=float).mean()), rtol=1e-4, atol=1e-9
    )
    kf.check("mean warming in K", float((end.theta - start.theta).mean(dtype=float)), rtol=1e-3, atol=1e-4)
    if kf.verifying():
        verify(start, end, args.dt)


if __name__ == "__main__":
    main()
