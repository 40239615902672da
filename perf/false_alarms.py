"""How often `kernelfold compare` raises an alarm between real sweeps of one build, run back to back.

Options that aren't listed go to the driver, such as `-b adam FIR` or `-r 7`.
"""

import argparse
import itertools
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelfold.analysis.folder import Results
from kernelfold.analysis.gate import Ruling, compare

TARGET = 0.05
SLOWDOWN = 1.2


def run_sweeps(parent: Path, count: int, minutes: float, options: list[str]) -> None:
    deadline = time.monotonic() + 60 * minutes
    for index in range(count):
        folder = parent / f"sweep{index:03}"
        if index >= 2 and time.monotonic() > deadline:
            break
        if not folder.exists():
            command = [sys.executable, "-m", "kernelfold", "run", *options, "--results-dir", folder]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            if done.returncode:
                sys.exit(f"{done.stdout[-2000:]}\nthe driver failed in {folder}")


def slowed(folder: Path, benchmark: str) -> Results:
    """The folder's real times, but with one benchmark's multiplied."""
    results = Results(folder)
    for group in results.groups("direct"):
        for run in group.good if group.case.benchmark == benchmark else ():
            run.exe_time, run.kernel_time = (
                each and each * SLOWDOWN for each in (run.exe_time, run.kernel_time)
            )
    return results


def share(hits: list[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({sum(hits) / len(hits):.1%})"


def report(folders: list[Path]) -> bool:
    sweeps = [Results(folder) for folder in folders]
    groups = [group for sweep in sweeps for group in sweep.groups("direct")]
    benchmarks = sorted({group.case.benchmark for group in groups})
    print(f"machine: {groups[0].case.device}, {platform.platform()}, {len(os.sched_getaffinity(0))} cores")
    print(f"{len(sweeps)} sweeps of {len(benchmarks)} benchmarks, {len(groups[0].runs)} repeats")
    for metric in ("kernel_time", "exe_time"):
        means = filter(None, (group.mean(metric) for group in groups))
        noise = sorted(each.error * (each.freedom + 1) ** 0.5 for each in means)
        print(
            f"noise of {metric} between processes: median {noise[len(noise) // 2]:.1%}, worst {noise[-1]:.1%}"
        )

    pairs = list(itertools.permutations(range(len(sweeps)), 2))
    alarms = [compare(sweeps[old], sweeps[new]).exit_code == 3 for old, new in pairs]
    near = [alarm for alarm, (old, new) in zip(alarms, pairs, strict=True) if abs(old - new) == 1]
    print(f"false alarms, every ordered pair: {share(alarms)} (target: at most {TARGET:.0%})")
    print(f"false alarms, neighbouring sweeps: {share(near)}")

    caught = []
    for new, benchmark in itertools.product(range(1, len(sweeps)), benchmarks):
        changes = compare(sweeps[new - 1], slowed(folders[new], benchmark)).changes
        flagged = {each.group.case.benchmark for each in changes if each.test.ruling is Ruling.REGRESSION}
        caught.append(benchmark in flagged)
    print(f"caught when one benchmark's real times are multiplied by {SLOWDOWN}: {share(caught)}")
    return sum(alarms) <= TARGET * len(alarms)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--sweeps", type=int, default=8, help="default: 8")
    parser.add_argument("--minutes", type=float, default=30, help="start no sweep after this (default: 30)")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the sweeps here, and reuse those it has"
    )
    parser.add_argument(
        "--quick", action="store_true", help="two tiny sweeps, to check that the script works"
    )
    args, options = parser.parse_known_args()
    if args.quick:
        args.sweeps, options = 2, options or ["-b", "FIR", "-i", "small", "-r", "2"]
    with tempfile.TemporaryDirectory() as scratch:
        parent = args.keep or Path(scratch)
        run_sweeps(parent, max(2, args.sweeps), args.minutes, options)
        return 0 if report(sorted(parent.glob("sweep*"))) or args.quick else 1


if __name__ == "__main__":
    sys.exit(main())
