"""The runtime's own costs on the CPU, each beside what its target compares it with.

Every figure is a median over rounds that take the sides in turn. launches.py has the cost of a launch,
and folding.py the compile times.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelfold.backends.detect import device_name
from kernelfold.sweep.config import default_toml, load_config

BENCHMARKS = Path(__file__).resolve().parent.parent / "benchmarks"
ADAM = str(BENCHMARKS / "hecbench/adam.py")


class Program:
    """Built when made; each call is a fresh process, and gives its report."""

    def __init__(self, folder: Path | str, *command: str, **variables: str) -> None:
        self.folder, self.command, self.variables = Path(tempfile.mkdtemp(dir=folder)), command, variables
        self("aot", KERNELFOLD_BUILD="1")

    def running(self, *command: str) -> "Program":
        """Return another command that uses this one's build."""
        other = copy.copy(self)
        other.command = command
        return other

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
            **self.variables,
            **variables,
        }
        start = time.perf_counter()
        subprocess.run([sys.executable, *self.command], env=env, check=True, capture_output=True)
        wall = time.perf_counter() - start
        return json.loads((self.folder / "report").read_text().splitlines()[-1]) | {"wall": wall}


def bundled_programs(
    tomls: list[str], names: list[str] | None
) -> dict[str, tuple[list[str], dict[str, str]]]:
    """Return the command and the variables of each benchmark's default input, or of the named ones'."""
    benchmarks = {
        name: one for toml in tomls for name, one in load_config(default_toml(toml)).benchmarks.items()
    }
    if unknown := set(names or ()) - set(benchmarks):
        sys.exit(f"there is no benchmark {min(unknown)}")
    programs = {}
    for name in benchmarks if names is None else names:
        benchmark = benchmarks[name]
        env = {key: values[0] for key, values in benchmark.env["aot"].items() if "PROTEUS" not in key}
        programs[name] = [benchmark.command[1], *benchmark.inputs["default"]], env
    return programs


def medians(rounds: int, **sides) -> list[float]:
    samples = [[side() for side in sides.values()] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def judge(text: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {text}", flush=True)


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

        one, two = medians(
            rounds, one=lambda: adam("jit")["kernel_time"], two=lambda: adam("jit", threads=2)["kernel_time"]
        )
        judge(f"adam on two threads: {one / two:.2f}× as fast as on one (target 1.7×)", one >= 1.7 * two)
        small_run(small, rounds)


if __name__ == "__main__":
    main()
