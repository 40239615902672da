"""The same kernels through numba-cuda-mlir and through numba-cuda, on one thread of the cpu back end.

    python perf/front_ends.py

The scripts are those of perf/kernels. Each kernel's first launch is timed again and again, with the two front
ends in turn. The exit status is 1 if numba-cuda-mlir's takes over 1.2 times as long, as a geometric mean.
"""

import os
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
os.environ |= {"KERNELFOLD_MACHINE": "cpu", "KERNELFOLD_THREADS": "1"}

from other_front_end import for_mlir  # noqa: E402

import kernelfold as kf  # noqa: E402
from kernelfold.compat.dispatcher import Dispatcher  # noqa: E402
from kernelfold.protocol.specialize import SHAPES  # noqa: E402

TARGET = 1.2
ROUNDS, SECONDS_A_TURN = 15, 0.02


def first_launch(script):
    """Run the script, and return its first kernel with that launch's sizes and arguments."""
    launches, usual = [], Dispatcher._launch

    def noting(kernel, *launch):
        launches.append((kernel, launch))
        usual(kernel, *launch)

    Dispatcher._launch, sys.argv = noting, [str(script)]
    runpy.run_path(str(script), run_name="__main__")
    Dispatcher._launch = usual
    return launches[0]


def seconds(kernel, launch):
    count, start = 0, time.perf_counter()
    while (taken := time.perf_counter() - start) < SECONDS_A_TURN:
        kernel._launch(*launch)
        count += 1
    return taken / count


def main():
    kf.install(mode="jit")
    ratios = {"generic": [], "folded": []}
    print(f"{'µs a launch':12}{'':8}{'numba-cuda':>12}{'mlir':>12}{'ratio':>8}")
    for script in sorted((ROOT / "perf/kernels").glob("*.py")):
        with tempfile.TemporaryDirectory() as folder:
            sides = first_launch(script), first_launch(for_mlir(script, folder))
        # Both get the same memory, whose place in the caches would otherwise differ.
        launch = sides[0][1]
        for version, found in ratios.items():
            for kernel, _ in sides:
                names = [SHAPES, *kernel._spec.argument_names] if version == "folded" else []
                kernel._fold_too(names, folds_sizes=bool(names))
                kernel._launch(*launch)
            rounds = [[seconds(kernel, launch) for kernel, _ in sides] for _ in range(ROUNDS)]
            found.append(statistics.median(mlir / numba for numba, mlir in rounds))
            cells = "".join(f"{statistics.median(side) * 1e6:12.1f}" for side in zip(*rounds, strict=True))
            print(f"{script.stem:12}{version:8}{cells}{found[-1]:8.2f}", flush=True)
    means = {version: statistics.geometric_mean(found) for version, found in ratios.items()}
    for version, mean in means.items():
        print(f"{version}: geometric mean {mean:.2f}, worst {max(ratios[version]):.2f}")
    return int(max(means.values()) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
