"""The runtime's own costs on the CPU, each beside what its target compares it with.

Every figure is a median over rounds that take the sides in turn. Compile times come from fresh processes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np

from kernelfold.backends.detect import device_name

BENCHMARKS = Path(__file__).resolve().parent.parent / "benchmarks"
ADAM, FIR = str(BENCHMARKS / "hecbench/adam.py"), str(BENCHMARKS / "rajaperf/fir.py")
TAPS = 16

EMPTY = """
import time
import numpy as np
import kernelfold as kf

@kf.jit(specialize="n")
def empty(a, n):
    pass

a = kf.device_array(256)
empty[1, 256](a, 256)
start = time.perf_counter()
for _ in range(20_000):
    empty[1, 256](a, 256)
kf.check("seconds", (time.perf_counter() - start) / 20_000)
"""


class Program:
    """Built when made; each call is a fresh process, and gives its report."""

    def __init__(self, folder: Path, *command: str) -> None:
        self.folder, self.command = Path(tempfile.mkdtemp(dir=folder)), command
        self("aot", KERNELFOLD_BUILD="1")

    def __call__(self, mode: str, threads: int = 1, stored: bool = False, **variables: str) -> dict:
        env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        env |= {
            "KERNELFOLD_MACHINE": "cpu",
            "KERNELFOLD_MODE": mode,
            "KERNELFOLD_THREADS": str(threads),
            "KERNELFOLD_VERIFY": "0",
            "KERNELFOLD_BUILD_DIR": str(self.folder / "build"),
            "KERNELFOLD_REPORT": str(self.folder / "report"),
            "PROTEUS_CACHE_DIR": str(self.folder / "cache"),
            "PROTEUS_USE_STORED_CACHE": str(int(stored)),
            **variables,
        }
        start = time.perf_counter()
        subprocess.run([sys.executable, *self.command], env=env, check=True, capture_output=True)
        wall = time.perf_counter() - start
        return json.loads((self.folder / "report").read_text().splitlines()[-1]) | {"wall": wall}


def medians(rounds: int, **sides) -> list[float]:
    samples = [[side() for side in sides.values()] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def judge(text: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {text}", flush=True)


def compile_times(name: str, program: Program, rounds: int) -> None:
    program("jit", stored=True)
    source, cold, stored = medians(
        rounds,
        numba=lambda: program("numba")["jit_time"],
        cold=lambda: program("jit")["jit_time"],
        stored=lambda: program("jit", stored=True)["jit_time"],
    )
    ratio = f"{cold * 1e3:.0f} ms, 1/{source / cold:.1f} of numba mode's {source * 1e3:.0f} ms"
    judge(f"{name}: cold JitTime {ratio} (target 1/10)", source >= 10 * cold)
    ratio = f"{stored * 1e3:.2f} ms, 1/{cold / stored:.0f} of cold"
    judge(f"{name}: stored-cache JitTime {ratio} (target 1/5)", cold >= 5 * stored)


@numba.njit
def fir_loop(out, x, c, taps, n):
    for i in range(n):
        total = 0.0
        for j in range(taps):
            total += c[j] * x[i + j]
        out[i] = total


@numba.njit
def fir_loop_with_constant_taps(out, x, c, _, n):
    for i in range(n):
        total = 0.0
        for j in range(TAPS):
            total += c[j] * x[i + j]
        out[i] = total


def fir_against_njit(folder: Path, n: int, rounds: int) -> None:
    repeats = max(50_000_000 // n, 1)
    program = Program(folder, FIR, "--size", str(n), "--reps", str(repeats))
    out, x, c = (np.random.default_rng(0).random(size) for size in (n, n + TAPS - 1, TAPS))

    def loop(function) -> float:
        function(out, x, c, TAPS, n)
        start = time.perf_counter()
        for _ in range(repeats):
            function(out, x, c, TAPS, n)
        return time.perf_counter() - start

    folded, plain, constant = (
        total / repeats * 1e3
        for total in medians(
            rounds,
            folded=lambda: program("jit")["kernel_time"],
            plain=lambda: loop(fir_loop),
            constant=lambda: loop(fir_loop_with_constant_taps),
        )
    )
    judge(
        f"FIR, {n} points: folded {folded:.3f} ms, {plain / folded:.1f}× as fast as njit's {plain:.3f} ms "
        f"(target 5×); njit with constant taps {constant:.3f} ms",
        plain >= 5 * folded,
    )


def small_run(program: Program, rounds: int) -> None:
    # A child's peak counts what its parent held when it forked, so a small process starts it.
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); import kernelfold as kf; "
    measure += "kf.check('kilobytes', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    (wall,) = medians(rounds, wall=lambda: program("jit", threads=2)["wall"])
    program.command = ("-c", measure, sys.executable, *program.command)
    megabytes = program("jit", threads=2)["checks"]["kilobytes"]["value"] / 1e3
    text = f"a built small adam run, cold jit: {wall:.2f} s and {megabytes:.0f} MB (target 0.5 s, 200 MB)"
    judge(text, wall < 0.5 and megabytes < 200)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round, to see that it works")
    rounds = 1 if parser.parse_args().quick else 7
    print(device_name("cpu"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = Program(folder, ADAM, "1024", "10", "1")
        adam = Program(folder, ADAM, "16384", "200", "200")
        compile_times("adam", Program(folder, ADAM, "16384", "200", "1"), rounds)
        compile_times("FIR", Program(folder, FIR, "--reps", "1"), rounds)

        empty = Program(folder, "-c", EMPTY)
        (launch,) = medians(rounds, launch=lambda: empty("jit", threads=2)["checks"]["seconds"]["value"])
        judge(f"a repeat launch of an empty kernel: {launch * 1e6:.1f} µs (target 15 µs)", launch < 15e-6)

        fir_against_njit(folder, 2**20, rounds)
        one, two = medians(
            rounds, one=lambda: adam("jit")["kernel_time"], two=lambda: adam("jit", threads=2)["kernel_time"]
        )
        judge(f"adam on two threads: {one / two:.2f}× as fast as on one (target 1.7×)", one >= 1.7 * two)
        small_run(small, rounds)


if __name__ == "__main__":
    main()
